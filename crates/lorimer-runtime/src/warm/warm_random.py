"""Starts each fork's random number generators as a fresh process would have them."""

from __future__ import annotations

import gc
import random
import sys
from collections.abc import Callable
from functools import partial, wraps
from typing import Any
from weakref import WeakSet


class Generators:
    """Python's and NumPy's. One that the program seeded starts where loading left it, and any other anew.

    It must be made before the program is loaded, to see how each is seeded.
    """

    def __init__(self) -> None:
        self.starts: dict[Any, Callable[[], object]] = {}
        self.seeded: WeakSet[random.Random] = WeakSet()
        # NumPy keeps the number that it drew from the system, in place of a seed.
        self.drawn: set[int] = set()
        seed, draw = random.Random.seed, random.SystemRandom.getrandbits

        @wraps(seed)
        def noted_seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
            (self.seeded.discard if a is None else self.seeded.add)(generator)
            seed(generator, a, version)

        def noted_draw(generator: random.SystemRandom, k: int) -> int:
            self.drawn.add(number := draw(generator, k))
            return number

        random.Random.seed = noted_seed  # type: ignore[method-assign, assignment]
        random.SystemRandom.getrandbits = noted_draw  # type: ignore[method-assign, assignment]
        random.seed = random._inst.seed

    def find(self) -> None:
        """Notes those that have been made since it was last called."""
        numpys = getattr(sys.modules.get("numpy.random"), "BitGenerator", ())
        for it in gc.get_objects():
            kind = type(it)
            if issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
                start = partial(it.setstate, it.getstate()) if it in self.seeded else it.seed
                self.starts.setdefault(it, start)
            elif issubclass(kind, numpys):
                entropy = getattr(it._seed_seq, "entropy", None)
                is_seeded = not isinstance(entropy, int) or entropy not in self.drawn
                self.starts.setdefault(it, partial(set_state, it, it.state if is_seeded else None))

    def start(self) -> None:
        for start in self.starts.values():
            start()


def set_state(generator: Any, state: Any) -> None:
    generator.state = state or type(generator)().state
