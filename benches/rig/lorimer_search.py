"""`lorimer search` or `lorimer optimize` in a simulated world."""

from __future__ import annotations

import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from rig import text_editor
from rig.hard_worlds import Text
from rig.outcome import Outcome, outcome_of
from rig.product import BenchError, editor_script, json_report, world_project, write_rows
from rig.scenario import CANDIDATES, Scenario
from rig.worlds import World, task_row


def _write_editor(folder: Path, world: World, limit: int) -> None:
    if isinstance(world, Text):
        shutil.copy(text_editor.__file__, folder)
        command = json.dumps(["python3", "-S", "text_editor.py", str(world.seed), str(limit)])
        config = folder / "lorimer.toml"
        config.write_text(config.read_text().replace('["sh", "edit.sh"]', command))
    else:
        (folder / "edit.sh").write_text(editor_script(limit))


def search(lorimer: Path, command: Sequence[str], scenario: Scenario, seed: int) -> Outcome:
    world, budget = scenario.make_world(seed), scenario.budget
    limit = scenario.proposals or budget
    flags = ["--iterations", str(scenario.proposals // CANDIDATES)] if scenario.proposals else []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "project"
        with world_project(folder, world, budget, limit) as server:
            (folder / "harness" / "system.md").write_text(world.baseline)
            write_rows(folder / "search.jsonl", map(task_row, range(scenario.search_tasks)))
            write_rows(folder / "test.jsonl", map(task_row, range(scenario.search_tasks, scenario.tasks)))
            _write_editor(folder, world, limit)
            report = json_report(lorimer, folder, seed, *command, *flags)
        billed = report["spend"]["calls"]
        if billed != server.calls or billed > budget:
            raise BenchError(f"seed {seed} made {server.calls} calls of {budget}, and billed {billed}")
        if report["statuses"].get("unchanged") == report["candidates"]:
            raise BenchError(f"the editor changed nothing with seed {seed}")
        return outcome_of(
            world,
            (folder / report["best"]["path"] / "system.md").read_text(),
            shown_gain=report["gain"],
            presents_winner=report["verdict"] == "better",
            candidates=report["candidates"],
            rollouts=server.calls,
        )
