"""Finds the `lorimer` command, runs it, and reads its JSON."""

from __future__ import annotations

import atexit
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import IO, Any

from lorimer.errors import AgentError, BudgetError, InputError, LorimerError, RegressionError, StoppedError
from lorimer.results import Result

_ERRORS = {2: InputError, 3: StoppedError, 4: RegressionError, 5: AgentError}
# How often progress is printed where a line cannot be drawn again, as in a log.
_LOG_SECONDS = 30
_KEPT_CHARS = 20_000


def find_command() -> str:
    """The path of the `lorimer` command that was installed with this package, or else of
    `$LORIMER_COMMAND`."""
    if named := os.environ.get("LORIMER_COMMAND"):
        if found := shutil.which(named):
            return os.path.abspath(found)
        raise LorimerError(f"LORIMER_COMMAND is {named}, which is not a program", "Correct it, or unset it.")
    packages = Path(__file__).parent.parent
    folders = [
        # Where the package lies is the surest sign: under a prefix's lib/pythonX.Y/site-packages, or a
        # `--target`.
        *(
            [packages.parents[2] / "bin"]
            if packages.name.endswith("-packages") and len(packages.parents) > 2
            else []
        ),
        packages / "bin",
        sysconfig.get_path("scripts"),
        sysconfig.get_path(
            "scripts", "osx_framework_user" if getattr(sys, "_framework", "") else "posix_user"
        ),
    ]
    if found := shutil.which("lorimer", path=os.pathsep.join(map(str, folders))) or shutil.which("lorimer"):
        return os.path.abspath(found)
    raise LorimerError(
        "the `lorimer` command is not installed beside this package",
        "Install Lorimer's wheel in this environment, or set LORIMER_COMMAND to the command's path.",
    )


@cache
def _python_folder() -> str:
    """A folder whose `python3` is this Python, since that is what a project's commands name."""
    beside = Path(sys.executable).with_name("python3")
    if beside.exists() and beside.samefile(sys.executable):
        return str(beside.parent)
    shim = Path(tempfile.mkdtemp(prefix="lorimer-python-"), "python3")
    atexit.register(shutil.rmtree, shim.parent, ignore_errors=True)
    shim.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
    shim.chmod(0o755)
    return str(shim.parent)


def words(flags: Mapping[str, Any]) -> list[str]:
    """Keywords as flags: `test_limit=5` is `--test-limit=5`, `from_` is `--from`, and a list repeats its
    flag."""
    found = []
    for name, given in flags.items():
        flag = "--" + name.rstrip("_").replace("_", "-")
        for value in given if isinstance(given, (list, tuple)) else [given]:
            if value is not None and value is not False:
                found.append(flag if value is True else f"{flag}={_as_word(value)}")
    return found


def _as_word(value: Any) -> str:
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def start(
    project: Path,
    command: Sequence[str],
    stdout: IO[bytes],
    stdin: IO[bytes] | None = None,
    env: Mapping[str, str] | None = None,
) -> subprocess.Popen[str]:
    """It has a session of its own, so that an interrupt reaches it once, from us. It stops if we end."""
    path = os.pathsep.join([_python_folder(), os.environ.get("PATH", os.defpath)])
    return subprocess.Popen(
        [find_command(), "--json", f"--parent={os.getpid()}", f"--config={project}", *command],
        stdin=stdin or subprocess.DEVNULL,
        stdout=stdout,
        stderr=subprocess.PIPE,
        env={**os.environ, "PATH": path, **(env or {})},
        start_new_session=True,
        encoding="utf-8",
        errors="replace",
    )


