"""Loads a model for training, and writes its checkpoints and its final folder."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from trl.trainer.utils import disable_dropout_in_model

from .protocol import Refusal, Settings

LESS_MEMORY = "Use a smaller model, leave out --full, lower --max-prompt-tokens, or free some memory."
ADAPTER = "adapter_model.safetensors"
# Merging in 16 bits rounds away much of a short training, so 32 are used while that is practical.
MOST_IN_32_BITS = 4e9
# On a CPU, a model below this is quick in any precision, and so keeps the exact one.
LEAST_IN_16_BITS = 1e8


class Weights:
    def __init__(self, settings: Settings, device: torch.device, checkpoint: str | None) -> None:
        self.settings = settings
        name, full = settings["model"], settings["full"]
        torch.manual_seed(settings["seed"])
        try:
            self.parameters = self._count()
            self.halved = _is_quicker_halved(device, self.parameters)
            # Steps of a millionth are lost in 16 bits, so whatever is trained stays in 32.
            self.dtype = torch.bfloat16 if self.halved and not full else torch.float32
            self._check_room(device)
            self.tokenizer: Any = AutoTokenizer.from_pretrained(name)
            model = self._load(checkpoint if checkpoint and full else name, device)
        except (OSError, ValueError) as error:
            remedy = "Name a Transformers causal language model, or its folder. A gated one needs HF_TOKEN."
            raise Refusal(f"{name} cannot be loaded for training: {error}", remedy) from error
        if checkpoint and not full:
            model = PeftModel.from_pretrained(model, checkpoint, is_trainable=True, torch_device=str(device))
        elif not full:
            rank = settings["rank"]
            lora = LoraConfig(task_type="CAUSAL_LM", r=rank, lora_alpha=2 * rank, target_modules="all-linear")
            model = get_peft_model(model, lora)
        disable_dropout_in_model(model)
        if device.type == "cuda" and model.supports_gradient_checkpointing:
            model.gradient_checkpointing_enable({"use_reentrant": False})
        self.model: Any = model.eval()
        self.trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.anchor()
        if checkpoint:
            state = torch.load(Path(checkpoint, "state.pt"), map_location="cpu")
            self.reference = state["reference"]
            self.optimiser.load_state_dict(state["optimiser"])

    def anchor(self) -> None:
        """Starts afresh from the present weights, which KL is then measured against."""
        kept = self.trained if self.settings["beta"] > 0 else []
        self.reference = [parameter.detach().to("cpu", copy=True) for parameter in kept]
        self.optimiser = torch.optim.AdamW(self.trained, lr=self.settings["learning_rate"], weight_decay=0.0)

    @contextmanager
    def as_reference(self) -> Iterator[None]:
        own = [parameter.data for parameter in self.trained]
        for parameter, reference in zip(self.trained, self.reference, strict=True):
            parameter.data = reference.to(parameter.device)
        try:
            yield
        finally:
            for parameter, data in zip(self.trained, own, strict=True):
                parameter.data = data

    def save(self, folder: str) -> None:
        with whole(folder) as draft:
            self.model.save_pretrained(draft)
            torch.save(
                {"reference": self.reference, "optimiser": self.optimiser.state_dict()}, draft / "state.pt"
            )

    def export(self, checkpoint: str, folder: str) -> None:
        """Writes a checkpoint as an ordinary model. It is loaded apart, since merging would round ours."""
        cpu, full = torch.device("cpu"), self.settings["full"]
        dtype = torch.float32 if self.parameters <= MOST_IN_32_BITS else self.dtype
        model = self._load(checkpoint if full else self.settings["model"], cpu, dtype)
        if not full:
            model = PeftModel.from_pretrained(model, checkpoint, torch_device="cpu").merge_and_unload()
        with whole(folder) as draft:
            if not full:
                self.write_for_server(Path(checkpoint), draft / "adapter")
            model.save_pretrained(draft)
            self.tokenizer.save_pretrained(draft)
            # Replies are recorded under this, so that new weights with an old name are asked afresh.
            (draft / "weights.sha256").write_text(
                "".join(map(_hash_line, sorted(draft.glob("*.safetensors"))))
            )

    def write_for_server(self, adapter: Path, folder: Path) -> None:
        """Copies an adapter, under the names of the whole published model.

        Of a model that also sees images we load only the language part. vLLM loads it all, and silently
        passes over an adapter's layers that it cannot find.
        """
        tensors = load_file(adapter / ADAPTER)
        if self.is_part:
            inner = "base_model.model.model.language_model.layers."
            tensors = {
                name.replace("base_model.model.model.layers.", inner): it for name, it in tensors.items()
            }
        folder.mkdir(exist_ok=True)
        save_file(tensors, folder / ADAPTER)
        (folder / "adapter_config.json").write_bytes((adapter / "adapter_config.json").read_bytes())

    def _load(self, name: str, device: torch.device, dtype: torch.dtype | None = None) -> Any:
        return AutoModelForCausalLM.from_pretrained(name, dtype=dtype or self.dtype, device_map={"": device})

    def _count(self) -> int:
        """The parameters, with no download of them."""
        config = AutoConfig.from_pretrained(self.settings["model"])
        self.is_part = config.get_text_config() is not config
        with torch.device("meta"):
            shell: Any = AutoModelForCausalLM.from_config(config)  # type: ignore[no-untyped-call]
        return int(shell.num_parameters())

    def _check_room(self, device: torch.device) -> None:
        """Refuses if the weights alone would not fit."""
        count = self.parameters
        # Full training holds the weights, their gradient, Adam's two moments, and for KL the first weights.
        copies = (4 + (self.settings["beta"] > 0)) if self.settings["full"] else 1.2
        # Writing the result loads the model a second time, and never on a GPU.
        copies += device.type == "cpu"
        needed, free = count * self.dtype.itemsize * copies, _free_bytes(device)
        if needed > free:
            raise Refusal(
                f"there is too little memory: training {count / 1e9:.1f} billion parameters on {device} "
                f"needs at least {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB is free",
                LESS_MEMORY,
            )


def _is_quicker_halved(device: torch.device, parameters: int) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported())
    return parameters >= LEAST_IN_16_BITS and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _hash_line(path: Path) -> str:
    with path.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.name}\n"


def _free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    limit = Path("/sys/fs/cgroup/memory.max")
    capped = limit.read_text().strip() if limit.exists() else ""
    available: int = psutil.virtual_memory().available
    return min(available, int(capped)) if capped.isdigit() else available


@contextmanager
def whole(folder: str) -> Iterator[Path]:
    """A folder to fill, which takes its name only once it is all on the disk."""
    draft = Path(f"{folder}.partial")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    yield draft
    for path in filter(Path.is_file, draft.iterdir()):
        with path.open("rb") as file:
            os.fsync(file.fileno())
    shutil.rmtree(folder, ignore_errors=True)
    draft.rename(folder)
