"""The user's script, loaded ahead of its requests, and its standard streams."""

from __future__ import annotations

import ast
import collections
import contextlib
import os
import sys
import tempfile
import traceback
import types
from typing import IO, Any

ADAPTER = "lorimer_adapter.py"


class Program:
    """The script, with as much of it loaded as does not depend on a request."""

    def __init__(self, script: str) -> None:
        self.script = os.path.abspath(script)
        self.fields: list[str] = []
        self.printed = (b"", b"")

    def load(self) -> None:
        with open(self.script, "rb") as file:
            self.tree = ast.parse(file.read(), self.script)
        self.code = compile(self.tree, self.script, "exec", dont_inherit=True)
        open_streams(b"\n", b"", b"")
        try:
            self.load_imports()
        finally:
            if os.lseek(0, 0, os.SEEK_CUR) > 0:
                raise RuntimeError("it reads its task while it is imported")
        self.printed = printed()

    def load_imports(self) -> None:
        scope: dict[str, Any] = {"__name__": "lorimer_preload", "__file__": self.script}
        has_preload = any(isinstance(it, ast.FunctionDef) and it.name == "preload" for it in self.tree.body)
        if has_preload and os.path.basename(self.script) == ADAPTER:
            exec(self.code, scope)
            scope["preload"]()
            self.fields = scope.get("FIELDS", [])
            return
        # Past its first other statement, what an import does may depend on that statement.
        for statement in self.tree.body[ast.get_docstring(self.tree) is not None :]:
            if not isinstance(statement, (ast.Import, ast.ImportFrom)):
                break
            exec(compile(ast.Module([statement], []), self.script, "exec", dont_inherit=True), scope)

    def run(self) -> int:
        """Runs it as Python would, and returns its exit status."""
        module = types.ModuleType("__main__")
        module.__file__ = self.script
        sys.modules["__main__"] = module
        try:
            exec(self.code, vars(module))
        except SystemExit as ending:
            if ending.code is None or isinstance(ending.code, int):
                return (ending.code or 0) & 0xFF
            print(ending.code, file=sys.stderr)
            return 1
        except BaseException:
            traceback.print_exc()
            return 1
        return 0

    def state(self) -> str:
        """The plain data that its own modules hold."""
        home = os.path.dirname(self.script) + os.sep
        own = {name: it for name, it in sys.modules.items() if file_of(it).startswith(home)}
        own.pop("__main__", None)
        seen: set[int] = set()

        def plain(value: Any) -> Any:
            if isinstance(value, (str, bytes, int, float)):
                return value
            if id(value) in seen:
                return None
            seen.add(id(value))
            if isinstance(value, dict):
                return [(plain(key), plain(it)) for key, it in value.items() if not str(key).startswith("__")]
            if isinstance(value, (list, tuple, set, collections.deque)):
                return [plain(it) for it in value]
            owner = value if isinstance(value, (type, types.FunctionType)) else type(value)
            if owner.__module__ not in own:
                return None
            members = getattr(value, "__dict__", {})
            return [plain(it) for it in (*members.values(), getattr(value, "__defaults__", None))]

        return repr([plain(vars(module)) for module in own.values()])


def file_of(module: Any) -> str:
    return str(vars(module).get("__file__") if type(module) is types.ModuleType else None)


def nameless_file() -> IO[bytes]:
    if sys.platform == "linux":
        return open(os.memfd_create("lorimer"), "r+b")
    return tempfile.TemporaryFile()


def read_all(fd: int) -> bytes:
    return os.pread(fd, os.fstat(fd).st_size, 0)


def open_streams(*contents: bytes) -> None:
    """Makes the standard streams new files that hold these bytes."""
    for fd, content in enumerate(contents):
        with nameless_file() as file:
            file.write(content)
            file.flush()
            os.dup2(file.fileno(), fd)
    os.lseek(0, 0, os.SEEK_SET)


def flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(Exception):
            stream.flush()  # type: ignore[union-attr]


def printed() -> tuple[bytes, bytes]:
    flush()
    return read_all(1), read_all(2)
