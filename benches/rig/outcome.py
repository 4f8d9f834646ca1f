"""What one run of an optimiser came to, and the file that lets a long benchmark resume."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from rig.parallel import each_seed
from rig.worlds import World


@dataclass(frozen=True)
class Outcome:
    true_gain: float
    shown_gain: float
    presents_winner: bool
    candidates: int
    rollouts: int
    rules: int
    # Those that would help alone, less the redundant ones.
    helpful_rules: int
    redundant_rules: int
    garbled: bool


def outcome_of(
    world: World, prompt: str, *, shown_gain: float, presents_winner: bool, candidates: int, rollouts: int
) -> Outcome:
    """Sets the truth about the shipped `prompt` beside what the tool reported."""
    rules, redundant = world.rules_in(prompt), len(world.redundant(prompt))
    return Outcome(
        true_gain=world.true_gain(prompt),
        shown_gain=shown_gain,
        presents_winner=presents_winner,
        candidates=candidates,
        rollouts=rollouts,
        rules=len(rules),
        helpful_rules=sum(sum(rule) > 0 for rule in rules) - redundant,
        redundant_rules=redundant,
        garbled=world.faults(prompt) > 0,
    )


class Cache:
    def __init__(self, path: Path) -> None:
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        self._known = dict(map(json.loads, path.read_text().splitlines()))

    def get(self, key: str, run: Callable[[int], Outcome], seeds: Sequence[int], jobs: int) -> list[Outcome]:
        missing = [seed for seed in seeds if f"{key} {seed}" not in self._known]
        for seed, outcome in zip(missing, each_seed(run, missing, jobs)):
            self._known[f"{key} {seed}"] = asdict(outcome)
            with self._path.open("a") as file:
                file.write(json.dumps([f"{key} {seed}", asdict(outcome)]) + "\n")
        return [Outcome(**self._known[f"{key} {seed}"]) for seed in seeds]
