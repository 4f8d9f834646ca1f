"""Three rounds of `evolve` on the real 135M model: the harness alone, the weights alone, and both.

The tasks are Banking77's messages with eight of its labels, so that a guess is right now and then.
"""

from __future__ import annotations

import argparse
import random
import sys
import tempfile
import time
from pathlib import Path

from rig.product import BenchError, add_lorimer_flag, lorimer_binary, write_rows
from rig.real import SMALL_MODEL, add_data_flag, command, read_rows, with_interval

LABELS, SEARCH_TASKS, TEST_TASKS = 8, 24, 60
EVOLVE = "evolve --iterations 3 --candidates 2 --trials 2"
TRAINING = "--co-evolve --steps 2 --learning-rate 3e-4"
CATALOG, IDLE = 'kind = "catalog"', 'kind = "command"\ncommand = ["true"]'
ARMS = {"Harness only": (CATALOG, ""), "Weights only": (IDLE, TRAINING), "Both": (CATALOG, TRAINING)}
CONFIG = """\
[tasks]
search = "search.jsonl"
test = "test.jsonl"

[grader]
kind = "contains"

[models.main]
model = "local/{model}"
max_tokens = 10
temperature = 0.7

[editor]
{editor}
"""


def write_tasks(project: Path, data: Path) -> None:
    train, test = (read_rows(data / "banking77" / name) for name in ("train.csv", "test.csv"))
    labels = random.Random(0).sample(
        sorted({it["category"] for it in train if it["category"].count("_") == 1}), LABELS
    )
    (project / "harness").mkdir(parents=True)
    prompt = (
        f"Reply with the label that fits the message, and nothing else. The labels: {', '.join(labels)}.\n"
    )
    (project / "harness" / "system.md").write_text(prompt)
    for split, rows, count in [("search", train, SEARCH_TASKS), ("test", test, TEST_TASKS)]:
        chosen = [{"input": it["text"], "target": it["category"]} for it in rows if it["category"] in labels]
        write_rows(project / f"{split}.jsonl", chosen[:count])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_lorimer_flag(parser)
    add_data_flag(parser)
    parser.add_argument("--keep", type=Path, help="a new folder to leave the project in")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        lorimer, project = (
            lorimer_binary(arguments.lorimer, Path(scratch)),
            arguments.keep or Path(scratch, "p"),
        )
        write_tasks(project, arguments.data)
        print(
            "| Arm | Before | After | Gain, in points | Gradient steps | Minutes |\n|---|---|---|---|---|---|"
        )
        for name, (editor, flags) in ARMS.items():
            (project / "lorimer.toml").write_text(CONFIG.format(model=SMALL_MODEL, editor=editor))
            started = time.monotonic()
            report = command(lorimer, project, f"{EVOLVE} {flags}")
            gain, low, high = (100 * it for it in [report["gain"], *report["interval"]])
            steps, minutes = (
                len(report.get("training", {}).get("curve", [])),
                (time.monotonic() - started) / 60,
            )
            scores = f"{report['baseline']['score']:.1%} | {with_interval(report['best'])}"
            print(
                f"| {name} | {scores} | {gain:+.1f} ({low:+.1f} to {high:+.1f}) | {steps} | {minutes:.1f} |",
                flush=True,
            )
        if report["no_model_score"] is not None:
            print(f"| No model: the nearest examples' label | | {report['no_model_score']:.1%} | | | |")


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"error: {error}")
