"""Each tool's turn on one task set: it searches within `calls`, and returns the held-out tasks it passes."""

from __future__ import annotations

import functools
import io
import logging
import shutil
import sys
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dspy
import litellm
import numpy
import onnxruntime
from gepa.adapters.default_adapter.default_adapter import DefaultAdapter, DefaultDataInst, EvaluationResult
from gepa.api import optimize
from gepa.core.result import GEPAResult
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from rig import marking
from rig.datasets import Dataset, Rows
from rig.gepa_search import Silent
from rig.meter import EDIT, TASK, Meter
from rig.product import write_rows
from rig.real import command

# Both would remark on every call.
litellm.suppress_debug_info = True
logging.getLogger("dspy").setLevel(logging.ERROR)

AT_ONCE = 16
EMBEDDER = "Xenova/all-MiniLM-L6-v2"
# The rows that DSPy's random search may try, for each set of examples that it bootstraps.
BOOTSTRAP_ROWS = 20
CONFIG = """\
[tasks]
search = "dev.jsonl"
test = "test.jsonl"
examples = "pool.jsonl"

[grader]
kind = "command"
command = ["python3", "-S", "marking.py", "labels.txt"]

[models.main]
model = "openai/task"
base_url = "{url}"
api_key_env = "BENCH_KEY"
price = {{ input = 0, output = 0 }}

# The encoder that DSPy's neighbours have too.
[models.embedding]
model = "local/sentence-transformers/all-MiniLM-L6-v2"

[budget]
rollouts = {rollouts}

[editor]
{editor}
"""


@dataclass
class Turn:
    data: Dataset
    meter: Meter
    calls: int
    lorimer: Path
    folder: Path
    # Lorimer's `[editor]` table, and any table that it needs.
    editor: str

    def passed(self, rows: Rows, solve: Callable[[str], str]) -> int:
        with ThreadPoolExecutor(AT_ONCE) as threads:
            outputs = threads.map(solve, (row["input"] for row in rows))
            return sum(self.data.is_right(it, row["target"]) for it, row in zip(outputs, rows, strict=True))

    def prompted(self, prompt: str) -> int:
        system = {"role": "system", "content": prompt}
        return self.passed(
            self.data.test, lambda it: self.meter.ask(TASK, [system, {"role": "user", "content": it}])
        )


def baseline(turn: Turn) -> int:
    return turn.prompted(turn.data.prompt)


def _project(turn: Turn) -> Path:
    data, project = turn.data, turn.folder / "project"
    (project / "harness").mkdir(parents=True, exist_ok=True)
    (project / "harness" / "system.md").write_text(data.prompt)
    (project / "labels.txt").write_text("\n".join(data.labels))
    shutil.copy(marking.__file__, project)
    for name, rows in (("pool", data.pool), ("dev", data.dev), ("test", data.test)):
        write_rows(project / f"{name}.jsonl", rows)
    # Its own final test comes out of its budget, where the others are tested for free.
    rollouts = turn.calls + 2 * len(data.test)
    settings = CONFIG.format(url=turn.meter.url, rollouts=rollouts, editor=turn.editor)
    (project / "lorimer.toml").write_text(settings)
    return project


def lorimer(turn: Turn) -> int:
    report = command(turn.lorimer, _project(turn), f"optimize --jobs {AT_ONCE}")
    print(report["diff"], file=sys.stderr)
    if report["best_candidate"] == 0:
        return baseline(turn)
    return int(round(report["best"]["score"] * len(turn.data.test)))


class Appending(DefaultAdapter):
    appendix = ""

    def evaluate(
        self, batch: list[DefaultDataInst], candidate: dict[str, str], capture_traces: bool = False
    ) -> Any:
        return super().evaluate(batch, {"system": candidate["system"] + self.appendix}, capture_traces)


