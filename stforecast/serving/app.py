"""The routes."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict
from functools import partial
from importlib.resources import files
from typing import Annotated, Any, Literal, TypeVar

import pandas as pd
from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST

from stforecast.data.limits import LARGEST
from stforecast.errors import InputError, warn, warnings_held
from stforecast.io.spelling import listed
from stforecast.serving import answers, health
from stforecast.serving.access import check_access
from stforecast.serving.bodies import parse_known, parse_readings
from stforecast.serving.connections import read_body
from stforecast.serving.dashboard.source import SnapshotSource
from stforecast.serving.database import StoreFailure
from stforecast.serving.export import Export
from stforecast.serving.gauges import Gauges
from stforecast.serving.live import Live, NoForecast
from stforecast.serving.served import Served
from stforecast.serving.worker import FeedThreads
from stforecast.version import __version__

T = TypeVar("T")
Sensors = Annotated[list[str], Query(default_factory=list)]
Limit = Annotated[float | None, Query(ge=-LARGEST, le=LARGEST)]
LARGE_BODY = 2**18  # bytes, from which a body is parsed beside the feed's thread
WATCH_SECONDS = 1.0  # between looks for an updated run
PAGE = files("stforecast.serving.dashboard") / "page"
MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
CODES = {NoForecast: 409, InputError: 422, StoreFailure: 503}


def create_app(
    live: Live, token: str | None = None, replay: Iterator[None] | None = None, pace: float = 1
) -> FastAPI:
    """`replay` is advanced every `pace` seconds."""
    worker, gauges = FeedThreads(live), Gauges()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(worker.repeat(live.look_for_update, WATCH_SECONDS))]
        if replay is not None:
            tasks.append(asyncio.create_task(worker.repeat(partial(next, replay, None), pace)))
        yield
        for task in tasks:
            task.cancel()
        worker.close()

    async def admitted(request: Request) -> None:
        check_access(request, token)

    # FastAPI's pages of documentation load their scripts from the internet.
    app = FastAPI(title="stforecast", version=__version__, lifespan=lifespan, openapi_url=None)
    app.include_router(_routes(worker, gauges), dependencies=[Depends(admitted)])
    app.add_middleware(_Timed, gauges=gauges)
    for kind, code in CODES.items():
        app.add_exception_handler(kind, partial(_refusal, code))

    @app.get("/healthz")
    async def healthz() -> Response:
        if live.store.damage:  # this route needs no token, so it names no path
            return _json({"status": "damaged", "detail": "The store is damaged. GET /feed says more."}, 503)
        return _json({"status": "ok"})

    return app


def _routes(worker: FeedThreads, gauges: Gauges) -> APIRouter:
    routes, live, snapshots = APIRouter(), worker.live, SnapshotSource(worker)

    async def take(
        request: Request, parse: Callable[[bytes, Served], T], add: Callable[[T], dict[str, Any]]
    ) -> dict[str, Any]:
        """The receipt of a post, with its notes."""
        body = await read_body(request)

        def parse_now() -> tuple[Served, T, list[str]]:
            served = live.served
            with warnings_held() as notes:
                return served, parse(body, served), notes

        early = await worker.parse(parse_now) if len(body) >= LARGE_BODY else None

        def store() -> dict[str, Any]:
            _, parsed, earlier_notes = early if early and early[0] is live.served else parse_now()
            with warnings_held() as notes:
                for note in earlier_notes:
                    warn(note)
                return add(parsed) | {"notes": notes}

        return await worker(store)

    @routes.post("/readings")
    async def add_readings(request: Request) -> Response:
        receipt = await take(request, parse_readings, live.add)
        gauges.readings.labels("accepted").inc(receipt["accepted"])
        gauges.readings.labels("rejected").inc(receipt["rejected_count"])
        if receipt["rejected"] and not receipt["accepted"]:
            detail = "No reading was taken. Row {row}: {reason}".format(**receipt["rejected"][0])
            return _json({"detail": detail} | receipt, 422)
        return _json(receipt)

    @routes.post("/known")
    async def add_known(request: Request) -> Response:
        return _json(await take(request, parse_known, live.add_known))

    @routes.get("/forecast", dependencies=[_only("sensor", "quantiles", "below", "above", "step")])
    async def forecast(
        sensor: Sensors,
        quantiles: Sensors,
        below: str | None = None,
        above: str | None = None,
        step: int | None = None,
    ) -> Response:
        asked = ",".join(quantiles), below, above
        return await worker(lambda: _rows(answers.forecast_rows(live, sensor, step, *asked)))

    @routes.get("/outlook", dependencies=[_only("channel", "limit")])
    async def outlook(channel: str | None = None, limit: Limit = None) -> Response:
        return _json(asdict(await worker(answers.outlook, live, channel, limit)))

    @routes.get("/readings", dependencies=[_only("sensor", "steps", "format", "misdated")])
    async def readings(
        sensor: Sensors,
        steps: Annotated[int | None, Query(ge=1)] = None,
        format: Literal["json", "csv"] = "json",
        misdated: bool = False,
    ) -> Response:
        export = await worker(Export, live, sensor, steps, format, misdated)
        if len(export.pieces) <= 1:
            text = "".join([part async for part in _exported(export, worker)])
            return Response(text, 200, HEADERS, export.media_type)
        await worker(export.read, export.pieces[0])  # a failure can be answered only before the first byte
        return StreamingResponse(_exported(export, worker), 200, HEADERS, export.media_type)

    @routes.get("/sensors")
    async def sensors() -> Response:
        return _json(await worker.report(answers.sensors))

    @routes.get("/accuracy")
    async def accuracy() -> Response:
        return _json(await worker.report(answers.accuracy))

    @routes.get("/run")
    async def run() -> Response:
        return _json(live.served.describe())

    @routes.get("/feed")
    async def feed() -> Response:
        return _json(await worker(health.feed, live))

    @routes.get("/metrics")
    async def metrics() -> Response:
        scores = None
        with suppress(StoreFailure):  # the gauge of problems names it
            scores = await worker.report(answers.accuracy)

        def text() -> bytes:
            statuses = []
            with suppress(StoreFailure):
                statuses = answers.statuses(live).tolist()
            return gauges.text(live.served, health.feed(live), statuses, scores)

        return Response(await worker(text), media_type=CONTENT_TYPE_LATEST)

    @routes.get("/dashboard/snapshot", dependencies=[_only("channel", "limit", "map")])
    async def snapshot(channel: str | None = None, limit: Limit = None, map: str | None = None) -> Response:
        return Response(
            await snapshots.encoded(channel, limit, map), 200, HEADERS, "application/octet-stream"
        )

    for file in PAGE.iterdir():
        path = "/" if file.name == "index.html" else f"/dashboard/{file.name}"
        if media_type := MEDIA_TYPES.get(file.name.rpartition(".")[2]):
            routes.add_api_route(path, _page(file.read_bytes(), media_type))
    return routes


def _only(*names: str) -> Any:
    """A misspelt parameter would be ignored. One that begins with _ only gets a request past a cache."""

    async def check(request: Request) -> None:
        if unknown := [name for name in request.query_params if name not in names and name[:1] != "_"]:
            raise InputError(f"There is no parameter {listed(unknown)}. This route takes {listed(names)}.")

    return Depends(check)


def _page(content: bytes, kind: str) -> Callable[[], Any]:
    async def page() -> Response:
        return Response(content, headers=HEADERS, media_type=kind)

    return page


async def _exported(export: Export, worker: FeedThreads) -> AsyncIterator[str]:
    """Posts and forecasts get their turns between the pieces."""
    yield export.opening()
    for piece in export.pieces:
        yield await asyncio.to_thread(export.text, await worker(export.read, piece))
    yield export.closing()


def _json(content: Any, code: int = 200) -> Response:
    """In ASCII, since a rejection may quote text that UTF-8 cannot hold."""
    return Response(json.dumps(content, allow_nan=False), code, HEADERS, JSONResponse.media_type)


def _rows(table: pd.DataFrame) -> Response:
    return Response(
        table.to_json(orient="records", double_precision=15), 200, HEADERS, JSONResponse.media_type
    )


async def _refusal(code: int, _: Request, error: Exception) -> Response:
    return _json({"detail": str(error)}, code)


class _Timed:
    """ASGI middleware. Stray paths share one label, so that they add no series."""

    def __init__(self, app: Any, gauges: Gauges) -> None:
        self.app, self.gauges = app, gauges

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        start = time.perf_counter()

        async def timed(message: dict[str, Any]) -> None:
            if message["type"] == "http.response.start":
                route = (
                    f"{scope['method']} {scope['path']}"
                    if message["status"] not in (307, 404, 405)
                    else "other"
                )
                self.gauges.requests.labels(route, message["status"]).observe(time.perf_counter() - start)
            await send(message)

        await self.app(scope, receive, timed)
