"""The public task sets on which tools are compared, split the same way for all."""

from __future__ import annotations

import json
import random
from dataclasses import dataclass
from pathlib import Path

from rig.marking import is_right
from rig.product import BenchError
from rig.real import read_rows

NAMES = ("banking77", "gsm8k", "boolean_expressions", "object_counting")
# Each has an `input` and a `target`.
Rows = list[dict[str, str]]


@dataclass(frozen=True)
class Dataset:
    name: str
    instruction: str
    # The rest of the prompt, which a tool that rewrites the instruction need not copy out.
    appendix: str
    # Empty where the answers are numbers.
    labels: list[str]
    # The longest reply of a small model. It would otherwise spend most of the time rambling.
    reply_tokens: int
    # A tool learns from `pool`, chooses on `dev`, and is scored on `test`.
    pool: Rows
    dev: Rows
    test: Rows

    @property
    def prompt(self) -> str:
        return self.instruction + self.appendix

    def is_right(self, output: str, target: str) -> bool:
        return is_right(output, target, self.labels)


def _rows(rows: Rows, input_column: str, target_column: str) -> Rows:
    """Without repeats, and without the reasoning before a GSM8K answer."""
    pairs = {" ".join(it[input_column].split()): it[target_column].split("#### ")[-1] for it in rows}
    return [{"input": text, "target": target} for text, target in pairs.items()]


def load(name: str, data: Path, dev: int, test: int) -> Dataset:
    labels: list[str] = []
    reply_tokens, appendix = 24, ""
    if name == "banking77":
        known, unseen = (
            _rows(read_rows(data / name / it), "text", "category") for it in ("train.csv", "test.csv")
        )
        labels = sorted({row["target"] for row in known})
        prompt = "Reply with the one label that fits the customer's message:"
        appendix = "".join(f"\n{label}" for label in labels)
    elif name == "gsm8k":
        files = ("train-first-1000.jsonl", "test.jsonl")
        known, unseen = (_rows(read_rows(data / name / it), "question", "answer") for it in files)
        prompt, reply_tokens = "Solve the problem, and end your reply with the final number.", 128
    else:
        path = data / "bbh" / f"{name}.json"
        if not path.is_file():
            raise BenchError(f"{path} is absent. Give --data the folder of task sets.")
        known = unseen = _rows(json.loads(path.read_text())["examples"], "input", "target")
        random.Random(0).shuffle(known)
        prompt = "Count what is asked for, and reply with the number."
        if name == "boolean_expressions":
            prompt, labels = "Evaluate the expression, and reply with True or False.", ["True", "False"]
    held_out = {row["input"].lower() for row in unseen[:test]}
    known = [row for row in known if row["input"].lower() not in held_out]
    if len(unseen) < test or len(known) < dev + 20:
        raise BenchError(f"{name} has too few rows for --dev {dev} and --test {test}.")
    return Dataset(name, prompt, appendix, labels, reply_tokens, known[dev:], known[:dev], unseen[:test])
