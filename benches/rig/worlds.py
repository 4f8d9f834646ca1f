"""Simulated worlds: a rollout passes with probability sigmoid(ease + the effects of the prompt's rules).

A rule's text is only its number, so no optimiser can read its effect. Both tools get the rules in order.
"""

from __future__ import annotations

import math
import random
import re
from collections.abc import Callable, Sequence

TASKS = 300
SEARCH_TASKS = 200
KINDS = 4
BASELINE = "You are a careful assistant. Work through the task, and then state the answer.\n"

# A rule's effect on each kind of task.
Effects = Sequence[float]


def uniform_rule(size: float) -> Callable[[random.Random], Effects]:
    """15% of rules add `size` on every task, and 30% subtract it."""
    return lambda rng: rng.choices([size, -size, 0.0], [15, 30, 55]) * KINDS


def mixed_rule(rng: random.Random) -> Effects:
    """60% of rules add 0.75 on one, two or three kinds of task, and subtract it on the others."""
    if rng.random() >= 0.6:
        return [0.0] * KINDS
    helped = rng.sample(range(KINDS), rng.randint(1, KINDS - 1))
    return [0.75 if kind in helped else -0.75 for kind in range(KINDS)]


WORLDS: dict[str, Callable[[random.Random], Effects]] = {
    "planted": uniform_rule(0.5),
    "small": uniform_rule(0.25),
    "mixed": mixed_rule,
    "null": uniform_rule(0.0),
}


def rule_numbers(prompt: str) -> list[int]:
    return [int(number) for number in re.findall(r"Follow rule (\d+)\.", prompt)]


def task_row(number: int, padding: str = "") -> dict[str, str]:
    return {"input": f"Solve task {number}.{padding}", "target": f"A{number}Z"}


class World:
    baseline = BASELINE

    def __init__(self, rules: str | Callable[[random.Random], Effects], seed: int) -> None:
        """`rules` names one of WORLDS, or draws a rule."""
        self.seed = seed
        rng = random.Random(f"tasks {seed}")
        self.eases = [rng.gauss(-0.6, 1.5) for _ in range(TASKS)]
        self._draw_rule = WORLDS[rules] if isinstance(rules, str) else rules
        self._rng = random.Random(f"rules {seed}")
        self._rules: list[Effects] = []

    def rule(self, number: int) -> Effects:
        while len(self._rules) <= number:
            self._rules.append(self._draw_rule(self._rng))
        return self._rules[number]

    def edit(self, prompt: str, number: int) -> str:
        """The editor's proposal of that number."""
        return f"{prompt}Follow rule {number}.\n"

    def rules_in(self, prompt: str) -> list[Effects]:
        """A rule that is said twice counts once."""
        return [self.rule(number) for number in dict.fromkeys(rule_numbers(prompt))]

    def redundant(self, prompt: str) -> list[Effects]:
        """The helpful rules that add nothing to another in the prompt."""
        return []

    def faults(self, prompt: str) -> int:
        """The signs of a bad merge."""
        return 0

    def cost(self, prompt: str) -> float:
        """How far the prompt falls short of the sum of its rules, in log-odds."""
        return 0.0

    def chances(self, prompt: str, tasks: Sequence[int] = range(TASKS)) -> list[float]:
        rules, cost = self.rules_in(prompt), self.cost(prompt)
        effects = [sum(rule[kind] for rule in rules) - cost for kind in range(KINDS)]
        return [1 / (1 + math.exp(-self.eases[task] - effects[task % KINDS])) for task in tasks]

    def true_gain(self, prompt: str) -> float:
        """The change in expected pass rate over all the tasks."""
        return (sum(self.chances(prompt)) - sum(self.chances(self.baseline))) / TASKS

    def for_server(self, rules: int) -> str:
        lines = [f"seed {self.seed}"]
        lines += [f"task {ease!r} {task % KINDS}" for task, ease in enumerate(self.eases)]
        return "\n".join(lines + self.rule_lines(rules))

    def rule_lines(self, rules: int) -> list[str]:
        return ["rule " + " ".join(map(repr, self.rule(number))) for number in range(rules)]