class Progress:
    """Passes on what the command says.

    A terminal and a notebook get one line of progress, drawn again and again.
    """

    def __init__(self, quiet: bool) -> None:
        self.quiet = quiet
        self.is_live = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self.said = ""
        self._drawn = 0
        self._logged = time.monotonic()

    def show(self, line: str) -> None:
        status = line.removeprefix("progress: ")
        if status == line:
            self.said = (self.said + line)[-_KEPT_CHARS:]
            self.clear()
            self._write(line)
        elif self.is_live:
            status = status.rstrip()[: shutil.get_terminal_size((120, 24)).columns - 1]
            self._write(f"\r{status:{self._drawn}}")
            self._drawn = len(status)
        elif time.monotonic() - self._logged >= _LOG_SECONDS:
            self._logged = time.monotonic()
            self._write(status)

    def clear(self) -> None:
        if self._drawn:
            self._write(f"\r{'':{self._drawn}}\r")
            self._drawn = 0

    def _write(self, text: str) -> None:
        if not self.quiet and sys.stderr is not None:
            sys.stderr.write(text)
            sys.stderr.flush()


def run(project: Path, command: Sequence[str], *, quiet: bool, task: str | None = None) -> dict[str, Any]:
    """The command's JSON.

    After Ctrl-C it waits for the command to stop cleanly, and a second ends that at once.
    """
    progress = Progress(quiet)
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stdin:
        stdin.write((task or "").encode())
        stdin.seek(0)
        process = start(project, command, stdout, stdin)
        try:
            follow(process, progress)
        except BaseException:
            stop(process, progress)
            raise
        finally:
            progress.clear()
        return outcome(process.returncode, stdout, progress.said)


def follow(process: subprocess.Popen[str], progress: Progress) -> None:
    """Returns once the command has ended."""
    if process.stderr and not process.stderr.closed:
        for line in process.stderr:
            progress.show(line)
        process.stderr.close()
    process.wait()


def stop(process: subprocess.Popen[str], progress: Progress) -> None:
    try:
        process.send_signal(signal.SIGINT)
        follow(process, progress)
    finally:
        process.kill()
        process.wait()


def outcome(status: int, stdout: IO[bytes], said: str) -> dict[str, Any]:
    """The JSON of a command that has ended, or else its error."""
    stdout.seek(0)
    try:
        report = dict(json.load(stdout))
    except (TypeError, ValueError):
        problem = f"the `lorimer` command ended with status {status}, and gave no report"
        raise LorimerError(problem, said[-2000:].strip()) from None
    if status == 0:
        return report
    problem, remedy = _explain(status, report, said)
    if re.search(r"(?<!\S)--[a-z]", re.sub("`.*?`", "", remedy)):
        remedy += " In Python a flag is a keyword, such as `new=True`."
    is_budget = status == 3 and problem.startswith("the budget of")
    error = (BudgetError if is_budget else _ERRORS.get(status, LorimerError))(problem, remedy)
    error.result = Result(report)
    if isinstance(error, InputError):
        error.file, error.line = report.get("file"), report.get("line")
    raise error


def _explain(status: int, report: dict[str, Any], said: str) -> tuple[str, str]:
    if "error" in report and (remedy := report.get("remedy")):
        return report["error"].removesuffix(remedy).strip(), remedy
    if text := report.get("error", ""):
        if status == 2 and text.startswith("error: "):
            problem = text.removeprefix("error: ").partition("\nUsage:")[0].partition("\nFor more")[0]
            return problem.strip(), "The keywords are the command's flags, which its `--help` lists."
        return split(text)
    if status == 2:
        failed = [it for it in report.get("checks", []) if it["status"] == "failed"]
        return "\n".join(f"{it['name']}: {it['message']}" for it in failed), "Fix that, and check again."
    if status == 4:
        return (
            "the harness is worse than the one that it was compared with",
            "`result.comparison` has the figures.",
        )
    if status == 5:
        return report.get("cause") or "the agent gave no answer", "Fix the agent, and repeat the call."
    return split(said.rpartition("Stopped: ")[2] if "Stopped: " in said else str(report.get("stopped")))


def split(message: str) -> tuple[str, str]:
    """A message's problem, and the remedy on its last line."""
    problem, _, remedy = message.strip().rpartition("\n")
    return (problem, remedy) if problem else (remedy, "")
