"""Runs Lorimer, GEPA and DSPy on public task sets, with one model, the same splits and equal calls."""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from scipy.stats import binomtest

# LiteLLM would fetch its prices from the internet, and DSPy draw a bar for every task.
os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="True", TQDM_DISABLE="1")
from rig import datasets  # noqa: E402
from rig.entrants import ENTRANTS, Turn  # noqa: E402
from rig.meter import EDIT, TASK, Usage, backend, metering  # noqa: E402
from rig.product import BenchError, add_lorimer_flag, lorimer_binary  # noqa: E402
from rig.real import SMALL_MODEL, add_data_flag, with_interval  # noqa: E402

SMALL_EDIT_TOKENS = 192


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_lorimer_flag(parser)
    add_data_flag(parser)
    parser.add_argument("--sets", nargs="+", choices=datasets.NAMES, default=datasets.NAMES)
    parser.add_argument("--tools", nargs="+", choices=ENTRANTS, default=ENTRANTS)
    parser.add_argument("--calls", type=int, default=260, help="for each tool's search on each set")
    parser.add_argument("--dev", type=int, default=40, help="tasks that a tool chooses on")
    parser.add_argument("--test", type=int, default=100, help="held-out tasks")
    parser.add_argument(
        "--model", default=f"local/{SMALL_MODEL}", help="such as anthropic/NAME, with its key set"
    )
    parser.add_argument("--base-url", help="of a server that is not the provider's own")
    parser.add_argument(
        "--editor",
        choices=["catalog", "agent"],
        default="catalog",
        help="Lorimer's. `agent` suits a hosted model, and its calls and tokens come on top of the table's",
    )
    return parser.parse_args()


def compare(arguments: argparse.Namespace, data: datasets.Dataset, lorimer: Path, folder: Path) -> None:
    model = f"model = {json.dumps(arguments.model)}\n"
    if arguments.base_url:
        model += f"base_url = {json.dumps(arguments.base_url)}\n"
    editor = f'kind = "{arguments.editor}"\n' + (
        f"[models.editor]\n{model}" if arguments.editor == "agent" else ""
    )

    def capped(tokens: int) -> str:
        return model + (f"max_tokens = {tokens}\n" if arguments.model.startswith("local/") else "")

    with (
        backend(lorimer, folder / TASK, capped(data.reply_tokens)) as answers,
        backend(lorimer, folder / EDIT, capped(SMALL_EDIT_TOKENS)) as edits,
        metering({TASK: answers, EDIT: edits}, {row["input"] for row in data.test}) as meter,
    ):
        for title, take_turn in (ENTRANTS[tool] for tool in arguments.tools):
            used = meter.usage = Usage()
            passed = take_turn(Turn(data, meter, arguments.calls, lorimer, folder, editor))
            if passed is None:
                continue
            interval = binomtest(passed, len(data.test)).proportion_ci()
            score = with_interval({"score": passed / len(data.test), "interval": interval})
            cost = f"{used.calls} | {used.tokens:,} | {used.seconds:.0f}" if used.calls else " | | "
            print(f"| {data.name} | {title} | {score} | {cost} |", flush=True)


def main() -> None:
    arguments = parse()
    loaded = [datasets.load(name, arguments.data, arguments.dev, arguments.test) for name in arguments.sets]
    with tempfile.TemporaryDirectory() as scratch:
        lorimer = lorimer_binary(arguments.lorimer, Path(scratch))
        print("| Set | Tool | Held-out score | Calls | Tokens | Seconds |\n|---|---|---|---|---|---|")
        for data in loaded:
            compare(arguments, data, lorimer, Path(scratch, data.name))


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"error: {error}")
