import json
from pathlib import Path

import lorimer
import numpy
import pandas
from rig import Case, rows


class Frames(Case):
    def test_a_data_frame_is_saved_as_rows_and_rollouts_make_one(self):
        frame = pandas.DataFrame(rows(12)).assign(
            size=numpy.arange(12),
            weight=[0.123456789012345, numpy.nan] * 6,
            day=pandas.to_datetime(["2024-01-31", None] * 6),
            sizes=[numpy.array([1, 2])] * 12,
        )
        frame["answer"] = "-5"
        project = self.create(frame, prompt="Be exact.", input="question", target="answer")
        first, second, *_ = map(json.loads, Path("tuning/tasks.jsonl").read_text().splitlines())
        self.assertEqual(list(first.values())[2:], [0, 0.123456789012345, "2024-01-31T00:00:00", [1, 2]])
        self.assertEqual(list(second.values())[2:], [1, None, None, [1, 2]])
        self.create(frame.set_index("question"), "indexed", prompt="Hi")
        self.assertIn('input = "question"', Path("indexed/lorimer.toml").read_text())
        self.create([{**row, "note": pandas.NA} for row in rows(12)], "missing", prompt="Hi")
        self.assertIn('"note": null', Path("missing/tasks.jsonl").read_text())
        rollouts = pandas.DataFrame(project.eval(limit=3).rollouts())
        self.assertEqual((list(rollouts.target), rollouts.score.sum()), (["-5"] * 3, 0))

    def test_a_warm_agent_draws_random_numbers_as_a_fresh_process_would(self):
        source = """
import random, numpy
FREE = [random.Random(), numpy.random.default_rng(), numpy.random, random]
SEEDED = [random.Random(1), numpy.random.default_rng(2**127 + 1)]
def answer(task):
    return [it.random() for it in FREE + SEEDED]
"""
        project = self.create(agent=self.module("support", source).answer)
        with lorimer.load(project.path) as agent:
            draws = [json.loads(agent(pandas.Series({"question": f"order {n}"}))) for n in range(5)]
        draws.append(json.loads(project.run("cold").output))
        self.assertEqual([len(set(column)) for column in zip(*draws)], [6, 6, 6, 6, 1, 1])
