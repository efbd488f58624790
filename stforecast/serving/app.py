"""The routes. All work on the feed is done by one thread, in the order of the requests."""

import asyncio
import json
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from importlib.resources import files
from typing import Annotated, Any, Literal, TypeVar

import pandas as pd
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST

from stforecast import __version__
from stforecast.errors import InputError
from stforecast.io.spelling import listed
from stforecast.reporting.table import escape_formula
from stforecast.serving import answers
from stforecast.serving.access import check_access
from stforecast.serving.bodies import parse_known, parse_readings
from stforecast.serving.gauges import Gauges
from stforecast.serving.live import Live, NoForecast, log, noting

T = TypeVar("T")
Sensors = Annotated[list[str], Query(default_factory=list)]
LARGEST_BODY = 8 * 2**20
WATCH_SECONDS = 1.0  # between looks for an updated run
PAGES = {
    "/": ("dashboard.html", "text/html"),
    "/dashboard.css": ("dashboard.css", "text/css"),
    "/dashboard.js": ("dashboard.js", "text/javascript"),
    "/drawing.js": ("drawing.js", "text/javascript"),
}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
CODES = {NoForecast: 409, InputError: 422, sqlite3.OperationalError: 503}


class Worker:
    """Reports are worked out on a second thread, so that readings and forecasts do not wait for them."""

    def __init__(self, live: Live) -> None:
        self.live, self._feed, self._slow = live, ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._reports: dict[Any, tuple[int, Any]] = {}
        self._reporting = asyncio.Lock()

    async def __call__(self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.wrap_future(self._feed.submit(work, *arguments))

    async def report(self, prepare: Callable[[Live], Callable[[], T]]) -> T:
        """No older than the request. Those that wait together share one."""
        wanted = self.live.revision
        async with self._reporting:
            if self._reports.get(prepare, (-1,))[0] < wanted:
                revision, finish = await self(lambda: (self.live.revision, prepare(self.live)))
                self._reports[prepare] = revision, await asyncio.wrap_future(self._slow.submit(finish))
            return self._reports[prepare][1]

    async def repeat(self, work: Callable[[], object], seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            try:
                await self(work)
            except Exception:  # a full disk may be cleared, so the next turn tries again
                log.exception("The server's own work failed.")

    def close(self) -> None:
        self._feed.shutdown()
        self._slow.shutdown()


def create_app(
    live: Live, token: str | None = None, replay: Iterator[None] | None = None, pace: float = 1
) -> FastAPI:
    """`replay` is advanced every `pace` seconds."""
    worker, gauges = Worker(live), Gauges()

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
    async def healthz() -> dict[str, str]:
        return {"status": "ok"}

    return app


def _routes(worker: Worker, gauges: Gauges) -> APIRouter:
    routes, live = APIRouter(), worker.live

    async def noted(work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        def with_notes() -> dict[str, Any]:
            with noting() as notes:
                answer = work()
            return answer | {"notes": notes}

        return await worker(with_notes)

    @routes.post("/readings")
    async def add_readings(request: Request) -> Response:
        body = await _body(request)
        receipt = await noted(lambda: live.add(parse_readings(body, live.served)))
        gauges.readings.labels("accepted").inc(receipt["accepted"])
        gauges.readings.labels("rejected").inc(receipt["rejected_count"])
        if receipt["rejected"] and not receipt["accepted"]:
            detail = "No reading was taken. Row {row}: {reason}".format(**receipt["rejected"][0])
            return _json({"detail": detail} | receipt, 422)
        return _json(receipt)

    @routes.post("/known")
    async def add_known(request: Request) -> Response:
        body = await _body(request)
        return _json(await noted(lambda: live.add_known(parse_known(body, live.served.config.data))))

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

    @routes.get("/readings", dependencies=[_only("sensor", "steps", "format")])
    async def readings(
        sensor: Sensors,
        steps: Annotated[int | None, Query(ge=1)] = None,
        format: Literal["json", "csv"] = "json",
    ) -> Response:
        table = await worker(answers.reading_rows, live, sensor, steps)
        return await asyncio.to_thread(_rows if format == "json" else _csv, table)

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
        return _json(await worker(answers.feed, live))

    @routes.get("/metrics")
    async def metrics() -> Response:
        scores = await worker.report(answers.accuracy)
        text = await worker(
            lambda: gauges.text(live.served, answers.feed(live), answers.statuses(live), scores)
        )
        return Response(text, media_type=CONTENT_TYPE_LATEST)

    for path, (name, kind) in PAGES.items():
        routes.add_api_route(path, _page(files(__package__).joinpath(name).read_bytes(), kind))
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


async def _body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > LARGEST_BODY:
            raise HTTPException(413, f"The body is over {LARGEST_BODY // 2**20} MiB. Send it in parts.")
    return bytes(body)


def _json(content: Any, code: int = 200) -> Response:
    """In ASCII, since a rejection may quote text that UTF-8 cannot hold."""
    return Response(json.dumps(content, allow_nan=False), code, HEADERS, JSONResponse.media_type)


def _rows(table: pd.DataFrame) -> Response:
    return Response(
        table.to_json(orient="records", double_precision=15), 200, HEADERS, JSONResponse.media_type
    )


def _csv(table: pd.DataFrame) -> Response:
    text = table.assign(sensor=table["sensor"].astype("category").map(escape_formula)).to_csv(index=False)
    return Response(text, headers=HEADERS, media_type="text/csv")


async def _refusal(code: int, _: Request, error: Exception) -> Response:
    stored = isinstance(error, sqlite3.Error)
    return _json({"detail": f"The store failed: {error}. Try again." if stored else str(error)}, code)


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
