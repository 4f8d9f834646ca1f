"""Rows of Python values, as JSON."""

from __future__ import annotations

import dataclasses
import json
import math
from collections.abc import Mapping
from typing import Any

from lorimer.errors import InputError


def as_lines(tasks: Any) -> str:
    """A list or a data frame, as JSON Lines."""
    remedy = "Give a list of dictionaries, a data frame, or the path of a file."
    if hasattr(tasks, "to_pylist"):
        tasks = tasks.to_pylist()
    elif hasattr(tasks, "to_dicts"):
        tasks = tasks.to_dicts()
    elif hasattr(tasks, "iloc") and hasattr(tasks, "columns"):
        # An index with a name is a column, as after `set_index`.
        named = [name for name in tasks.index.names if name is not None and name not in tasks.columns]
        tasks = (tasks.reset_index(named) if named else tasks).to_dict("records")
    if isinstance(tasks, (Mapping, bytes)) or not hasattr(tasks, "__iter__"):
        raise InputError(f"`tasks` is of the type {type(tasks).__name__}", remedy)
    lines = []
    for place, task in enumerate(tasks):
        try:
            row = plain({"input": task} if isinstance(task, str) else task)
            if not isinstance(row, dict):
                raise TypeError(f"it is of the type {type(task).__name__}")
            line = json.dumps(row, ensure_ascii=False) + "\n"
            line.encode()
        except (TypeError, ValueError, RecursionError) as error:
            problem = f"tasks[{place}] cannot be saved as a row of JSON: {error}"
            raise InputError(problem, "Make each task a dictionary of texts, numbers and lists.") from None
        lines.append(line)
    if not lines:
        raise InputError("`tasks` is empty", remedy)
    return "".join(lines)


def plain(value: Any) -> Any:
    """As JSON can hold it."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if value is None or isinstance(value, (str, int)):
        return value
    if hasattr(value, "model_dump"):
        return plain(value.model_dump(mode="json"))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return plain(dataclasses.asdict(value))
    if hasattr(value, "items"):
        return {str(key): plain(item) for key, item in value.items()}
    if hasattr(value, "_asdict"):
        return plain(value._asdict())
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if type(value).__module__.partition(".")[0] in ("decimal", "pathlib", "uuid"):
        return str(value)
    raise TypeError(f"it holds a value of the type {type(value).__name__}")
