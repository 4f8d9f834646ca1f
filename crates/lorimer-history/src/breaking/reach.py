"""Notes which test files call each function. A line put at the top of the function calls `mark`."""

import sys
from os import O_APPEND, O_CREAT, O_WRONLY, close, environ, open, path, write
from types import FrameType

LOG = path.join(path.dirname(__file__), "reached")
seen: "set[tuple[int, str]]" = set()


def caller(frame: "FrameType | None") -> str:
    while frame:
        name = frame.f_code.co_filename
        if name.startswith("/workspace/") and "test" in name.rpartition("/")[2]:
            return f"{name}::{frame.f_code.co_name}"
        frame = frame.f_back
    return ""


def mark(function: int) -> None:
    test = environ.get("PYTEST_CURRENT_TEST") or caller(sys._getframe(2))
    if (function, test) not in seen:
        seen.add((function, test))
        log = open(LOG, O_WRONLY | O_APPEND | O_CREAT)
        write(log, f"{function} {test.partition('::')[0]}\n".encode())
        close(log)
