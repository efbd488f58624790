"""Makes the dashboard's snapshots, on the server's threads."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from stforecast.serving import answers
from stforecast.serving.dashboard.roads import RoadMap
from stforecast.serving.dashboard.snapshot import Snapshot, snapshot_of
from stforecast.serving.database import StoreFailure
from stforecast.serving.outlook.scene import find_target
from stforecast.serving.served import Served
from stforecast.serving.worker import FeedThreads


class SnapshotSource:
    """The map is made once for each run, and the accuracy is scored once for each present."""

    def __init__(self, worker: FeedThreads) -> None:
        self._worker, self._live = worker, worker.live
        self._map: tuple[Served, RoadMap] | None = None
        self._scored_at: tuple[Served, int | None] | None = None
        self._accuracy: dict[str, Any] = {}
        self._turn = asyncio.Lock()

    async def encoded(self, channel: str | None, limit: float | None, held_map: str | None) -> bytes:
        async with self._turn:
            snapshot, moment, score = await self._worker(self._take, channel, limit, held_map)
            if score is not None:
                self._accuracy, self._scored_at = await self._worker.slowly(score), moment
            if snapshot.has_forecast and self._scored_at == moment:
                snapshot.add_accuracy(self._accuracy)
        return await asyncio.to_thread(snapshot.encoded)

    def _take(
        self, channel: str | None, limit: float | None, held_map: str | None
    ) -> tuple[Snapshot, tuple[Served, int | None], Callable[[], dict[str, Any]] | None]:
        """In one turn on the feed's thread, so that no post comes in between."""
        live, served = self._live, self._live.served
        snapshot = snapshot_of(live, find_target(served, channel), limit)
        if self._map is None or self._map[0] is not served:
            self._map = served, RoadMap.of(served)
        snapshot.add_map(self._map[1], held_map)
        moment, score = (served, live.present), None
        if snapshot.has_forecast and self._scored_at != moment:
            with suppress(StoreFailure):  # the feed's problems name it
                score = answers.accuracy(live)
        return snapshot, moment, score
