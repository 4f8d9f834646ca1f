"""Measures what workers gain and cost, with a real Temporal server and a scripted model. Linux only."""

from __future__ import annotations

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rig.product import ENVIRONMENT, ROOT, BenchError, add_lorimer_flag, lorimer_binary, write_rows
from rig.scripted import Messages, scripted

TEMPORAL = ROOT / ".tools" / "servers" / "bin" / "temporal"
LEAST_SPEEDUP = 3.5
SLOW_SECONDS, SLOW_TASKS, SLOW_JOBS = 2.0, 192, 4
LONE_TASKS, MANY_TASKS = 100, 2000
CONFIG = """\
[tasks]
search = "search.jsonl"

[models.main]
model = "openai/scripted"
base_url = "{url}"
api_key_env = "BENCH_KEY"
price = {{ input = 1.0, output = 2.0 }}
max_tokens = 16
"""
CAP = "[budget]\nusd = 100\n"


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def running(command: list[Any], folder: Path, ready: str) -> Iterator[int]:
    """Yields its process id, once it has printed `ready`."""
    folder.mkdir()
    log, environment = folder / "log", {**ENVIRONMENT, "HOME": str(folder)}
    with (
        log.open("w") as file,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=file, stderr=file) as process,
    ):
        try:
            while ready not in log.read_text():
                if process.poll() is not None:
                    raise BenchError(f"{command[0]} did not start: {log.read_text()}")
                time.sleep(0.05)
            yield process.pid
        finally:
            process.kill()


@dataclass
class Cost:
    """In seconds. All but the first are of CPU."""

    wall: float
    driver: float
    workers: float
    server: float


def evaluate(lorimer: Path, tasks: int, workers: int, jobs: int, delay: float = 0, cap: str = "") -> Cost:
    """One `eval` on a fresh cluster, whose workers each take `jobs` at once. With none it runs locally."""

    def reply(messages: Messages, size: int) -> dict[str, Any]:
        time.sleep(delay)
        return {"content": "yes"}

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings = CONFIG.format(url=stack.enter_context(scripted(reply))) + cap
        servers, crew = [], []
        if workers:
            with socket.create_server(("127.0.0.1", 0)) as probe:
                port = str(probe.getsockname()[1])
            start = [TEMPORAL, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port]
            servers.append(stack.enter_context(running(start, folder / "temporal", "Server:")))
            address, store = f"127.0.0.1:{port}", f"file://{folder}/store"
            settings += f'[cluster]\ntemporal = "{address}"\nstore = "{store}"\n'
            work = [
                lorimer,
                *f"worker --no-containers --jobs {jobs} --temporal {address} --store".split(),
                store,
            ]
            for number in range(workers):
                crew.append(stack.enter_context(running(work, folder / str(number), "Waiting for work")))
        project = folder / "project"
        (project / "harness").mkdir(parents=True)
        (project / "harness" / "system.md").write_text("Say yes.\n")
        (project / "lorimer.toml").write_text(settings)
        write_rows(project / "search.jsonl", ({"input": f"Task {n}.", "target": "yes"} for n in range(tasks)))

        def clocks() -> list[float]:
            ended = os.times().children_user + os.times().children_system
            return [time.monotonic(), ended, sum(map(cpu_seconds, crew)), sum(map(cpu_seconds, servers))]

        # One at a time shows a rollout's latency. Otherwise a cluster's size is left for Lorimer to find.
        flags = ["--jobs", "1"] if jobs == 1 else []
        before = clocks()
        ran = subprocess.run(
            [lorimer, "eval", "--json", *flags], cwd=project, env=ENVIRONMENT, capture_output=True
        )
        cost = Cost(*(after - start for after, start in zip(clocks(), before, strict=True)))
        if ran.returncode or json.loads(ran.stdout)["passed"] != tasks:
            raise BenchError(f"Not every task passed: {ran.stderr.decode()}")
        return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_lorimer_flag(parser)
    given = parser.parse_args().lorimer
    subprocess.run([ROOT / "scripts" / "install-servers"], check=True)
    with tempfile.TemporaryDirectory() as scratch:
        lorimer = lorimer_binary(given, Path(scratch), features="temporal")
        one, four = (evaluate(lorimer, SLOW_TASKS, count, SLOW_JOBS, SLOW_SECONDS).wall for count in (1, 4))
        print(f"One worker took {one:.1f} s, and four {four:.1f} s: {one / four:.2f} times the throughput.\n")
        print("| | Latency, ms | Driver's CPU | Workers' | Temporal's | Rollouts a second | Driver's limit |")
        print("|---|---|---|---|---|---|---|")
        for name, workers, cap in (
            ("No cluster", 0, ""),
            ("Cluster", 2, ""),
            ("Cluster, with a cap", 2, CAP),
        ):
            first, lone = (evaluate(lorimer, count, workers, 1, cap=cap) for count in (1, 1 + LONE_TASKS))
            many = evaluate(lorimer, MANY_TASKS, workers, 32, cap=cap)
            latency = 1000 * (lone.wall - first.wall) / LONE_TASKS
            each = " | ".join(
                f"{1000 * it / MANY_TASKS:.1f}" for it in (many.driver, many.workers, many.server)
            )
            rates = f"{MANY_TASKS / many.wall:.0f} | {MANY_TASKS / many.driver:.0f}"
            print(f"| {name} | {latency:.0f} | {each} | {rates} |", flush=True)
    if one / four < LEAST_SPEEDUP:
        raise BenchError(f"The target is {LEAST_SPEEDUP} times the throughput.")


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"error: {error}")
