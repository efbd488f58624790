// The detectors' health, and the forecasts' recent accuracy.

import { fill, make, table } from "./dom.js";
import { counted, number, percent, precise } from "./format.js";
import { shortList } from "./rows.js";

const FEW = 4;
const FORECASTS = {
  model: "This forecast",
  last_value: "The last reading",
  historical_average: "Usual for the time",
  week_ago: "A week ago",
};

export function drawHealth({ doubts, map, size }) {
  const counts = new Map([["sound", size - doubts.length]]);
  for (const state of doubts.map(stateOf)) counts.set(state, (counts.get(state) ?? 0) + 1);
  const summary = [...counts].map(([state, count]) => `${number(count)} ${state}`).join(", ");
  fill("health",
    make("p", {}, `${counted(size, "detector")}: ${doubts.length ? summary : "all sound"}.`),
    doubts.length > 0 && make("div", {}, shortList("doubts", doubts, FEW, doubt => ({
      sensor: map.sensors[doubt.place],
      name: map.names[doubt.place],
      detail: doubt.reason,
      aside: make("span", { class: "status" }, stateOf(doubt)),
    }))));
}

// To a forecast, a detector whose zeros count as missing is late or silent. To those who mend it, it is neither.
function stateOf(doubt) {
  return doubt.sends_zeros ? "at zero" : doubt.status;
}

export function drawAccuracy({ accuracy, map, unit }) {
  if (!accuracy?.forecasts) {
    fill("accuracy", make("p", { class: "note" }, accuracy ? "No forecast has come due yet." : "It cannot be scored now."));
    return;
  }
  const { errors, coverage, forecasts, drift } = accuracy;
  const rows = errors.map(({ forecast, recent, test }) => [FORECASTS[forecast] ?? forecast, precise(recent), precise(test)]);
  const drifted = drift.sensors.length ? `Drift at ${counted(drift.sensors.length, "sensor")}:` : "No sensor has drifted.";
  fill("accuracy",
    make("p", {}, "Over ", counted(forecasts, "forecast"), ", the 90% ranges held ", make("b", {}, percent(coverage)), " of the readings."),
    table([`Mean error${unit ? ` (${unit})` : ""}`, "Lately", "In the test"], rows),
    make("p", { class: "note" }, drift.judged ? drifted : "It is too early to judge drift."),
    drift.sensors.length > 0 && make("div", {}, shortList("drift", drift.sensors, FEW, each => ({
      sensor: each.sensor,
      name: map.names[map.places.get(each.sensor)],
      detail: each.reason === "level"
        ? `Reads ${percent(each.level)} of its former level`
        : `Error ${precise(each.mae)}, against ${precise(each.test_mae)} in the test`,
    }))));
}
