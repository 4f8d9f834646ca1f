"""What the commands report."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

if TYPE_CHECKING:
    from lorimer.project import Project


class Rollout(TypedDict):
    """One harness on one task. It is a plain dictionary, so a list of them makes a data frame."""

    run: str
    #: Its number, as text. Empty in a run that has no candidates.
    candidate: str
    harness: str
    task: str
    split: Literal["search", "test"] | None
    trial: int | None
    #: `None` after an outage.
    score: float | None
    exit: str
    usd: float
    context_chars: int
    input: str
    target: str
    output: str
    feedback: str
    #: Why it fell short, or `None` for a pass.
    cause: str | None
    rollout: int | None


class Result(Mapping[str, Any]):
    """A command's JSON.

    `result.spend.usd` and `result["spend"]["usd"]` are the same, and `dict(result)` is plain.
    """

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self._fields = fields

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._fields:
            raise AttributeError(f"this result has no `{name}`. Its fields are: {', '.join(self._fields)}")
        return _wrapped(self._fields[name])

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._fields]

    def __repr__(self) -> str:
        return f"Result({self._fields!r})"


def _wrapped(value: Any) -> Any:
    if isinstance(value, list):
        return [_wrapped(item) for item in value]
    return Result(value) if isinstance(value, dict) else value


class RunResult(Result):
    """The report of a command that spends."""

    #: The run's name, such as `optimize-1`.
    run: str
    finished: bool
    warnings: list[str]
    spend: Result

    def __init__(self, fields: Mapping[str, Any], project: Project) -> None:
        super().__init__(fields)
        self._project = project

    def rollouts(self, *, with_test: bool = False) -> list[Rollout]:
        """A row for each rollout of this run. Those of the test split come only if you ask."""
        return self._project.rollouts(self.run, with_test=with_test)

    def __repr__(self) -> str:
        names = ("run", "verdict", "gain", "score", "interval", "output")
        shown = ", ".join(f"{name}={self[name]!r}" for name in names if name in self)
        return f"{type(self).__name__}({shown})"


class SearchResult(RunResult):
    """The report of a command that looks for a better harness."""

    verdict: Literal["better", "worse", "inconclusive", "unchanged"] | None
    #: The paired difference on the test split, as a fraction.
    gain: float | None
    #: The two ends of its 95% interval.
    interval: list[float] | None
    diff: str
    baseline: Result
    best: Result

    def apply(self, **flags: Any) -> Result:
        """Writes the winner into your files. `project.apply(undo=True)` reverses it."""
        return self._project.apply(self.run, **flags)

    def bundle(self, folder: str | os.PathLike[str], **flags: Any) -> Path:
        """Writes the winner as a bundle, for `lorimer.load`."""
        return self._project.bundle(folder, from_=self.run, **flags)
