"""The `text` world's prompt and its edits. `text_editor.py SEED LIMIT` is Lorimer's editor there.

New wording ends in the number of its edit, by which the simulated model knows it.
"""

from __future__ import annotations

import os
import random
import re
import shutil
import sys
from pathlib import Path

SECTIONS = {
    "## Reading": {
        "Question:": "read the whole question before you start",
        "Facts:": "list the facts that you are given",
        "Gaps:": "say what is missing",
    },
    "## Working": {
        "Plan:": "make a short plan",
        "Steps:": "take one step at a time",
        "Sums:": "write out each calculation",
    },
    "## Checking": {
        "Size:": "ask whether the result is of a likely size",
        "Units:": "carry the units through",
        "Cases:": "try the edge cases",
    },
    "## Answering": {
        "Order:": "put the answer last",
        "Length:": "keep the reply short",
        "Doubt:": "say how sure you are",
    },
}
OPENERS = ["Always", "Be sure to", "Remember to", "Take care to", "Try to"]
ADVICE = ["name your assumptions", "look for a simpler way", "work an example", "use the asker's own terms"]
# What a sound prompt has exactly once, and the passages that it has at most once.
FRAME = ["Role:", *SECTIONS]
LABELS = [label for passages in SECTIONS.values() for label in passages]

BASELINE = "Role: Always act as a careful assistant.\n" + "".join(
    f"\n{heading}\n" + "".join(f"- {label} Always {advice}.\n" for label, advice in passages.items())
    for heading, passages in SECTIONS.items()
)


def _reopened(line: str, rng: random.Random) -> str:
    return re.sub("|".join(OPENERS), lambda old: rng.choice([it for it in OPENERS if it != old[0]]), line)


def _reworded(line: str, rng: random.Random, number: int) -> str:
    """The line's earlier rule, if it had one, is gone."""
    return _reopened(line, rng).split(" Follow rule ")[0] + f" Follow rule {number}."


def _rewritten(lines: list[str], rng: random.Random, number: int) -> list[str]:
    """Every sentence changes and the sections move. All keep their effects, but for the role."""
    lines = [_reworded(it, rng, number) if "Role:" in it else _reopened(it, rng) for it in lines]
    role, *sections = re.split(r"\n+(?=## )", "\n".join(lines))
    rng.shuffle(sections)
    return "\n\n".join([role, *sections]).splitlines()


def edit(prompt: str, seed: int, number: int) -> str:
    rng = random.Random(f"edit {seed} {number}")
    [kind] = rng.choices(["append", "insert", "reword", "delete", "rewrite"], [25, 25, 35, 10, 5])
    new_line = f"- {rng.choice(OPENERS)} {rng.choice(ADVICE)}. Follow rule {number}."
    lines = prompt.splitlines()
    # An edit aims at the same passage in every prompt that still has it.
    labels = rng.sample(LABELS, len(LABELS))
    at = next((index for label in labels for index, line in enumerate(lines) if label in line), None)
    if kind == "rewrite":
        lines = _rewritten(lines, rng, number)
    elif kind == "append" or at is None:
        lines.append(new_line)
    elif kind == "insert":
        lines.insert(at, new_line)
    elif kind == "reword":
        lines[at] = _reworded(lines[at], rng, number)
    else:
        del lines[at]
    return "\n".join(lines) + "\n"


def edit_candidates(seed: int, limit: int) -> None:
    """Numbers the edits, and withdraws those past the limit, as `product.editor_script` does."""
    first = (int(os.environ["LORIMER_ITERATION"]) - 1) * int(os.environ["LORIMER_CANDIDATES"])
    for number, path in enumerate(sorted(Path("candidates").glob("*/system.md")), first):
        if number < limit:
            path.write_text(edit(path.read_text(), seed, number))
        else:
            shutil.rmtree(path.parent)


if __name__ == "__main__":
    edit_candidates(int(sys.argv[1]), int(sys.argv[2]))
