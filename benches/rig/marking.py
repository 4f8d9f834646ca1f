"""One lenient mark for every tool, so that none wins on form. Run as a script, it is a grader."""

from __future__ import annotations

import difflib
import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path


def _plain(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.lower()))


def answer(output: str, labels: Sequence[str]) -> str | None:
    """After any `Answer:`, the first label that is named or misspelled, or with no labels the last number."""
    output = re.split(r"answer\W{0,3}:(?=.*\w)", output, flags=re.IGNORECASE | re.DOTALL)[-1]
    if not labels:
        numbers = re.findall(r"(?<!\d)-?\d+(?:\.\d+)?", output.replace(",", ""))
        return f"{float(numbers[-1]):.12g}" if numbers else None
    choices = sorted(map(_plain, labels), key=len, reverse=True)
    if found := re.search(rf"\b(?:{'|'.join(choices)})\b", _plain(output)):
        return found[0]
    first_line = _plain(output.strip().partition("\n")[0])
    return next(iter(difflib.get_close_matches(first_line, choices, n=1, cutoff=0.8)), None)


def is_right(output: str, target: str, labels: Sequence[str]) -> bool:
    return answer(output, labels) == answer(target, labels)


def feedback(right: bool, target: str) -> str:
    return f"{'Right' if right else 'Wrong'}. The answer is {target}."


if __name__ == "__main__":
    case = json.load(sys.stdin)
    passed = is_right(case["output"], case["target"], Path(sys.argv[1]).read_text().splitlines())
    print(json.dumps({"score": passed, "feedback": feedback(passed, case["target"])}))
