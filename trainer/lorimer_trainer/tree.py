"""Runs passages through a model with their shared beginnings computed once.

A patcher's prompts differ only in their last lines, and its replies are short and often alike. Laid out as a
tree, a step's hundred samples cost little more than two or three would alone.
"""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from trl.trainer.utils import entropy_from_logits

# In tree sizes. A mask takes the square of its length in memory.
LONGEST_TRUNK = 6


@dataclass(frozen=True)
class Passage:
    tokens: list[int]
    reply_start: int

    @property
    def reply(self) -> list[int]:
        return self.tokens[self.reply_start :]


class Tree:
    """Token sequences in one row, where each token attends only to those before it in its own sequence."""

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.positions: list[int] = []
        # For each sequence, by the caller's number for it: where its tokens are in the row.
        self.paths: dict[int, list[int]] = {}
        self._last: list[int] = []

    def shared(self, tokens: Sequence[int]) -> int:
        pairs = enumerate(zip(self._last, tokens, strict=False))
        differing = (depth for depth, (place, token) in pairs if self.tokens[place] != token)
        return next(differing, min(len(self._last), len(tokens)))

    def add(self, number: int, tokens: Sequence[int]) -> None:
        shared, end = self.shared(tokens), len(self.tokens)
        self._last = self._last[:shared] + list(range(end, end + len(tokens) - shared))
        self.paths[number] = self._last
        self.tokens += tokens[shared:]
        self.positions += range(shared, len(tokens))

    def seen(self) -> torch.Tensor:
        """Whether the token of each row may attend to that of each column."""
        seen = torch.zeros(len(self.tokens), len(self.tokens), dtype=torch.bool)
        done = 0
        for path in self.paths.values():
            if path[-1] >= done:
                seen[done : path[-1] + 1, path] = True
                done = path[-1] + 1
        return seen.tril()

    def is_chain(self) -> bool:
        return self.positions[-1] == len(self.tokens) - 1


def grow(sequences: Sequence[Sequence[int]], size: int) -> list[Tree]:
    """Trees of up to `size` tokens besides their first sequence. A very long sequence gets one of its own."""
    trees: list[Tree] = []
    room = 0
    for number in sorted(range(len(sequences)), key=lambda number: list(sequences[number])):
        tokens = sequences[number]
        added = len(tokens) - trees[-1].shared(tokens) if trees else 0
        if trees and added <= room:
            room -= added
        else:
            trees.append(Tree())
            room = size if len(tokens) <= LONGEST_TRUNK * size else 0
        trees[-1].add(number, tokens)
    return trees


class Reader:
    def __init__(self, model: Any, device: torch.device, halved: bool) -> None:
        self.model = model
        self.device = device
        self.halved = halved
        base = model.get_base_model() if hasattr(model, "get_base_model") else model
        self._keeps_logits = "logits_to_keep" in inspect.signature(base.forward).parameters
        # Attention costs the square of a tree's size, and past this that outweighs what is shared.
        self.tree_size = 0 if not self._follows_masks() else 2048 if device.type == "cuda" else 1024

    def trees(self, passages: Sequence[Passage]) -> list[Tree]:
        return grow([passage.tokens[:-1] for passage in passages], self.tree_size)

    def read(
        self, tree: Tree, passages: Sequence[Passage], temperature: float
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The log-probability of each reply token and the entropy there, end to end in the tree's order."""
        places = [at for n, path in tree.paths.items() for at in path[passages[n].reply_start - 1 :]]
        chosen = torch.tensor([token for n in tree.paths for token in passages[n].reply], device=self.device)
        wanted, rows = torch.unique(torch.tensor(places, device=self.device), return_inverse=True)
        seen = None if tree.is_chain() else tree.seen()
        logits = self.forward(tree.tokens, tree.positions, seen, wanted, use_cache=False)[0] / temperature
        # Replies share most of their rows, and a row is as long as the vocabulary.
        return logits.log_softmax(-1)[rows, chosen], entropy_from_logits(logits.detach())[rows]

    def forward(
        self,
        tokens: list[int],
        positions: list[int],
        seen: torch.Tensor | None,
        wanted: torch.Tensor,
        **more: Any,
    ) -> tuple[torch.Tensor, Any]:
        """The logits at the `wanted` places, and the cache."""
        if seen is not None:
            mask = torch.zeros(seen.shape, dtype=self.model.dtype, device=self.device)
            mask.masked_fill_(~seen.to(self.device), torch.finfo(mask.dtype).min)
            more["attention_mask"] = mask[None, None]
            more["position_ids"] = torch.tensor([positions], device=self.device)
        if self._keeps_logits:
            more["logits_to_keep"] = wanted
        with self.precision():
            output = self.model(input_ids=torch.tensor([tokens], device=self.device), **more)
        logits = output.logits[0] if self._keeps_logits else output.logits[0, wanted]
        return logits.float(), getattr(output, "past_key_values", None)

    def precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, dtype=torch.bfloat16, enabled=self.halved)

    @torch.no_grad()
    def _follows_masks(self) -> bool:
        """Recurrent layers carry one branch into the next, and a mask of ours would undo a sliding window."""
        config = self.model.config.get_text_config()
        if getattr(config, "sliding_window", None) and getattr(config, "use_sliding_window", True):
            return False
        own = Passage([5, 6, 7, 40, 41, 42, 43], 3)

        def beside(other: list[int]) -> torch.Tensor:
            passages = [Passage([5, 6, 7, *other], 3), own] if other else [own]
            (tree,) = grow([passage.tokens[:-1] for passage in passages], 100)
            return self.read(tree, passages, 1.0)[0][-len(own.reply) :]

        try:
            first, second, alone = beside([10, 11, 12, 13]), beside([20, 21, 22, 23]), beside([])
        except (TypeError, ValueError, RuntimeError, IndexError):
            return False
        rounding = 0.25 if self.halved or self.device.type == "cuda" else 1e-3
        return torch.equal(first, second) and torch.allclose(first, alone, atol=rounding)
