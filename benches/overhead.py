"""What Lorimer itself costs in CPU and memory, against an instant scripted server. Linux only."""

from __future__ import annotations

import argparse
import json
import re
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from rig import product
from rig.product import ENVIRONMENT, BenchError, Server
from rig.usage import Usage
from rig.worlds import World, task_row

RIG = Path(__file__).parent / "rig"
CALLS = 2000
IN_FLIGHT = 1000
REPEATS = 3
# Brings a task to about 500 characters, the size of a word problem.
PADDING = " Some of the details given here matter, and others do not." * 8


class Mark(NamedTuple):
    """What a search had used by the time that it decided on a candidate."""

    candidate: int
    cpu_ms: float
    read_kb: float
    written_kb: float


def mark(pid: int, candidate: int) -> Mark:
    # User and system time, then the same for its children, in hundredths of a second.
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    io = dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())
    return Mark(candidate, 10 * sum(map(int, ticks)), int(io["rchar"]) / 1000, int(io["wchar"]) / 1000)


def measure(
    command: Sequence[str | Path], folder: Path, extra_env: dict[str, str] | None = None
) -> tuple[Usage, list[Mark]]:
    report, pid, marks, last = folder.with_suffix(".usage"), 0, [], ""
    with subprocess.Popen(
        [sys.executable, "-I", "-S", RIG / "usage.py", report, *command],
        cwd=folder,
        env={**ENVIRONMENT, **(extra_env or {})},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        for line in process.stderr or []:
            if line.startswith("pid "):
                pid = int(line.split()[1])
            elif found := re.match(r"Candidate (\d+) ", line):
                # It may have ended since it wrote the line.
                with suppress(OSError):
                    marks.append(mark(pid, int(found[1])))
            last = (last + line)[-2000:]
    usage = Usage(*json.loads(report.read_text()))
    if usage.status != 0:
        raise BenchError(f"{' '.join(map(str, command))} ended with status {usage.status}:\n{last}")
    return usage, marks


@contextmanager
def eval_project(tasks: int, *server_flags: str) -> Iterator[tuple[Path, Server]]:
    """A project with this many search tasks. On leaving, checks that they made one call each."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "project"
        with product.serving(*server_flags) as server:
            product.write_project(folder, server.url, budget=tasks)
            product.write_rows(folder / "search.jsonl", (task_row(task, PADDING) for task in range(tasks)))
            yield folder, server
        # LiteLLM sends a call twice now and then.
        if not tasks <= server.calls <= 1.005 * tasks:
            raise BenchError(f"{tasks} tasks made {server.calls} calls")


def cpu(lorimer: Path, options: argparse.Namespace) -> None:
    def ours(tasks: int) -> float:
        with eval_project(tasks) as (folder, _):
            return measure([lorimer, "eval", "--json"], folder)[0].cpu_seconds

    def theirs(tasks: int) -> float:
        with eval_project(tasks) as (folder, server):
            # Without the last of these, LiteLLM downloads a price list as it starts.
            env = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "none"}
            env["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
            return measure([sys.executable, "-I", RIG / "gepa_calls.py"], folder, env)[0].cpu_seconds

    print(f"CPU for a one-call rollout, over {CALLS} calls, best of {REPEATS}")
    each = []
    for name, seconds in [("Lorimer", ours), ("GEPA with LiteLLM", theirs)]:
        start, whole = (min(seconds(tasks) for _ in range(REPEATS)) for tasks in (1, CALLS + 1))
        each.append(1000 * (whole - start) / CALLS)
        print(f"  {name}: {each[-1]:.3f} ms, after {1000 * start:.0f} ms to start")
    print(f"  GEPA with LiteLLM takes {each[1] / each[0]:.1f} times as much")


def flight(lorimer: Path, options: argparse.Namespace) -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with eval_project(5 * IN_FLIGHT, "--hold", str(IN_FLIGHT)) as (folder, server):
        usage, _ = measure([lorimer, "eval", "--json", "--jobs", str(IN_FLIGHT)], folder)
    print(f"{server.most_open} rollouts in flight, of {server.calls}: {usage.peak_mb:.0f} MB at the peak")


def describe(what: str, rollouts: int, usage: Usage, folder: Path) -> None:
    archive = sum(path.stat().st_size for path in (folder / ".lorimer").iterdir() if path.is_file())
    print(
        f"{what} of {rollouts} rollouts: {usage.cpu_seconds:.1f} s of CPU in {usage.wall_seconds:.1f} s, "
        f"{usage.peak_mb:.0f} MB at the peak, an archive of {archive / 1e6:.0f} MB"
    )


def time_queries(lorimer: Path, folder: Path, queries: Sequence[str]) -> None:
    for query in queries:
        for flags in ([], ["--json"]):
            runs = [measure([lorimer, query, *flags], folder)[0] for _ in range(5)]
            best = min(run.wall_seconds for run in runs)
            print(f"  {' '.join([query, *flags])}: {1000 * best:.0f} ms, best of {len(runs)}")


def large_eval(lorimer: Path, options: argparse.Namespace) -> None:
    for size in options.sizes:
        with eval_project(size) as (folder, _):
            describe("eval", size, measure([lorimer, "eval", "--json"], folder)[0], folder)
            time_queries(lorimer, folder, ["runs", "show"])


def long_search(lorimer: Path, options: argparse.Namespace) -> None:
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch) / "project"
            with product.world_project(folder, World("null", seed=0), size) as server:
                # Each rule replaces the prompt, so that a late rollout is no more work than an early one.
                (folder / "edit.sh").write_text(product.editor_script(size).replace(">>", ">"))
                usage, marks = measure([lorimer, "search", "--json"], folder)
            describe("search", server.calls, usage, folder)
            print(f"  {max(it.candidate for it in marks)} candidates")
            tenth = len(marks) // 10
            for name, (start, *_, end) in [("first", marks[:tenth]), ("last", marks[-tenth:])]:
                # An iteration has three candidates.
                ms, read, written = (3 * (b - a) / (tenth - 1) for a, b in zip(start[1:], end[1:]))
                cost = f"{ms:.1f} ms of CPU, {read:.0f} kB read, {written:.0f} kB written"
                print(f"  an iteration in the {name} tenth: {cost}")
            time_queries(lorimer, folder, ["runs", "show", "frontier"])


PARTS: dict[str, Callable[[Path, argparse.Namespace], None]] = {
    "cpu": cpu,
    "flight": flight,
    "eval": large_eval,
    "search": long_search,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run overhead", description=__doc__)
    product.add_lorimer_flag(parser)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="[default: all]")
    parser.add_argument(
        "--sizes", type=int, nargs="+", default=[10_000, 100_000], help="rollouts [default: 10000 100000]"
    )
    options = parser.parse_args()
    if min(options.sizes) < 3000:
        parser.error("--sizes under 3000 give a search too few iterations to time")
    with tempfile.TemporaryDirectory() as scratch:
        lorimer = product.lorimer_binary(options.lorimer, Path(scratch))
        print("Scripted model.")
        for part in options.parts:
            PARTS[part](lorimer, options)
            sys.stdout.flush()


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"error: {error}")
