"""Runs a benchmark's seeds in several processes."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def add_jobs_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--jobs", type=int, default=1, help="seeds run at once [default: 1]")


def each_seed(run: Callable[[int], T], seeds: Sequence[int], jobs: int) -> Iterator[T]:
    """The results come in the order of the seeds."""
    if jobs <= 1:
        yield from map(run, seeds)
    else:
        with ProcessPoolExecutor(jobs) as pool:
            yield from pool.map(run, seeds)
