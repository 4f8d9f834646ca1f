"""How much true gain Lorimer and GEPA get from the same rollouts, in simulated worlds."""

from __future__ import annotations

import argparse
import math
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from rig import gepa_search, lorimer_search
from rig.gepa_search import Setting
from rig.outcome import Cache, Outcome
from rig.parallel import add_jobs_flag
from rig.product import OUTPUT, BenchError, add_lorimer_flag, fingerprint, lorimer_binary, server_binary
from rig.scenario import CANDIDATES, WORLD_NAMES, Scenario
from rig.worlds import SEARCH_TASKS, TASKS

TOOLS = ["lorimer", "optimize", "no-race", "gepa", "gepa-current-best", "gepa-tuned"]
FIRST_TUNING_SEED = 1_000_000
COLUMNS = ["Rollouts", "World", "Tool", "True gain", "Behind the first", "Gain shown", "Winners"]
COLUMNS += ["Candidates", "Shipped rules that help", "Redundant rules", "Garbled prompts"]


class Bench:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.cache = Cache(options.cache)
        self.seeds = range(options.seeds)
        self.tuning_seeds: int = options.tuning_seeds
        self.jobs: int = options.jobs
        self.lorimer = None
        if {"lorimer", "optimize", "no-race"} & set(options.tools):
            self.lorimer = lorimer_binary(options.lorimer, scratch)
            # Built here, so that parallel seeds do not each build it.
            server_binary()

    def rows(self, tools: Sequence[str], scenario: Scenario) -> Iterator[tuple[str, list[Outcome]]]:
        if "lorimer" in tools:
            yield "Lorimer", self.run_lorimer(scenario, ["search"])
        if "optimize" in tools:
            yield "Lorimer optimize", self.run_lorimer(scenario, ["optimize"])
        if "no-race" in tools and scenario.world == "planted":
            yield "Lorimer --no-race", self.run_lorimer(scenario, ["search", "--no-race"])
        default = Setting("pareto", 3, scenario.test_tasks)
        if "gepa" in tools:
            yield "GEPA", self.run_gepa(scenario, default, self.seeds)
        if "gepa-current-best" in tools:
            setting = replace(default, selection="current_best")
            yield "GEPA current_best", self.run_gepa(scenario, setting, self.seeds)
        if "gepa-tuned" in tools:
            # The null world has no gain to tune for.
            setting = self.tune(replace(scenario, world="planted") if scenario.world == "null" else scenario)
            yield f"GEPA tuned: {setting}", self.run_gepa(scenario, setting, self.seeds)

    def run_lorimer(self, scenario: Scenario, command: list[str]) -> list[Outcome]:
        assert self.lorimer
        key = " ".join(["lorimer", fingerprint(self.lorimer), *command, str(scenario)])
        search = partial(lorimer_search.search, self.lorimer, command, scenario)
        return self.cache.get(key, search, self.seeds, self.jobs)

    def run_gepa(self, scenario: Scenario, setting: Setting, seeds: range) -> list[Outcome]:
        search = partial(gepa_search.search, scenario, setting)
        return self.cache.get(f"gepa {setting} {scenario}", search, seeds, self.jobs)

    def tune(self, scenario: Scenario) -> Setting:
        """GEPA's best setting on other seeds. Each round keeps a third of them, and triples the seeds."""

        def gain(setting: Setting, count: int) -> float:
            seeds = range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + count)
            return statistics.fmean(run.true_gain for run in self.run_gepa(scenario, setting, seeds))

        settings = gepa_search.settings_to_tune(scenario)
        for count in (self.tuning_seeds // 9, self.tuning_seeds // 3, self.tuning_seeds):
            settings = sorted(settings, key=partial(gain, count=max(count, 1)), reverse=True)
            settings = settings[: math.ceil(len(settings) / 3)]
        return settings[0]


def points(values: Sequence[float]) -> str:
    """The mean and its standard error."""
    error = statistics.stdev(values) / math.sqrt(len(values))
    return f"{100 * statistics.fmean(values):.1f} ± {100 * error:.1f}"


def cells(world: str, runs: list[Outcome], first: list[Outcome]) -> list[str]:
    rules = sum(run.rules for run in runs)
    behind = [theirs.true_gain - run.true_gain for theirs, run in zip(first, runs)]
    return [
        points([run.true_gain for run in runs]),
        "" if runs is first else points(behind),
        points([run.shown_gain for run in runs]),
        f"{sum(run.presents_winner for run in runs)} of {len(runs)}",
        f"{statistics.fmean(run.candidates for run in runs):.0f}",
        f"{sum(run.helpful_rules for run in runs) / rules:.0%} of {rules / len(runs):.1f}" if rules else "",
        f"{statistics.fmean(run.redundant_rules for run in runs):.2f}" if world == "overlap" else "",
        f"{sum(run.garbled for run in runs)} of {len(runs)}" if world == "text" else "",
    ]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/run selection", description=__doc__)
    add_lorimer_flag(parser)
    add_jobs_flag(parser)
    parser.add_argument("--budgets", type=int, nargs="+", default=[3000], help="rollouts [default: 3000]")
    parser.add_argument(
        "--worlds", nargs="+", choices=WORLD_NAMES, default=WORLD_NAMES, help="[default: all]"
    )
    parser.add_argument("--proposals", type=int, help="the most edits that a tool gets [default: no limit]")
    parser.add_argument(
        "--tasks",
        type=int,
        nargs=2,
        metavar=("SEARCH", "TEST"),
        default=[SEARCH_TASKS, TASKS - SEARCH_TASKS],
        help="GEPA trains on the first, and validates on the second [default: 200 100]",
    )
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS, help="[default: all]")
    parser.add_argument("--seeds", type=int, default=100, help="[default: 100]")
    parser.add_argument("--tuning-seeds", type=int, default=72, help="for GEPA's finalists [default: 72]")
    parser.add_argument(
        "--cache",
        type=Path,
        default=OUTPUT / "selection.jsonl",
        help="finished runs; delete it after changing a world [default: target/bench/selection.jsonl]",
    )
    options = parser.parse_args()
    if options.seeds < 2:
        parser.error("a standard error needs --seeds of 2 or more")
    if options.proposals is not None and (options.proposals < 1 or options.proposals % CANDIDATES):
        parser.error(f"--proposals must be a positive multiple of {CANDIDATES}, the edits in an iteration")
    if min(options.tasks) < 2 or sum(options.tasks) > TASKS:
        parser.error(f"--tasks must be 2 or more each, and at most {TASKS} together")
    return options


def main() -> None:
    options = parse_options()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, Path(scratch))
        search_tasks, test_tasks = options.tasks
        print(f"Simulated, with {search_tasks} search tasks, {test_tasks} test tasks and ", end="")
        print(f"{options.proposals or 'no limit on'} proposals. ", end="")
        print("Gains are in points, with one standard error.\n")
        print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
        for budget in options.budgets:
            for world in options.worlds:
                scenario = Scenario(world, budget, options.proposals, search_tasks, test_tasks)
                first = None
                for tool, runs in bench.rows(options.tools, scenario):
                    first = first or runs
                    row = " | ".join(cells(world, runs, first))
                    print(f"| {budget} | {world} | {tool} | {row} |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"error: {error}")
