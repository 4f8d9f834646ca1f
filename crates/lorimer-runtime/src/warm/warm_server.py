"""Loads a Python program once, and then runs it in a fresh fork for each request.

It is started with the program's script and arguments, and speaks in JSON lines. Only the forks read requests,
so the process that they are copied from never holds one.

| Request | Reply |
|---|---|
| `{"folders", "output_bytes"}`, first | `{"loaded"}`, with `"forks"` and `"fields"`, or else `"cause"` |
| `{"op": "ready"}` | `{"ready": true}` |
| `{"op": "rehearse", "input"}` | `{"rehearsed": true}` |
| `{"op": "run", "input", "env"}` | `{"status", "stdout", "stderr", "flooded"}` |

It exits whenever it cannot promise the next request a clean start, and Lorimer then starts another.
"""

from __future__ import annotations

import atexit
import contextlib
import gc
import importlib
import json
import os
import sys
import threading
import traceback
from typing import IO, Any

from warm_program import Program, file_of, flush, nameless_file, open_streams, read_all
from warm_random import Generators
from warm_state import Snapshot, Unfit, take_pages, used_pages

# After each change to the process, this many forks report the memory that they used.
SURVEYS = 3


class Server:
    """Answers Lorimer, by way of forks where it can."""

    def __init__(self, script: str) -> None:
        # The protocol moves to descriptors of its own, out of reach of `print` and of child processes.
        self.requests: IO[bytes] = open(os.dup(0), "rb")
        self.replies: IO[bytes] = open(os.dup(1), "wb")
        self.settings = json.loads(self.requests.readline())
        self.folders = [os.environ["HOME"], os.environ["TMPDIR"], *self.settings["folders"]]
        self.program = Program(script)
        self.generators = Generators()
        self.pages: list[tuple[int, int, int]] = []

    def say(self, **reply: Any) -> None:
        self.replies.write(json.dumps(reply).encode() + b"\n")
        self.replies.flush()

    def serve(self) -> None:
        try:
            self.program.load()
        except BaseException as error:
            self.say(loaded=False, cause=traceback.format_exception_only(type(error), error)[-1].strip())
            return
        try:
            self.settle()
        except (Unfit, OSError, ImportError):
            # It is still loaded ahead of its one request.
            self.say(loaded=True, forks=False)
            open_streams(b"", *self.program.printed)
            self.answer(self.next_request())
            return
        self.say(loaded=True, forks=True, fields=self.program.fields)
        while self.fork():
            pass

    def settle(self) -> None:
        ours = {0, 1, 2, self.requests.fileno(), self.replies.fileno()}
        self.generators.find()
        self.snapshot = Snapshot(self.folders, ours)
        self.surveys = SURVEYS

    def fork(self) -> bool:
        """Lets a fork answer one request. Returns whether another may follow."""
        open_streams(b"", *self.program.printed)
        with nameless_file() as file:
            child = os.fork()
            if child == 0:
                self.be_fork(file)
                return True
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            report = json.loads(read_all(file.fileno()) or "null")
        if report is None:
            # The program ended its own process.
            self.reply(status)
        if not report:
            return False
        self.snapshot.restore()
        self.pages, self.surveys = report["pages"] or self.pages, self.surveys - 1
        if report["libraries"]:
            for name in report["libraries"]:
                with contextlib.suppress(Exception):
                    importlib.import_module(name)
            flush()
            self.settle()
        return True

    def be_fork(self, report: IO[bytes]) -> None:
        """Returns only after a rehearsal, when this fork takes its parent's place."""
        self.generators.start()
        modules = set(sys.modules)
        take_pages(self.pages)
        request = self.next_request()
        if request["op"] == "rehearse":
            with report:
                report.write(b"false")
            self.rehearse(request["input"])
            return
        env = {**os.environ, **request["env"]}
        self.answer(request)
        # The parent imports these, so that the next request need not, unless a variable may have set them up.
        late = [name for name in list(sys.modules) if name not in modules and is_library(name)]
        libraries = late if late and env == dict(os.environ) else []
        with report:
            pages = used_pages() if self.surveys > 0 else []
            report.write(json.dumps({"libraries": libraries, "pages": pages}).encode())
        os._exit(0)

    def rehearse(self, task: str) -> None:
        """Runs the program here on a made-up task, so that its libraries fill the caches that a first call
        fills."""
        state, env, path = self.program.state(), dict(os.environ), list(sys.path)
        streams = sys.stdin, sys.stdout, sys.stderr
        give(task)
        self.program.run()
        flush()
        sys.stdin, sys.stdout, sys.stderr = streams
        sys.path[:] = path
        if helper := sys.modules.get("lorimer.task"):
            helper.task_input.cache_clear()
        gc.collect()
        if self.program.state() != state or dict(os.environ) != env:
            raise Unfit
        self.settle()
        self.say(rehearsed=True)

    def next_request(self) -> Any:
        for line in self.requests:
            request = json.loads(line)
            if request["op"] != "ready":
                return request
            self.say(ready=True)
        os._exit(0)

    def answer(self, request: Any) -> None:
        os.environ.update(request["env"])
        pid = os.getpid()
        give(request["input"])
        # The program may close or redirect its streams.
        streams = os.dup(1), os.dup(2)
        status = self.program.run()
        threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()
        flush()
        if os.getpid() != pid:
            os._exit(status)
        self.reply(status, *streams)

    def reply(self, status: int, stdout: int = 1, stderr: int = 2) -> None:
        limit = self.settings["output_bytes"]
        out, err = (os.pread(fd, min(os.fstat(fd).st_size, limit + 1), 0) for fd in (stdout, stderr))
        flooded = max(len(out), len(err)) > limit
        self.say(status=status, stdout=as_text(out), stderr=as_text(err), flooded=flooded)


def give(task: str) -> None:
    with open(0, "wb", closefd=False) as stdin:
        stdin.write(task.encode())
    os.lseek(0, 0, os.SEEK_SET)


def as_text(data: bytes) -> str:
    return data.decode(errors="replace")


def is_library(name: str) -> bool:
    return file_of(sys.modules[name]).startswith((sys.prefix + os.sep, sys.base_prefix + os.sep))


if __name__ == "__main__":
    # As if the script had been started by its name.
    sys.argv.pop(0)
    sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))
    try:
        Server(sys.argv[0]).serve()
    finally:
        # The program's threads and exit handlers must not hold this up.
        os._exit(0)
