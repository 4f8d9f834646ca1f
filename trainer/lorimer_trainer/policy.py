"""The commands that Lorimer gives. With several processes, each does its share of every command."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import gather_object, reduce

from . import objective, sampling
from .chat import Chat
from .protocol import Exchange, Lesson, Refusal, Sample, Sampling, Server, Settings
from .tree import Passage, Reader, Tree
from .vllm import Vllm
from .weights import Weights

T = TypeVar("T")
MOST_GRADIENT_NORM = 1.0


class Policy:
    def __init__(self, state: PartialState, settings: Settings, checkpoint: str | None) -> None:
        self.state = state
        self.settings = settings
        self.weights = Weights(settings, state.device, checkpoint)
        self.reader = Reader(self.weights.model, state.device, self.weights.halved)
        self.chat = Chat(self.weights.tokenizer, self.weights.model, settings["max_prompt_tokens"])

    def describe(self) -> dict[str, Any]:
        return {
            "device": self.state.device.type,
            "processes": self.state.num_processes,
            "parameters": self.weights.parameters,
            "trained": sum(parameter.numel() for parameter in self.weights.trained),
        }

    def fits(self, prompts: list[list[dict[str, Any]]]) -> list[bool]:
        return [self.chat.prompt(messages, []) is not None for messages in prompts]

    def sample(
        self, prompts: list[list[dict[str, Any]]], how: Sampling, server: Server | None, scratch: str
    ) -> list[list[Sample]]:
        """Each prompt must fit."""
        encoded = [self.chat.prompt(messages, []) or [] for messages in prompts]
        how = {**how, "max_tokens": min(how["max_tokens"], self.chat.context - max(map(len, encoded)))}
        if server is None:
            numbers = self._share(range(len(encoded)))
            how["seed"] += self.state.process_index
            drawn = sampling.sample(self.reader, [encoded[n] for n in numbers], how, self.chat.ends)
            replies = [group for _, group in sorted(gather_object(list(zip(numbers, drawn, strict=True))))]
        elif self.state.is_main_process:
            replies = self._sample_served(encoded, how, Vllm(server), scratch)
        else:
            return []

        def read(prompt: list[int], tokens: list[int]) -> Sample:
            truncated = not tokens or tokens[-1] not in self.chat.ends
            text = self.chat.text(tokens if truncated else tokens[:-1])
            return {"text": text, "tokens": tokens, "truncated": truncated, "prompt_tokens": len(prompt)}

        return [[read(prompt, it) for it in group] for prompt, group in zip(encoded, replies, strict=True)]

    @torch.no_grad()
    def score(self, exchanges: list[Exchange], temperature: float) -> list[list[float] | None]:
        """The log-probability of each token of each reply. None for a call that does not fit."""
        numbers, passages = self._passages(exchanges)
        found: list[tuple[int, list[float]]] = []
        for tree in self._share(self.reader.trees(passages)):
            joined = self.reader.read(tree, passages, temperature)[0]
            found += [(numbers[n], part.tolist()) for n, part in _by_reply(joined, tree, passages)]
        by_number = dict(gather_object(found))
        return [by_number.get(number) for number in range(len(exchanges))]

    def update(self, lessons: list[Lesson], temperature: float) -> dict[str, float]:
        """One GRPO step, as a mean over the replies' tokens."""
        numbers, passages = self._passages([lesson["exchange"] for lesson in lessons])
        tokens, beta = sum(len(passage.reply) for passage in passages), self.settings["beta"]
        # With no KL term, a reply with no advantage has no gradient either.
        kept = [n for n in range(len(passages)) if beta > 0 or lessons[numbers[n]]["advantage"] != 0]
        lessons, passages = [lessons[numbers[n]] for n in kept], [passages[n] for n in kept]
        trees = self._share(self.reader.trees(passages))
        references: list[torch.Tensor] = []
        if beta > 0:
            with torch.no_grad(), self.weights.as_reference():
                references = [self.reader.read(tree, passages, temperature)[0] for tree in trees]
        sums = torch.zeros(4, device=self.state.device)
        self.weights.model.train()
        for place, tree in enumerate(trees):
            current, entropy = self.reader.read(tree, passages, temperature)
            behaviour, advantages = _targets(tree, passages, lessons, current)
            loss, clipped = objective.surrogate(current, behaviour, advantages, self.settings["clip"])
            kl = objective.divergence(current, references[place] if references else behaviour)
            loss = (loss + beta * kl).sum() / tokens
            loss.backward()  # type: ignore[no-untyped-call]
            sums += torch.stack([loss, kl.sum(), entropy.sum(), clipped.sum()]).detach()
        norm = self._step() if passages else 0.0
        self.weights.model.eval()
        total, *parts = reduce(sums, "sum").tolist()
        read = max(1, sum(len(passage.reply) for passage in passages))
        means = dict(zip(["kl", "entropy", "clipped"], (part / read for part in parts), strict=True))
        return {"loss": total, "gradient_norm": norm, "tokens": tokens, **means}

    def imitate(self, exchanges: list[Exchange], learning_rate: float) -> list[float]:
        """One supervised step. Returns how likely each reply was before it."""
        numbers, passages = self._passages(exchanges)
        tokens = sum(len(passage.reply) for passage in passages)
        chances = torch.zeros(len(exchanges), device=self.state.device)
        self.weights.optimiser.param_groups[0]["lr"] = learning_rate
        self.weights.model.train()
        for tree in self._share(self.reader.trees(passages)):
            joined = self.reader.read(tree, passages, 1.0)[0]
            (-joined.sum() / tokens).backward()  # type: ignore[no-untyped-call]
            for n, part in _by_reply(joined.detach(), tree, passages):
                chances[numbers[n]] = part.sum().exp()
        self._step()
        self.weights.model.eval()
        return list(reduce(chances, "sum").tolist())

    def anchor(self) -> None:
        self.weights.anchor()

    def save(self, folder: str) -> None:
        if self.state.is_main_process:
            self.weights.save(folder)

    def export(self, checkpoint: str, folder: str) -> None:
        if self.state.is_main_process:
            self.weights.export(checkpoint, folder)

    def publish(self, checkpoint: str, name: str, replaces: str | None, server: Server) -> None:
        if self.state.is_main_process:
            served = Path(checkpoint, "served")
            self.weights.write_for_server(Path(checkpoint), served)
            Vllm(server).load(name, str(served))
            if replaces:
                Vllm(server).unload(replaces)

    def _sample_served(
        self, prompts: list[list[int]], how: Sampling, server: Vllm, scratch: str
    ) -> list[list[list[int]]]:
        # The server caches prefixes by an adapter's name, so a name is never used for two sets of weights.
        name, own, served = f"lorimer-{how['seed']:x}", Path(scratch, "adapter"), Path(scratch, "served")
        self.weights.model.save_pretrained(own)
        self.weights.write_for_server(own, served)
        server.load(name, str(served))
        try:
            return server.sample(name, prompts, how)
        finally:
            server.unload(name)

    def _passages(self, exchanges: list[Exchange]) -> tuple[list[int], list[Passage]]:
        """Those that fit, and their places."""
        fitting = {n: passage for n, it in enumerate(exchanges) if (passage := self.chat.passage(it))}
        return list(fitting), list(fitting.values())

    def _share(self, work: Sequence[T]) -> list[T]:
        return list(work[self.state.process_index :: self.state.num_processes])

    def _step(self) -> float:
        trained = self.weights.trained
        if self.state.num_processes > 1:
            for parameter in trained:
                own = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
                parameter.grad = reduce(own, "sum")
        norm = torch.nn.utils.clip_grad_norm_(trained, MOST_GRADIENT_NORM)
        if not norm.isfinite():
            raise Refusal("the gradient is no longer a finite number", "Lower --learning-rate.")
        self.weights.optimiser.step()
        self.weights.optimiser.zero_grad()
        return float(norm)


def _by_reply(joined: torch.Tensor, tree: Tree, passages: list[Passage]) -> list[tuple[int, torch.Tensor]]:
    parts = torch.split(joined, [len(passages[n].reply) for n in tree.paths])
    return list(zip(tree.paths, parts, strict=True))


def _targets(
    tree: Tree, passages: list[Passage], lessons: list[Lesson], current: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """For each reply token in the tree, its log-probability when it was written, and its advantage."""
    behaviour, advantages, start = current.detach().clone(), torch.empty_like(current), 0
    for number in tree.paths:
        span = slice(start, start := start + len(passages[number].reply))
        advantages[span] = lessons[number]["advantage"]
        if (cached := lessons[number]["behaviour"]) is not None:
            behaviour[span] = torch.tensor(cached, device=current.device)
    return behaviour, advantages