def gepa(turn: Turn) -> int:
    def tasks(rows: Rows) -> list[DefaultDataInst]:
        return [DefaultDataInst(input=it["input"], answer=it["target"], additional_context={}) for it in rows]

    def mark(data: DefaultDataInst, response: str) -> EvaluationResult:
        right = turn.data.is_right(response, data["answer"])
        return EvaluationResult(score=float(right), feedback=marking.feedback(right, data["answer"]))

    def reflect(prompt: str | list[dict[str, Any]]) -> str:
        return turn.meter.ask(
            EDIT, [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        )

    server = {"api_base": turn.meter.url, "api_key": "none"}
    adapter = Appending(f"openai/{TASK}", mark, AT_ONCE, server)
    adapter.appendix = turn.data.appendix
    # It stops only between iterations, so it may go past the budget. That is allowed it.
    result: GEPAResult[Any, int] = optimize(
        seed_candidate={"system": turn.data.instruction},
        trainset=tasks(turn.data.pool),
        valset=tasks(turn.data.dev),
        adapter=adapter,
        reflection_lm=reflect,
        candidate_selection_strategy="current_best",
        stop_callbacks=lambda gepa_state: turn.meter.usage.calls >= turn.calls,
        logger=Silent(),
    )
    return turn.prompted(result.candidates[result.best_idx]["system"] + turn.data.appendix)


class Plain(dspy.Adapter):  # type: ignore[misc]
    """Shows examples as bare turns. A small model cannot keep to the markers of DSPy's own adapters."""

    def format_system_message(self, signature: Any) -> str:
        return str(signature.instructions)

    def format_user_message_content(self, signature: Any, inputs: dict[str, Any], **_: Any) -> str:
        return str(inputs["input"])

    def format_assistant_message_content(self, signature: Any, outputs: dict[str, Any], **_: Any) -> str:
        return str(outputs["target"])

    def parse(self, signature: Any, completion: str) -> dict[str, str]:
        return {"target": completion}


def _student(turn: Turn) -> Any:
    model = dspy.LM(f"openai/{TASK}", api_base=turn.meter.url, api_key="none", cache=False, model_type="chat")
    dspy.configure(lm=model, adapter=Plain())
    return dspy.Predict(dspy.Signature("input -> target", turn.data.prompt))


def _examples(rows: Rows) -> list[Any]:
    return [dspy.Example(**row).with_inputs("input") for row in rows]


def _passed(turn: Turn, program: Any, rows: Rows) -> int:
    def solve(text: str) -> str:
        try:
            return str(program(input=text).target)
        except dspy.utils.exceptions.AdapterParseError:
            # An empty reply is a wrong answer.
            return ""

    return turn.passed(rows, solve)


def dspy_random_search(turn: Turn) -> int:
    dev = len(turn.data.dev)
    # Three candidates are always scored, and one of those is bootstrapped.
    further = max(0, (turn.calls - 3 * dev - BOOTSTRAP_ROWS) // (dev + BOOTSTRAP_ROWS))
    with redirect_stdout(io.StringIO()):
        optimizer = dspy.BootstrapFewShotWithRandomSearch(
            metric=lambda gold, guess, trace=None: turn.data.is_right(guess.target, gold.target),
            # Bare answers would teach the model to skip the working that it needs.
            max_labeled_demos=0 if turn.data.name == "gsm8k" else 16,
            num_candidate_programs=further,
            num_threads=AT_ONCE,
            max_errors=turn.calls,
        )
        rows = _examples(turn.data.pool[:BOOTSTRAP_ROWS])
        program = optimizer.compile(_student(turn), trainset=rows, valset=_examples(turn.data.dev))
    return _passed(turn, program, turn.data.test)


@functools.cache
def _embedder() -> Callable[[list[str]], Any]:
    """The model that DSPy's own documentation uses for neighbours. It remembers each text."""
    tokenizer = Tokenizer.from_file(hf_hub_download(EMBEDDER, "tokenizer.json"))
    tokenizer.no_padding()
    session = onnxruntime.InferenceSession(hf_hub_download(EMBEDDER, "onnx/model.onnx"))

    @functools.cache
    def embed(text: str) -> Any:
        ids = numpy.array([tokenizer.encode(text.removeprefix("input: ")).ids])
        feed = {
            "input_ids": ids,
            "attention_mask": numpy.ones_like(ids),
            "token_type_ids": numpy.zeros_like(ids),
        }
        vector = session.run(None, feed)[0][0].mean(axis=0)
        return vector / numpy.linalg.norm(vector)

    return lambda texts: numpy.array([embed(text) for text in texts])


def dspy_neighbours(turn: Turn) -> int:
    def program(k: int) -> Any:
        vectorizer = dspy.Embedder(_embedder(), caching=False)
        # Bootstrapping would cost several calls for every task, held-out ones too.
        optimizer = dspy.KNNFewShot(k, _examples(turn.data.pool), vectorizer, max_bootstrapped_demos=0)
        return optimizer.compile(_student(turn))

    counts = (5, 3, 1, 10, 2, 7)[: max(1, turn.calls // len(turn.data.dev))]
    with redirect_stdout(io.StringIO()):
        best = max(map(program, counts), key=lambda it: _passed(turn, it, turn.data.dev))
        return _passed(turn, best, turn.data.test)


def nearest(turn: Turn) -> int:
    pool, embed = turn.data.pool, _embedder()
    vectors = embed([f"input: {row['input']}" for row in pool])
    return turn.passed(turn.data.test, lambda it: pool[(vectors @ embed([it])[0]).argmax()]["target"])


def vote(turn: Turn) -> int | None:
    score = command(turn.lorimer, _project(turn), "eval --split test").get("no_model_score")
    return None if score is None else int(round(score * len(turn.data.test)))


def commonest(turn: Turn) -> int:
    [(target, _)] = Counter(row["target"] for row in turn.data.pool).most_common(1)
    return turn.passed(turn.data.test, lambda _: target)


ENTRANTS: dict[str, tuple[str, Callable[[Turn], int | None]]] = {
    "lorimer": ("Lorimer, `optimize`", lorimer),
    "gepa": ("GEPA", gepa),
    "dspy-neighbours": ("DSPy, `KNNFewShot`", dspy_neighbours),
    "dspy-search": ("DSPy, random search", dspy_random_search),
    "baseline": ("The starting prompt", baseline),
    "nearest": ("No model: the nearest example's answer", nearest),
    "vote": ("No model: Lorimer's examples alone, where answers are labels", vote),
    "commonest": ("No model: the commonest answer", commonest),
}
