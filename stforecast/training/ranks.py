"""The processes that make one run together. The first, of rank 0, alone reads and writes its folder."""

from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist

T = TypeVar("T")
Items = TypeVar("Items", range, list)


@dataclass(frozen=True)
class Ranks:
    """Every process must make the same calls of `gathered` and `from_first`, in the same order."""

    rank: int = 0
    nodes: tuple[int, ...] = (0,)  # the machine of each rank
    launcher: str | None = None  # None where we started the processes ourselves

    @property
    def size(self) -> int:
        return len(self.nodes)

    @property
    def first(self) -> bool:
        return self.rank == 0

    @property
    def here(self) -> int:
        """How many of them this machine has."""
        return self.nodes.count(self.nodes[self.rank])

    def device(self, kind: str) -> torch.device:
        """A launcher may show each process all of its machine's GPUs, or only its own."""
        if kind == "cpu":
            return torch.device(kind)
        place = self.nodes[: self.rank].count(self.nodes[self.rank])
        return torch.device(kind, place % torch.cuda.device_count())

    def share(self, items: Items) -> Items:
        """This process's stretch of them. That of the first is never the shorter."""
        start, stop = (-(-len(items) * rank // self.size) for rank in (self.rank, self.rank + 1))
        return items[start:stop]

    def gathered(self, value: T) -> list[T]:
        """Every process's, by rank."""
        values: list[Any] = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def from_first(self, value: T) -> T:
        held = [value if self.first else None]
        if self.size > 1:
            dist.broadcast_object_list(held, 0)
        return value if self.first else held[0]  # type: ignore[return-value]


ALONE = Ranks()
