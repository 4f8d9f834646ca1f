"""Worlds in which a prompt is not the sum of its rules. Each starts from the planted world's draws.

GEPA's rollouts and every true gain come from here. Lorimer's rollouts come from `crates/lorimer-bench`, which
must give the same chances from the lines that each world writes for it.
"""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from itertools import combinations

from rig import text_editor
from rig.worlds import KINDS, TASKS, WORLDS, Effects, World, rule_numbers


def pass_rate(rng: random.Random) -> float:
    """Most tasks nearly always pass or nearly always fail."""
    return rng.betavariate(1 / 3, 1 / 3)


def _mix(value: int) -> int:
    """The SplitMix64 step, as the server has it."""
    value = (value + 0x9E3779B97F4A7C15) % 2**64
    value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9 % 2**64
    value = (value ^ (value >> 27)) * 0x94D049BB133111EB % 2**64
    return value ^ (value >> 31)


class _Planted(World):
    def __init__(self, seed: int) -> None:
        super().__init__("planted", seed)


class Clash(_Planted):
    """A fifth of all pairs of rules cost 0.25 together. They are many, so a hash picks them."""

    ONE_IN, COST = 5, 0.25

    def cost(self, prompt: str) -> float:
        pairs = combinations(sorted(set(rule_numbers(prompt))), 2)
        start = _mix(_mix(self.seed))
        return self.COST * sum(_mix(_mix(start ^ low) ^ high) % self.ONE_IN == 0 for low, high in pairs)

    def rule_lines(self, rules: int) -> list[str]:
        return [*super().rule_lines(rules), f"clash {self.ONE_IN} {self.COST}"]


class Overlap(_Planted):
    """The first and second helpful rules mend the same failure, as do the third and fourth, and so on."""

    def twins(self, rules: int) -> list[tuple[int, int]]:
        helpful = [number for number in range(rules) if sum(self.rule(number)) > 0]
        return list(zip(helpful[::2], helpful[1::2]))

    def redundant(self, prompt: str) -> list[Effects]:
        numbers = set(rule_numbers(prompt))
        twins = self.twins(max(numbers, default=0) + 1)
        return [self.rule(second) for first, second in twins if {first, second} <= numbers]

    def cost(self, prompt: str) -> float:
        return sum(rule[0] for rule in self.redundant(prompt))

    def rule_lines(self, rules: int) -> list[str]:
        return super().rule_lines(rules) + [f"twins {first} {second}" for first, second in self.twins(rules)]


class Text(_Planted):
    """The edits of `text_editor`. The loss of a passage has an effect, drawn like a rule's."""

    baseline = text_editor.BASELINE
    # Twice what the best rule adds, so keeping both versions of a passage never pays.
    FAULT_COST = 1.0
    CONFLICT_MARKS = ("<<<<<<<", "=======", ">>>>>>>")

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        rng = random.Random(f"passages {seed}")
        self.losses = {label: WORLDS["planted"](rng) for label in text_editor.LABELS}

    def edit(self, prompt: str, number: int) -> str:
        return text_editor.edit(prompt, self.seed, number)

    def rules_in(self, prompt: str) -> list[Effects]:
        return super().rules_in(prompt) + [loss for label, loss in self.losses.items() if label not in prompt]

    def faults(self, prompt: str) -> int:
        numbers = rule_numbers(prompt)
        return (
            sum(prompt.count(words) != 1 for words in text_editor.FRAME)
            + sum(prompt.count(label) > 1 for label in self.losses)
            + sum(mark in prompt for mark in self.CONFLICT_MARKS)
            + (len(numbers) - len(set(numbers)))
        )

    def cost(self, prompt: str) -> float:
        return self.FAULT_COST * self.faults(prompt)

    def rule_lines(self, rules: int) -> list[str]:
        lines = [*super().rule_lines(rules), f"fault {self.FAULT_COST}"]
        lines += [f"once {words}" for words in text_editor.FRAME]
        lines += [f"never {mark}" for mark in self.CONFLICT_MARKS]
        return lines + [f"passage {loss[0]} {label}" for label, loss in self.losses.items()]


class Fatal(_Planted):
    """A tenth of the rules make every task fail."""

    def rule(self, number: int) -> Effects:
        is_fatal = random.Random(f"fatal {self.seed} {number}").random() < 0.1
        return [-math.inf] * KINDS if is_fatal else super().rule(number)


class Mend(_Planted):
    """A helpful rule mends a fifth of the failures, and a harmful one then breaks a fifth of the passes."""

    SHARE = 0.2

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        rng = random.Random(f"rates {seed}")
        rates = [min(max(pass_rate(rng), 1e-12), 1 - 1e-12) for _ in range(TASKS)]
        self.eases = [math.log(rate / (1 - rate)) for rate in rates]

    def reach(self, number: int) -> Sequence[int] | None:
        """The tasks that a rule acts on, if not all."""
        return None

    def chances(self, prompt: str, tasks: Sequence[int] = range(TASKS)) -> list[float]:
        acting = [(self.rule(it)[0], self.reach(it)) for it in set(rule_numbers(prompt)) if self.rule(it)[0]]
        chances = []
        for task, rate in zip(tasks, super().chances("", tasks)):
            signs = [sign for sign, reach in acting if reach is None or task in reach]
            fails = (1 - rate) * (1 - self.SHARE) ** sum(sign > 0 for sign in signs)
            chances.append((1 - fails) * (1 - self.SHARE) ** sum(sign < 0 for sign in signs))
        return chances

    def rule_lines(self, rules: int) -> list[str]:
        lines = ["rule" + " 0" * KINDS] * rules
        for number in range(rules):
            if sign := self.rule(number)[0]:
                words = ["mends" if sign > 0 else "breaks", number, self.SHARE, *(self.reach(number) or [])]
                lines.append(" ".join(map(str, words)))
        return lines


class Steady(Mend):
    """Nothing is left to chance. A rule mends or breaks its own tenth of the tasks, and breaking wins."""

    SHARE = 1.0

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        rng = random.Random(f"passes {seed}")
        self.eases = [math.inf if rng.random() < it else -math.inf for it in _Planted(seed).chances("")]

    def reach(self, number: int) -> Sequence[int]:
        return random.Random(f"reach {self.seed} {number}").sample(range(TASKS), TASKS // 10)
