"""How often `lorimer eval --against` says `better`, when the truth is known. The model is simulated."""

from __future__ import annotations

import argparse
import math
import random
import re
import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from rig.hard_worlds import pass_rate
from rig.parallel import add_jobs_flag, each_seed
from rig.product import BenchError, add_lorimer_flag, json_report, lorimer_binary, write_project, write_rows
from rig.scripted import Messages, scripted
from rig.worlds import task_row

NEW_PROMPT = "You are the new assistant."
# The reply spells a rubric score in binary, and one part of the grader looks for each digit.
BITS = 8
RUBRIC = "".join(
    f'[[grader.parts]]\nname = "bit{bit}"\nkind = "regex"\npattern = "bit{bit}"\nweight = {2**bit}\n'
    for bit in range(BITS)
)


@dataclass(frozen=True)
class Case:
    truth: str
    is_rubric: bool
    tasks: int
    trials: int
    # A task's expected score under the new harness, from that under the old.
    change: Callable[[float], float]
    # The chance that it is zero instead.
    fall: float = 0.0


def mended(share: float, rate: float) -> float:
    return rate + share * (1 - rate)


def raised(gain: float, score: float) -> float:
    return score + gain


# The mean score is a half, so a tenth of the tasks lose what the others win back with an eighteenth each.
CASES = {
    "mended": Case("A fifth of failures mended (+10 points)", False, 30, 10, partial(mended, 1 / 5)),
    "rubric": Case("+4.5 points", True, 34, 1, partial(raised, 0.045)),
    "null": Case("No effect", False, 30, 10, partial(raised, 0.0)),
    "null-rubric": Case("No effect", True, 34, 1, partial(raised, 0.0)),
    "cancelled": Case("No net gain", False, 30, 10, partial(mended, 1 / 9), fall=0.1),
    "cancelled-rubric": Case("No net gain", True, 34, 1, partial(raised, 1 / 18), fall=0.1),
}


class Model:
    def __init__(self, case: Case, deviation: float, seed: int) -> None:
        self.is_rubric = case.is_rubric
        self.noise = deviation / 100 / math.sqrt(2)
        rng = random.Random(f"tasks {seed}")
        old = [pass_rate(rng) for _ in range(case.tasks)]
        if case.is_rubric:
            # Away from the ends of the scale, which would clip the gain and the noise.
            old = [0.25 + rate / 2 for rate in old]
        new = [0.0 if rng.random() < case.fall else case.change(score) for score in old]
        # Each side of each task has its own draws, so the order of the calls changes no task's mean.
        self.sides = [
            [(mean, random.Random(f"draws {seed} {side} {task}")) for task, mean in enumerate(means)]
            for side, means in enumerate([old, new])
        ]

    def reply(self, messages: Messages, size: int) -> dict[str, Any]:
        [task] = map(int, re.findall(r"Solve task (\d+)\.", str(messages)))
        mean, rng = self.sides[NEW_PROMPT in str(messages)][task]
        if not self.is_rubric:
            return {"content": task_row(task)["target"] if rng.random() < mean else "It is unclear."}
        score = min(max(rng.gauss(mean, self.noise), 0), 1) if mean else 0
        level = round(score * (2**BITS - 1))
        return {"content": "Met: " + " ".join(f"bit{bit}" for bit in range(BITS) if level >> bit & 1)}


def compare(lorimer: Path, case: Case, deviation: float, seed: int) -> tuple[str, float]:
    """The verdict and the gain shown."""
    calls = 2 * case.tasks * case.trials
    with tempfile.TemporaryDirectory() as scratch, scripted(Model(case, deviation, seed).reply) as url:
        folder = Path(scratch)
        write_project(folder, url, budget=calls)
        (folder / "harness").rename(folder / "old")
        (folder / "harness").mkdir()
        (folder / "harness" / "system.md").write_text(NEW_PROMPT)
        write_rows(folder / "test.jsonl", map(task_row, range(case.tasks)))
        write_rows(folder / "search.jsonl", [task_row(case.tasks)])
        if case.is_rubric:
            config = folder / "lorimer.toml"
            config.write_text(config.read_text().replace('[grader]\nkind = "contains"\n', RUBRIC))
        line = f"eval --against old --split test --trials {case.trials}"
        report = json_report(lorimer, folder, seed, *line.split())
    if report["spend"]["calls"] != calls:
        raise BenchError(f"seed {seed} made {report['spend']['calls']} calls, and should have made {calls}")
    return report["comparison"]["verdict"], report["comparison"]["gain"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/run verdicts", description=__doc__)
    add_lorimer_flag(parser)
    add_jobs_flag(parser)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES), help="[default: all]")
    parser.add_argument("--seeds", type=int, default=100, help="[default: 100]")
    parser.add_argument("--tasks", type=int, nargs="+", help="[default: 30, or 34 for a rubric]")
    parser.add_argument("--trials", type=int, help="[default: 10, or 1 for a rubric]")
    parser.add_argument(
        "--deviation",
        type=float,
        default=8,
        help="of a pair of rubric scores' difference [default: 8 points]",
    )
    options = parser.parse_args()
    if options.seeds < 1:
        parser.error("--seeds must be 1 or more")
    return options


def main() -> None:
    options = parse_options()
    with tempfile.TemporaryDirectory() as scratch:
        lorimer = lorimer_binary(options.lorimer, Path(scratch))
        print(f"Simulated, over {options.seeds} seeds. Gains are in points.\n")
        print("| Truth | Scores | Tasks × trials | `better` | `worse` | Mean gain shown |")
        print("|---" * 6 + "|")
        for usual in (CASES[name] for name in options.cases):
            for tasks in options.tasks or [usual.tasks]:
                case = replace(usual, tasks=tasks, trials=options.trials or usual.trials)
                run = partial(compare, lorimer, case, options.deviation)
                verdicts, gains = zip(*each_seed(run, range(options.seeds), options.jobs))
                scores = f"Rubric, deviation {options.deviation:g}" if case.is_rubric else "Pass or fail"
                cells = [case.truth, scores, f"{case.tasks} × {case.trials}"]
                cells += [f"{verdicts.count(it) / options.seeds:.1%}" for it in ("better", "worse")]
                print(f"| {' | '.join(cells)} | {100 * statistics.fmean(gains):+.1f} |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"error: {error}")
