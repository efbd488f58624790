"""From the flags of `stforecast serve` to a running server."""

import socket
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import uvicorn

from stforecast.data.intervals import parse_interval
from stforecast.errors import InputError
from stforecast.runs.store.folder import RunFolder
from stforecast.serving.access import is_loopback
from stforecast.serving.app import create_app
from stforecast.serving.connections import TimedConnection
from stforecast.serving.database import StoreFailure
from stforecast.serving.live import Live
from stforecast.serving.replay import read_recording, start_replay
from stforecast.serving.replay_store import hand_over, marking_the_end, replay_store

SHORTEST_TOKEN = 8
GRACE_SECONDS = 5  # for requests under way, when the server is told to stop


def serve(
    run: Path,
    *,
    host: str,
    port: int,
    store: Path | None,
    keep: str,
    token: str | None,
    known: Path | None,
    coordinates: Path | None,
    replay: str | None,
    pace: float,
    model: str | None,
    say: Callable[[str], None],
) -> None:
    if token is None and not is_loopback(host):
        raise InputError(
            f"--host {host}: other machines could reach the server, so it needs a token. "
            "Set STFORECAST_TOKEN to a long random text, or give --token."
        )
    if token is not None and len(token) < SHORTEST_TOKEN:
        raise InputError(f"The token is easy to guess. Give one of at least {SHORTEST_TOKEN} characters.")
    age = parse_interval("--keep", keep)
    with ExitStack() as opened:
        listener = opened.enter_context(_listen(host, port))
        # It is read first, so that a mistyped run or file changes no store.
        recording = None if replay is None else read_recording(RunFolder.open(run), replay)
        folder = store or Path(f"{run.absolute()}-store")
        if store is None and recording is not None:
            folder = opened.enter_context(replay_store(run, recording.series))
        live = Live(run, folder, age, model, coordinates)
        opened.enter_context(closing(live.store))
        try:
            if store is not None or recording is None:
                hand_over(live.store)
            turns = None if recording is None else start_replay(live, recording, known is not None)
        except StoreFailure as failure:
            raise InputError(str(failure)) from None
        if store is None and turns is not None:
            turns = marking_the_end(turns, live.store)
        if known is not None:
            with suppress(StoreFailure):  # the stored inputs are served, and `/feed` names the cause
                live.add_known(known)
        app = create_app(live, token, turns, pace)
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        say(f"Serving {run} at {address}, with its store in {live.store.folder}. Ctrl-C stops it.")
        config = uvicorn.Config(
            app, http=TimedConnection, log_level="warning", timeout_graceful_shutdown=GRACE_SECONDS
        )
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Change --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms for an ACK
    return listener
