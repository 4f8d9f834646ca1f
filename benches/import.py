"""The time and memory of `import`, as transcripts grow. The target is 1 GB in 60 s and 300 MB.

The transcripts are generated, in the programs' shapes. Their text is cut from this repository's source, and
a key is planted in each. The project has 200 test tasks, so each is screened as well as redacted and stored.
"""

from __future__ import annotations

import argparse
import json
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rig import usage
from rig.product import ENVIRONMENT, ROOT, BenchError, add_lorimer_flag, lorimer_binary, write_rows

# No model is called, so none need answer here.
CONFIG = """\
[tasks]
search = "search.jsonl"
test = "test.jsonl"

[models.main]
model = "openai/unused"
base_url = "http://127.0.0.1:9/v1"
"""
KEY = "sk-ant-" + "k3y" * 12
STARTED = "2026-03-01T10:00:00.000Z"
SOURCE = "".join(path.read_text() for path in sorted(ROOT.glob("crates/*/src/*.rs")))
Row = dict[str, Any]


def text(draw: random.Random, mean: int) -> str:
    start = draw.randrange(len(SOURCE))
    return SOURCE[start : start + 1 + int(draw.expovariate(1 / mean))]


def turns(draw: random.Random, count: int) -> Iterator[tuple[str, str, str, str]]:
    """Each has a call's id, what the agent said, its command, and what that printed."""
    for turn in range(count):
        output = text(draw, 3000) if turn else f"KEY={KEY}"
        yield f"call_{draw.getrandbits(64):x}", text(draw, 200), f"cat src/{turn}.rs", output


def claude(draw: random.Random, name: str, count: int = 60) -> Iterator[Row]:
    def row(kind: str, message: Row, **more: Any) -> Row:
        about = {"cwd": "/work", "sessionId": name, "version": "2", "gitBranch": "main", "timestamp": STARTED}
        uuid = f"{draw.getrandbits(128):x}"
        return {
            "parentUuid": None,
            "message": {"role": kind, **message},
            "type": kind,
            "uuid": uuid,
            **about,
            **more,
        }

    yield row("user", {"content": f"Fix fault {name}."})
    for call, said, command, output in turns(draw, count):
        reply = {"id": call, "model": "m", "usage": {"input_tokens": 9000, "output_tokens": 90}}
        use = {"type": "tool_use", "id": call, "name": "Bash", "input": {"command": command}}
        result = {"type": "tool_result", "tool_use_id": call, "content": output}
        yield row("assistant", {**reply, "content": [{"type": "text", "text": said}]})
        yield row("assistant", {**reply, "content": [use]})
        yield row("user", {"content": [result]}, toolUseResult={"stdout": output})


def codex(draw: random.Random, name: str) -> Iterator[Row]:
    def row(kind: str, **payload: Any) -> Row:
        return {"timestamp": STARTED, "type": kind, "payload": payload}

    yield row("session_meta", id=name, cwd="/work", timestamp=STARTED)
    yield row("response_item", type="message", role="user", content=f"Fix fault {name}.")
    for call, said, command, output in turns(draw, 60):
        arguments = json.dumps({"cmd": command})
        ran = {"type": "CommandExecution", "id": call, "aggregated_output": output, "exit_code": 0}
        yield row("response_item", type="message", role="assistant", content=said)
        yield row(
            "response_item", type="function_call", name="exec_command", call_id=call, arguments=arguments
        )
        yield row("token_usage_record", usage={"input_tokens": 9000, "output_tokens": 90})
        yield row("event_msg", type="item_completed", item=ran)
        yield row("response_item", type="function_call_output", call_id=call, output=output)


def chat(draw: random.Random, name: str, count: int = 8) -> Iterator[Row]:
    messages = [{"role": "user", "content": f"Question {name}, with {KEY}: {text(draw, 500)}"}]
    for turn in range(count):
        reply = {"role": "assistant", "content": f"Well. {text(draw, 1000)}"}
        response = {"id": f"{name}-{turn}", "choices": [{"message": reply}], "usage": {"prompt_tokens": 900}}
        yield {"timestamp": STARTED, "request": {"model": "m", "messages": messages}, "response": response}
        messages = [*messages, reply, {"role": "user", "content": f"And? {text(draw, 200)}"}]


