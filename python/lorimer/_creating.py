"""`Project.create`: turns functions and rows into the arguments of `lorimer init`."""

from __future__ import annotations

import ast
import hashlib
import inspect
import json
import os
import runpy
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from lorimer import _command, _rows
from lorimer.errors import InputError

# The hash of each file as `create` last wrote it, by which it knows the user's edits from its own work.
_RECORD = "created.json"
_TASKS = "tasks.jsonl"
_PROMPT = "harness/system.md"
_GRADER = "grader/lorimer_grader.py"
_WRITTEN = ("lorimer.toml", _TASKS, "harness", "grader")


class _Source(NamedTuple):
    """Where a function is imported from."""

    #: The folder that holds its top-level module.
    base: Path
    file: Path
    module: str
    name: str

    def word(self, code: Path) -> str:
        is_usual = self.base in (code, code / "src", code / "lib")
        return f"{self.module if is_usual else self.file}:{self.name}"


def create(
    folder: Path,
    tasks: Any,
    agent: Callable[..., Any] | None,
    prompt: str | None,
    grader: Callable[..., Any] | str | None,
    flags: dict[str, Any],
    quiet: bool,
) -> None:
    if agent is not None and prompt is not None:
        raise InputError(
            "both `agent` and `prompt` are given", "Give one. An agent's prompts are in its own code."
        )
    given = {"function": agent, "grader": None if isinstance(grader, str) else grader}
    sources = {
        flag: _locate(it, flag.replace("function", "agent")) for flag, it in given.items() if it is not None
    }
    flags = {"grader": grader, **flags}
    if sources:
        code = _top_folder([source.base for source in sources.values()])
        if code == folder.resolve():
            remedy = 'Give the project a folder of its own, as in Project.create("tuning", ...).'
            raise InputError(f"{folder} is the folder of your code", remedy)
        flags.update({flag: source.word(code) for flag, source in sources.items()}, code=code)
    if isinstance(flags.get("price"), (list, tuple)):
        flags["price"] = ",".join(map(str, flags["price"]))
    is_path = isinstance(tasks, (str, os.PathLike))
    files = {} if is_path else {_TASKS: _rows.as_lines(tasks)}
    if prompt is not None:
        files[_PROMPT] = prompt

    def write() -> None:
        for name, text in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        data = Path(tasks).absolute() if is_path else folder / _TASKS
        report = _command.run(folder, ["init", *_command.words(flags), "--", str(data)], quiet=quiet)
        if agent is not None:
            _check_parameters(agent, report["input"] or [])
        if callable(grader):
            _check_grader(grader, folder)

    _rewrite(folder, write)


def _locate(function: Any, role: str) -> _Source:
    name = getattr(function, "__qualname__", None) or repr(function)
    at_top = "Define it with `def` at the top level of a .py file, and import it from there."

    def refuse(why: str, remedy: str = at_top) -> InputError:
        return InputError(f"the {role} {name} cannot be imported in the sandbox, since {why}", remedy)

    if not callable(function):
        raise InputError(f"the {role} is {function!r}, which is not a function", at_top)
    if inspect.ismethod(function) or inspect.isclass(function) or not hasattr(function, "__qualname__"):
        raise refuse(
            "it is not a plain function", "Write a function at the top level of a .py file that calls it."
        )
    if "<" in name:
        remedy = f"{at_top} A decorator on it must use `functools.wraps`."
        raise refuse("it is a lambda, or is defined inside another function", remedy)
    module = sys.modules.get(function.__module__)
    file = Path(getattr(module, "__file__", None) or "").absolute()
    if module is None or file.suffix != ".py" or not file.is_file():
        remedy = f"{at_top} In a notebook, a cell that begins `%%writefile {role}.py` makes one."
        raise refuse("it is in no file, as in a notebook or at a prompt", remedy)
    if getattr(module, name, None) is not function:
        raise refuse(f"{file.name} has no such function under that name")
    if any(part.endswith("-packages") for part in file.parts):
        raise refuse("it is part of an installed package", "Write a function in your own code that calls it.")
    if _is_called_on_import(module, file):
        remedy = f'Put the call under `if __name__ == "__main__":`, or move {name} to a file of its own.'
        raise refuse(f"importing {file.name} would call `Project.create` again", remedy)
    dotted = module.__spec__.name if module.__spec__ else file.stem
    depth = dotted.count(".") + (file.name == "__init__.py")
    return _Source(file.parents[depth].resolve(), file.parent.resolve() / file.name, dotted, name)


