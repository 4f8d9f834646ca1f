"""The conditions that every tool gets in one row of the selection benchmark."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from rig.hard_worlds import Clash, Fatal, Mend, Overlap, Steady, Text
from rig.worlds import WORLDS, World

# The proposals in one of Lorimer's iterations.
CANDIDATES = 3

_MAKERS: dict[str, Callable[[int], World]] = {name: partial(World, name) for name in WORLDS}
_MAKERS |= {kind.__name__.lower(): kind for kind in (Clash, Overlap, Text, Steady, Fatal, Mend)}
WORLD_NAMES = list(_MAKERS)


@dataclass(frozen=True)
class Scenario:
    world: str
    budget: int
    proposals: int | None
    search_tasks: int
    test_tasks: int

    @property
    def tasks(self) -> int:
        return self.search_tasks + self.test_tasks

    def make_world(self, seed: int) -> World:
        return _MAKERS[self.world](seed)