def spans(draw: random.Random, name: str) -> Iterator[Row]:
    def attribute(side: str, messages: list[Row]) -> Row:
        parts = [
            {"role": it["role"], "parts": [{"type": "text", "content": it["content"]}]} for it in messages
        ]
        return {"key": f"gen_ai.{side}.messages", "value": {"stringValue": json.dumps(parts)}}

    for row in chat(draw, name):
        reply = row["response"]["choices"][0]["message"]
        attributes = [attribute("input", row["request"]["messages"]), attribute("output", [reply])]
        span = {"traceId": name, "spanId": row["response"]["id"], "attributes": attributes}
        yield {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


def write_lines(place: Callable[[str], Path], size: float, rows: Callable[[str], Iterator[Row]]) -> int:
    """Writes transcripts until they have `size` bytes, and returns how many."""
    written = count = 0
    while written < size:
        count += 1
        with place(str(count)).open("a") as file:
            for row in rows(str(count)):
                written += file.write(json.dumps(row, separators=(",", ":")) + "\n")
                if written > 1.01 * size:
                    break
    return count


def write_opencode(path: Path, size: float, draw: random.Random) -> int:
    database, count = sqlite3.connect(path), 0
    database.executescript("""
        CREATE TABLE session (id TEXT PRIMARY KEY, parent_id, directory, version, time_created, time_updated);
        CREATE TABLE message (id TEXT PRIMARY KEY, session_id TEXT, time_created, time_updated, data);
        CREATE TABLE part (id TEXT PRIMARY KEY, message_id TEXT, data);
        CREATE INDEX messages ON message (session_id, time_created, id);
        CREATE INDEX parts ON part (message_id, id);
    """)
    while path.stat().st_size < size:
        count += 1
        database.execute("INSERT INTO session VALUES (?, NULL, '/work', '1', 0, 0)", [f"ses_{count}"])
        for turn, (call, said, command, output) in enumerate(turns(draw, 60)):
            state = {
                "input": {"command": command},
                "output": output,
                "metadata": {"output": output, "exit": 0},
            }
            tool = {"type": "tool", "tool": "bash", "callID": call, "state": state}
            info = json.dumps({"role": "assistant", "tokens": {"input": 9000, "output": 90}})
            database.execute("INSERT INTO message VALUES (?, ?, ?, 0, ?)", [call, f"ses_{count}", turn, info])
            for place, part in enumerate([{"type": "text", "text": said}, tool]):
                database.execute(
                    "INSERT INTO part VALUES (?, ?, ?)", [f"{call}{place}", call, json.dumps(part)]
                )
        database.commit()
    database.close()
    return count


def mixed(folder: Path, size: float, draw: random.Random) -> int | None:
    """Sessions of the three CLIs, a log of chats and a file of spans."""
    return (
        write_lines(lambda name: folder / f"{name}.jsonl", 0.4 * size, lambda name: claude(draw, name))
        + write_lines(
            lambda name: folder / f"rollout-{name}.jsonl", 0.3 * size, lambda name: codex(draw, f"c{name}")
        )
        + write_opencode(folder / "opencode.db", 0.1 * size, draw)
        + write_lines(lambda _: folder / "chat.jsonl", 0.1 * size, lambda name: chat(draw, name))
        + write_lines(lambda _: folder / "spans.jsonl", 0.1 * size, lambda name: spans(draw, name))
    )


def one_session(folder: Path, size: float, draw: random.Random) -> int | None:
    """It is imported in parts, so their number is not known."""
    write_lines(lambda _: folder / "session.jsonl", size, lambda name: claude(draw, name, sys.maxsize))
    return None


def short_chats(folder: Path, size: float, draw: random.Random) -> int | None:
    """One log, in which each request is a conversation."""
    return write_lines(lambda _: folder / "chat.jsonl", size, lambda name: chat(draw, name, 1))


SHAPES = {"mixed": mixed, "one-session": one_session, "short-chats": short_chats}


def write_project(project: Path, draw: random.Random) -> None:
    (project / "harness").mkdir(parents=True)
    (project / "harness/system.md").write_text("Answer.\n")
    (project / "lorimer.toml").write_text(CONFIG)
    for side in ["search", "test"]:
        inputs = (" ".join(f"w{draw.getrandbits(30)}" for _ in range(3 + row % 40)) for row in range(200))
        write_rows(project / f"{side}.jsonl", ({"input": words, "target": "yes"} for words in inputs))


def run_import(lorimer: Path, project: Path) -> tuple[Row, usage.Usage]:
    command = [sys.executable, usage.__file__, "usage.json", str(lorimer), "import", "logs", "--json"]
    ran = subprocess.run(command, cwd=project, env=ENVIRONMENT, capture_output=True, text=True, check=True)
    used = usage.Usage(*json.loads((project / "usage.json").read_text()))
    if used.status != 0:
        raise BenchError(ran.stdout + ran.stderr)
    return json.loads(ran.stdout), used


def holds_key(path: Path) -> bool:
    with path.open("rb") as file:
        return any(b"k3yk3yk3y" in chunk for chunk in iter(lambda: file.read(1 << 24), b""))


def measure(lorimer: Path, project: Path, shape: str, megabytes: int) -> str:
    draw = random.Random(0)
    write_project(project, draw)
    (project / "logs").mkdir()
    count = SHAPES[shape](project / "logs", megabytes * 1e6, draw)
    size = sum(path.stat().st_size for path in (project / "logs").iterdir())
    (first, used), (second, again) = run_import(lorimer, project), run_import(lorimer, project)
    archive, imported = project / ".lorimer/archive.sqlite", first["imported"]
    if (
        imported != (count or imported)
        or first["warnings"]
        or first["withheld"]
        or second["known"] != imported
    ):
        raise BenchError(f"{count} transcripts were written, and it reported {first} and then {second}")
    if holds_key(archive):
        raise BenchError("the planted key is in the archive")
    cells = [
        shape,
        f"{size / 1e6:.0f} MB",
        f"{imported:,}",
        f"{used.wall_seconds:.1f} s",
        f"{used.cpu_seconds:.1f} s",
        f"{used.wall_seconds / size * 1e9:.0f} s",
        f"{used.peak_mb:.0f} MB",
        f"{archive.stat().st_size / 1e6:.0f} MB",
        f"{again.wall_seconds:.2f} s",
    ]
    shutil.rmtree(project)
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_lorimer_flag(parser)
    parser.add_argument("--mb", type=int, nargs="+", default=[250, 500, 1000], help="[default: 250 500 1000]")
    parser.add_argument("--shape", choices=SHAPES, nargs="+", default=["mixed"], help="[default: mixed]")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        lorimer = lorimer_binary(args.lorimer, Path(scratch))
        print("| Shape | Size | Transcripts | Time | Processor | For a GB | Peak memory | Archive | Again |")
        print("|---" * 9 + "|")
        for shape in args.shape:
            for megabytes in args.mb:
                print(measure(lorimer, Path(scratch) / "project", shape, megabytes), flush=True)


if __name__ == "__main__":
    main()