def _is_called_on_import(module: Any, file: Path) -> bool:
    """Whether we were called from the module's own top level, outside any test of `__name__`."""
    frame = inspect.currentframe()
    while frame and not (frame.f_globals is vars(module) and frame.f_code.co_name == "<module>"):
        frame = frame.f_back
    if frame is None:
        return False
    guards = [it for it in ast.parse(file.read_bytes()).body if isinstance(it, ast.If)]
    guards = [it for it in guards if "__name__" in ast.dump(it.test)]
    return not any(it.lineno <= frame.f_lineno <= (it.end_lineno or 0) for it in guards)


def _top_folder(bases: list[Path]) -> Path:
    """The folder from which the code's own relative paths start."""
    here = Path.cwd().resolve()
    if all(base.is_relative_to(here) for base in bases) and here != here.parent:
        return here
    shared = Path(os.path.commonpath(bases))
    return shared.parent if shared.name in ("src", "lib") else shared


def _check_parameters(agent: Callable[..., Any], columns: list[str]) -> None:
    parameters = inspect.signature(agent).parameters.values()
    named = [it for it in parameters if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD)]
    needed = [it.name for it in named if it.default is it.empty and it.name not in ("history", "attachments")]
    if not parameters:
        raise InputError(
            f"the agent {agent.__name__} takes no task", "Give it a parameter for the task's text."
        )
    if len(needed) > 1 and not set(needed) <= set(columns):
        raise InputError(
            f"the agent takes {', '.join(needed)}, and not all of those are columns of the tasks",
            "Name each parameter as its column is named, or give it a default.",
        )


def _check_grader(grader: Callable[..., Any], folder: Path) -> None:
    """Asks the adapter that `init` wrote, before any rollout is paid for."""
    adapter = runpy.run_path(str(folder / _GRADER))
    try:
        adapter["sources"](grader, adapter["COLUMNS"])
    except TypeError as error:
        raise InputError(*_command.split(str(error))) from None


def _entries(path: Path) -> Iterator[Path]:
    """The files and links at or below `path`. No link is followed."""
    if path.is_symlink() or path.is_file():
        yield path
    elif path.is_dir():
        for inner in sorted(path.iterdir()):
            yield from _entries(inner)


def _hashes(folder: Path) -> dict[str, str]:
    def content(path: Path) -> bytes:
        return os.fsencode(os.readlink(path)) if path.is_symlink() else path.read_bytes()

    paths = [path for name in _WRITTEN for path in _entries(folder / name)]
    return {str(path.relative_to(folder)): hashlib.sha256(content(path)).hexdigest() for path in paths}


def _rewrite(folder: Path, write: Callable[[], None]) -> None:
    """Has `write` make the project's files afresh, and keeps those that were edited since.

    It does all or nothing.
    """
    record, is_new = folder / _RECORD, not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        found = _hashes(folder)
        recorded: dict[str, str] = json.loads(record.read_bytes()) if record.exists() else {}
        aside = Path(tempfile.mkdtemp(prefix=".earlier-", dir=folder))
    except (OSError, ValueError) as error:
        raise InputError(f"{folder} cannot hold the project: {error}", "Name another folder.") from None
    if found and not recorded:
        aside.rmdir()
        remedy = f"Open it with Project({folder.name!r}), or name another folder."
        raise InputError(f"{folder} already holds {next(iter(found))}, which `create` did not write", remedy)
    moved = [name for name in _WRITTEN if os.path.lexists(folder / name)]
    for name in moved:
        (folder / name).rename(aside / name)
    try:
        write()
        written = _hashes(folder)
        edited = [name for name in found if found[name] not in (recorded.get(name), written.get(name))]
        if clashes := [name for name in edited if written.get(name) != recorded.get(name)]:
            raise InputError(
                f"{folder / clashes[0]} has been edited, and these arguments would change it too",
                f"Make the change in that file, and open the project with Project({folder.name!r}).",
            )
        for name in edited:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).unlink(missing_ok=True)
            shutil.copy2(aside / name, folder / name, follow_symlinks=False)
        record.write_text(json.dumps(written, indent=2) + "\n")
    except BaseException:
        for name in filter(lambda name: os.path.lexists(folder / name), _WRITTEN):
            (folder / name).rename(aside / f"failed-{name}")
        for name in moved:
            (aside / name).rename(folder / name)
        shutil.rmtree(folder if is_new else aside)
        raise
    shutil.rmtree(aside)
