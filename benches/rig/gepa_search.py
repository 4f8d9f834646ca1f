"""GEPA's own engine in a simulated world, through its adapter interface."""

from __future__ import annotations

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal
from unittest.mock import patch

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch, ProposalFn
from gepa.core.result import GEPAResult

from rig.outcome import Outcome, outcome_of
from rig.scenario import Scenario
from rig.worlds import World


@dataclass(frozen=True)
class Setting:
    selection: Literal["pareto", "current_best"]
    minibatch: int
    # GEPA has no final test, so it validates on these tasks and trains on all the others.
    validation: int

    def __str__(self) -> str:
        return f"{self.selection}, minibatch {self.minibatch}, validation {self.validation}"


def settings_to_tune(scenario: Scenario) -> list[Setting]:
    """The validation sets are from a twentieth to two thirds of the tasks."""
    tasks = scenario.tasks
    sizes = {math.ceil(tasks * part / 60) for part in (3, 6, 12, 20, 40)} | {scenario.test_tasks}
    return [Setting("pareto", 3, scenario.test_tasks), Setting("pareto", 12, math.ceil(tasks / 6))] + [
        Setting("current_best", minibatch, size) for minibatch in (1, 3, 8, 20) for size in sorted(sizes)
    ]


class Adapter:
    propose_new_texts: ProposalFn | None = None

    def __init__(self, world: World, validation: Sequence[int]) -> None:
        self.world = world
        self.validation = validation
        self.rng = random.Random(f"draws {world.seed}")
        self.rollouts = 0
        self.proposed = 0
        # The rollouts spent by the time that each candidate had its validation score.
        self.validated_at: list[int] = []

    def evaluate(
        self, batch: list[int], candidate: dict[str, str], capture_traces: bool = False
    ) -> EvaluationBatch[float, float]:
        scores = [float(self.rng.random() < p) for p in self.world.chances(candidate["system"], batch)]
        self.rollouts += len(batch)
        if batch[0] in self.validation:
            self.validated_at.append(self.rollouts)
        return EvaluationBatch(outputs=scores, scores=scores, trajectories=scores if capture_traces else None)

    def make_reflective_dataset(
        self,
        candidate: dict[str, str],
        eval_batch: EvaluationBatch[float, float],
        components_to_update: list[str],
    ) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        return {"system": [{"Feedback": score} for score in eval_batch.scores]}

    def propose(
        self,
        candidate: dict[str, str],
        reflective_dataset: Mapping[str, Sequence[Mapping[str, Any]]],
        components_to_update: list[str],
    ) -> dict[str, str]:
        self.proposed += 1
        return {"system": self.world.edit(candidate["system"], self.proposed - 1)}


class Silent:
    def log(self, message: str) -> None:
        pass


# GEPA draws its candidates as a web page after each one. That is most of its time, and decides nothing.
@patch("gepa.visualization.candidate_tree_html", lambda state: "")
def search(scenario: Scenario, setting: Setting, seed: int) -> Outcome:
    world = scenario.make_world(seed)
    split = scenario.tasks - setting.validation
    adapter = Adapter(world, range(split, scenario.tasks))
    result: GEPAResult[float, int] = optimize(
        seed_candidate={"system": world.baseline},
        trainset=list(range(split)),
        valset=list(adapter.validation),
        adapter=adapter,
        custom_candidate_proposer=adapter.propose,
        candidate_selection_strategy=setting.selection,
        reflection_minibatch_size=setting.minibatch,
        max_metric_calls=scenario.budget,
        stop_callbacks=lambda gepa_state: adapter.proposed == scenario.proposals,
        logger=Silent(),
        seed=world.seed,
    )
    # GEPA checks its budget only between iterations. A candidate validated past the budget does not count.
    assert len(adapter.validated_at) == len(result.candidates)
    paid_for = [index for index, spent in enumerate(adapter.validated_at) if spent <= scenario.budget]
    scores = result.val_aggregate_scores
    best = max(paid_for, key=scores.__getitem__, default=0)
    return outcome_of(
        world,
        result.candidates[best]["system"],
        shown_gain=scores[best] - scores[0],
        presents_winner=best != 0,
        candidates=adapter.proposed,
        rollouts=adapter.rollouts,
    )
