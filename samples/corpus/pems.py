"""Flows, and speeds in mph, on California's freeways, every 5 minutes: four exports from Caltrans PeMS."""

from functools import partial
from pathlib import Path

import pandas as pd

from samples.corpus.tables import by_sensor, well_observed, write_locations, write_table
from samples.source import Sample, Source

I5_SOURCE = Source("TextZip/traffic_viz", "3403cc1b8c38e61b7c5bd06c08f0e9e8a055ff75")
I405_SOURCE = Source("ChengTraffic/Polynomial-Arrival-Queue-PAQ", "ab99c696a4983ab2f4cb91908df4dda54ff569b4")
OAKLAND_SOURCE = Source("suprobe/AT-Conv-LSTM", "f06acbf9645ee08be673b5f49152dc3f049ab84e")
SAN_DIEGO_SOURCE = Source("RickyMiura/Traffic-Speed-Forecasting", "3ebc7443c47503c1080661cde28b86fcdef25fb8")

OAKLAND_STATIONS = (401137, 401144, 401413, 401610, 401911)  # the other two have only imputed readings
SAN_DIEGO_SPEED, SAN_DIEGO_LOCATIONS = (
    "corpus/san-diego-speed.parquet",
    "corpus/san-diego-speed.locations.csv",
)


def measured(rows: pd.DataFrame, reading: str, least_percent: float = 50) -> pd.DataFrame:
    """A column for each station, with NaN where less of a reading was observed. Caltrans imputes the rest."""
    return by_sensor(rows, reading).where(by_sensor(rows, "% Observed") >= least_percent)


def read_week(file: Path, station: int) -> pd.DataFrame:
    """One station's report from the PeMS website."""
    rows = pd.read_csv(file)
    times = rows.get("5 Minutes", rows.iloc[:, 0])  # in a few files, that heading was typed over
    return rows.assign(time=pd.to_datetime(times), sensor=station)


def make_i5(county: str, district: str, listed_on: str, folder: Path) -> None:
    """The northbound main line in October 2025, in driving order."""
    days = [
        f"data/cache_parquet/{district}_text_station_5min_2025_10_{day:02}.parquet" for day in range(1, 32)
    ]
    rows = pd.concat(pd.read_parquet(I5_SOURCE.file(day)) for day in days)
    rows = rows.rename(columns={"Timestamp": "time", "Station": "sensor", "PctObserved": "% Observed"})
    stations = I5_SOURCE.file(f"data/station_metadata/{district}_text_meta_{listed_on}.txt")
    postmiles = pd.read_csv(stations, sep="\t", index_col="ID")["Abs_PM"]
    for measure, reading in {"speed": "AvgSpeed", "flow": "TotalFlow"}.items():
        table = well_observed(measured(rows, reading), 0.4)
        in_order = postmiles[table.columns].sort_values(kind="stable").index
        write_table(table[in_order], "5min", folder / f"corpus/pems-i5-{county}-{measure}.parquet")


def make_i405(folder: Path) -> None:
    """The weekdays of April 2019 from 10:00 to 21:00, in driving order."""
    for measure in ("Speed", "Flow"):
        days = []
        for day in pd.bdate_range("2019-04-01", "2019-04-30"):
            sheet = pd.read_excel(I405_SOURCE.file(f"Dataset/Dataset 1/{measure}/{measure}_{day:%m%d}.xlsx"))
            days.append(sheet.assign(time=day + pd.to_timedelta(sheet["Time"] + ":00"), sensor=sheet["VDS"]))
        rows = pd.concat(days)
        in_order = rows.groupby("sensor")["Postmile (Abs)"].first().sort_values().index
        table = well_observed(measured(rows, f"Agg{measure}")[in_order], 0.4)
        write_table(table, "5min", folder / f"corpus/pems-i405-orange-{measure.lower()}.parquet")


def make_oakland(folder: Path) -> None:
    """24 weeks from 18 September 2017."""
    rows = pd.concat(
        read_week(OAKLAND_SOURCE.file(f"data-urban/{station}/{week}.csv"), station)
        for station in OAKLAND_STATIONS
        for week in range(1, 25)
    )
    for measure, reading in {"speed": "Speed (mph)", "flow": "Flow (Veh/5 Minutes)"}.items():
        write_table(measured(rows, reading), "5min", folder / f"corpus/pems-oakland-{measure}.parquet")


def make_san_diego(folder: Path) -> None:
    """The first two weeks of 2024 on I-5, I-8 and I-805."""
    stations = pd.read_csv(SAN_DIEGO_SOURCE.file("data/vds_info.csv"), index_col="vds_id")
    in_order = stations.sort_values(["Freeway", "vds_id"])
    weeks = []
    for station, road, direction in in_order[["Freeway", "Direction"]].itertuples():
        for week in (1, 2):
            path = f"data/sensor_speeds/SD_{road}/{station}_{road}{direction}_W{week}.csv"
            weeks.append(read_week(SAN_DIEGO_SOURCE.file(path), station))
    speeds = measured(pd.concat(weeks), "Speed (mph)", least_percent=1)
    speeds = well_observed(speeds[in_order.index], 0.8)
    write_table(speeds, "5min", folder / SAN_DIEGO_SPEED)
    places = stations.loc[stations.index.isin(speeds.columns), ["Lat", "Lng"]]
    write_locations(places, folder / SAN_DIEGO_LOCATIONS)


def speed_and_flow(road: str) -> tuple[str, str]:
    return f"corpus/pems-{road}-speed.parquet", f"corpus/pems-{road}-flow.parquet"


I5_ORANGE = Sample(speed_and_flow("i5-orange"), partial(make_i5, "orange", "d12", "2023_12_05"))
I5_SAN_DIEGO = Sample(speed_and_flow("i5-san-diego"), partial(make_i5, "san-diego", "d11", "2022_03_16"))
I405_ORANGE = Sample(speed_and_flow("i405-orange"), make_i405)
OAKLAND = Sample(speed_and_flow("oakland"), make_oakland)
SAN_DIEGO = Sample((SAN_DIEGO_SPEED, SAN_DIEGO_LOCATIONS), make_san_diego)
