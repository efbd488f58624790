"""The threads behind the routes. All work on the feed is done by one, in the order of the requests."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from stforecast.serving.live import Live, log

T = TypeVar("T")


class FeedThreads:
    """Reports and large bodies have a thread each, so that readings and forecasts do not wait for them."""

    def __init__(self, live: Live) -> None:
        self.live, self._feed, self._slow = live, ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._parsing = ThreadPoolExecutor(1)
        self._reports: dict[Any, tuple[int, Any]] = {}
        self._reporting = asyncio.Lock()

    async def __call__(self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.wrap_future(self._feed.submit(work, *arguments))

    async def parse(self, work: Callable[[], T]) -> T:
        """One at a time, since a body takes many times its size in memory."""
        return await asyncio.wrap_future(self._parsing.submit(work))

    async def slowly(self, work: Callable[[], T]) -> T:
        """For work that needs nothing more of the feed."""
        return await asyncio.wrap_future(self._slow.submit(work))

    async def report(self, prepare: Callable[[Live], Callable[[], T]]) -> T:
        """No older than the request. Those that wait together share one."""
        wanted = self.live.revision
        async with self._reporting:
            if self._reports.get(prepare, (-1,))[0] < wanted:
                revision, finish = await self(lambda: (self.live.revision, prepare(self.live)))
                self._reports[prepare] = revision, await self.slowly(finish)
            return self._reports[prepare][1]

    async def repeat(self, work: Callable[[], object], seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            try:
                await self(work)
            except Exception:  # the next turn tries again
                log.exception("The server's own work failed.")

    def close(self) -> None:
        self._feed.shutdown()
        self._slow.shutdown()
        self._parsing.shutdown()
