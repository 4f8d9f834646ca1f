"""One lenient mark for every tool, so that none wins on form. Run as a script, it is a grader."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path


def answer(output: str, labels: Sequence[str]) -> str | None:
    """The first label that the output names, or with no labels its last number."""
    if not labels:
        numbers = re.findall(r"(?<!\d)-?\d+(?:\.\d+)?", output.replace(",", ""))
        return f"{float(numbers[-1]):.12g}" if numbers else None
    choices = "|".join(re.escape(label) for label in sorted(labels, key=len, reverse=True))
    found = re.search(rf"(?<!\w)(?:{choices})(?!\w)", output, re.IGNORECASE)
    return found[0].lower() if found else None


def is_right(output: str, target: str, labels: Sequence[str]) -> bool:
    return answer(output, labels) == answer(target, labels)


def feedback(right: bool, target: str) -> str:
    return f"{'Right' if right else 'Wrong'}. The answer is {target}."


if __name__ == "__main__":
    case = json.load(sys.stdin)
    passed = is_right(case["output"], case["target"], Path(sys.argv[1]).read_text().splitlines())
    print(json.dumps({"score": passed, "feedback": feedback(passed, case["target"])}))
