"""A bundle as a function, answered by a `lorimer serve` of its own."""

from __future__ import annotations

import asyncio
import http.client
import json
import os
import secrets
import signal
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from lorimer import _command, _rows
from lorimer.errors import AgentError, BudgetError, InputError, LorimerError, StoppedError
from lorimer.project import Project, StrPath

_ERRORS = {
    400: InputError,
    402: BudgetError,
    413: InputError,
    429: StoppedError,
    502: AgentError,
    503: StoppedError,
}
_SERVING = "Serving at "


def load(bundle: StrPath, **flags: Any) -> Agent:
    """The harness of a bundle or a project, ready to answer.

    Keywords are flags of `lorimer serve`, such as `jobs`.
    """
    return Agent(bundle, **flags)


class Agent:
    """Answers as the harness did when it was tested: in the sandbox, and with the same requests.

    Threads, and processes that are forked later, may all call it. It stops with `close`, a `with` block or
    the program.
    """

    def __init__(self, bundle: StrPath, **flags: Any) -> None:
        self._token = secrets.token_urlsafe()
        command = ["serve", *_command.words({"port": 0, **flags})]
        progress = _command.Progress(quiet=False)
        with tempfile.TemporaryFile() as stdout:
            process = _command.start(
                Project(bundle)._settings, command, stdout, env={"LORIMER_TOKEN": self._token}
            )
            try:
                self._address = _await_address(process, progress)
            except BaseException:
                _command.stop(process, progress)
                raise
            if not self._address:
                _command.follow(process, progress)
                _command.outcome(process.returncode, stdout, progress.said)
                raise LorimerError("`lorimer serve` ended as it started", progress.said)
        threading.Thread(target=_command.follow, args=(process, progress), daemon=True).start()
        self._finalizer = weakref.finalize(self, _stop, process, progress, os.getpid())

    def __call__(
        self, task: str | Sequence[Mapping[str, Any]] | Mapping[str, Any] | None = None, /, **fields: Any
    ) -> str:
        """The answer to a text, to a list of turns, or to a row's fields, given as keywords or as a
        dictionary."""
        if (task is None) == (not fields):
            raise InputError(
                "a call takes either one task or its fields", 'Write agent("text") or agent(name=value).'
            )
        body: dict[str, Any]
        if task is None or hasattr(task, "items"):
            body = {"fields": fields if task is None else task}
        else:
            body = {"messages": [{"role": "user", "content": task}] if isinstance(task, str) else task}
        try:
            text = json.dumps(_rows.plain(body))
        except TypeError as error:
            raise InputError(f"the task cannot be sent: {error}", "Give what JSON can hold.") from None
        status, reply = self._post(text)
        if status != 200:
            raise _ERRORS.get(status, LorimerError)(*_explain(status, reply["error"]["message"]))
        choice = reply["choices"][0]
        if choice["finish_reason"] != "stop" and not choice["message"]["content"]:
            remedy = "Raise `seconds` or `steps` under [limits] in harness.toml, or the model's `max_tokens`."
            raise AgentError("the agent reached a limit before it answered", remedy)
        return str(choice["message"]["content"])

    async def acall(
        self, task: str | Sequence[Mapping[str, Any]] | Mapping[str, Any] | None = None, /, **fields: Any
    ) -> str:
        """The same, for `await`."""
        return await asyncio.to_thread(self, task, **fields)

    def _post(self, body: str) -> tuple[int, Any]:
        stopped = "the agent's server has stopped", "Call `lorimer.load` again."
        if not self._finalizer.alive:
            raise StoppedError(*stopped)
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        connection = http.client.HTTPConnection(self._address)
        try:
            connection.request("POST", "/v1/chat/completions", body.encode(), headers)
            response = connection.getresponse()
            return response.status, json.load(response)
        except (OSError, http.client.HTTPException) as error:
            raise StoppedError(*stopped) from error
        finally:
            connection.close()

    def close(self) -> None:
        """Stops the server, once the calls in flight have finished."""
        self._finalizer()

    def __enter__(self) -> Agent:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _await_address(process: subprocess.Popen[str], progress: _command.Progress) -> str:
    for line in process.stderr or []:
        if line.startswith(_SERVING):
            progress.clear()
            return urlsplit(line.removeprefix(_SERVING).split()[0]).netloc
        progress.show(line)
    return ""


def _explain(status: int, message: str) -> tuple[str, str]:
    return (message, "Fix the agent, or the task.") if status == 502 else _command.split(message)


def _stop(process: subprocess.Popen[str], progress: _command.Progress, owner: int) -> None:
    # A forked worker that exits must leave the server to the others.
    if os.getpid() == owner:
        progress.quiet = True
        process.send_signal(signal.SIGTERM)
        process.wait()
