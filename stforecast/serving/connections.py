"""How much a client may send, and how long it may take."""

import asyncio

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect
from uvicorn.protocols.http.h11_impl import H11Protocol

LARGEST_BODY = 8 * 2**20
IDLE_SECONDS = 10.0  # without a byte
BODY_SECONDS = 120.0  # for a whole body, however it trickles
CLOSE = {"Connection": "close"}


async def read_body(request: Request) -> bytes:
    too_large = HTTPException(413, f"The body is over {LARGEST_BODY // 2**20} MiB. Send it in parts.")
    if int(request.headers.get("content-length", 0)) > LARGEST_BODY:
        raise too_large
    body, loop = bytearray(), asyncio.get_running_loop()
    try:
        async with asyncio.timeout(BODY_SECONDS), asyncio.timeout(IDLE_SECONDS) as idle:
            async for chunk in request.stream():
                idle.reschedule(loop.time() + IDLE_SECONDS)
                body += chunk
                if len(body) > LARGEST_BODY:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        message = "The body did not arrive in time, and none of it was taken. Send it again, or in parts."
        raise HTTPException(408, message, CLOSE) from None
    return bytes(body)


class TimedConnection(H11Protocol):
    """uvicorn waits for ever on half a header, and on the rest of a body that has been refused."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch = self.loop.call_later(IDLE_SECONDS, self._look, self.cycle)

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        super().connection_lost(exc)

    def _look(self, answered: object) -> None:
        """`answered` is the request that had been answered at the last look. None may have come since."""
        is_idle = self.cycle is None or self.cycle.response_complete
        if is_idle and self.cycle is answered:
            self.transport.close()
        else:
            self._watch = self.loop.call_later(IDLE_SECONDS, self._look, self.cycle if is_idle else None)
