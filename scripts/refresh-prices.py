# /// script
# requires-python = ">=3.10"
# dependencies = ["genai-prices"]
# ///
"""Rewrites the gateway's price list from the newest genai-prices on PyPI.

Run `uv run --upgrade scripts/refresh-prices.py`. The Rust crate of that name reads the list, but its own
copy lags behind the Python package's.
"""

from __future__ import annotations

import dataclasses
import datetime
import json
from decimal import Decimal
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from genai_prices.data import providers
from genai_prices.types import ModelPrice

FOLDER = Path(__file__).resolve().parents[1] / "crates/lorimer-gateway/prices"
RATES = ("input_mtok", "cache_read_mtok", "cache_write_mtok", "output_mtok")
PROVIDER_FIELDS = ("id", "name", "api_pattern", "model_match", "provider_match", "fallback_model_providers")
MODEL_FIELDS = ("id", "match", "prices")


def fields(value: object, names: tuple[str, ...]) -> dict[str, Any]:
    """Those of the named attributes that are set. Python writes `or` and `and` with a last underscore."""
    found = {name.rstrip("_"): getattr(value, name, None) for name in names}
    return {name: field for name, field in found.items() if field is not None}


def encode(value: object) -> object:
    if isinstance(value, ModelPrice):
        return fields(value, RATES)
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat().replace("+00:00", "Z")
    if dataclasses.is_dataclass(value):
        return fields(value, tuple(field.name for field in dataclasses.fields(value)))
    raise TypeError(f"the price list holds a {type(value).__name__}, which this script cannot write")


def compact(value: object) -> str:
    return json.dumps(value, default=encode, separators=(",", ":"))


def main() -> None:
    # A line for each model, so that a diff shows which prices moved.
    entries = []
    for provider in providers:
        opening = compact(fields(provider, PROVIDER_FIELDS)).removesuffix("}")
        models = ",\n".join(compact(fields(model, MODEL_FIELDS)) for model in provider.models)
        entries.append(f'{opening},"models":[\n{models}\n]}}')
    package = distribution("genai-prices")
    (FOLDER / "prices.json").write_text("[" + ",\n".join(entries) + "]\n")
    credit = f"prices.json is drawn from genai-prices {package.version}, under this licence.\n\n"
    (FOLDER / "LICENSE").write_text(credit + (package.read_text("licenses/LICENSE") or ""))
    print(f"Wrote {sum(len(it.models) for it in providers)} models from genai-prices {package.version}.")


if __name__ == "__main__":
    main()
