"""A Hugging Face reward model, which reads a whole text in one pass and so needs nothing else of the engine."""

import threading
from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoModelForTokenClassification, AutoTokenizer

from forethought.engine import hardware

_HEADS: dict[str, Any] = {
    "ForSequenceClassification": AutoModelForSequenceClassification,
    "ForTokenClassification": AutoModelForTokenClassification,
}


class RewardModel:
    """An outcome model classifies the whole text. A step-wise one classifies the token that ends each step.

    Its weights are loaded when they are first needed. No code from its repository is run.
    """

    def __init__(self, source: dict[str, Any], device: str | None) -> None:
        self._source, self._device = source | {"trust_remote_code": False}, hardware.choose_device(device)
        self._config = config = AutoConfig.from_pretrained(**self._source)
        architecture = (config.architectures or ["model of no stated sort"])[0]
        head = next((head for head in _HEADS if architecture.endswith(head)), None)
        if head is None or config.num_labels > 2:
            raise ValueError(f"it is a {architecture}, and not a sequence or token classifier with one or two labels")
        self.stepwise, self._loader = head == "ForTokenClassification", _HEADS[head]
        self._tokenizer: Any = AutoTokenizer.from_pretrained(**self._source)
        self.context = min(getattr(config, "max_position_embeddings", 2**31), self._tokenizer.model_max_length)
        self._model: Any = None
        self._loading = threading.Lock()

    def encode(self, question: str, reply: str) -> tuple[dict[str, list[int]], Sequence[int]]:
        """The model's inputs, and the place where each step ends."""
        tokenizer = self._tokenizer
        if self.stepwise:  # as TRL's trainer lays them out: each piece by itself, and a newline after each step
            tokens = [] if tokenizer.bos_token_id is None else [tokenizer.bos_token_id]
            tokens += tokenizer.encode(question, add_special_tokens=False)
            newline, ends = tokenizer.encode("\n", add_special_tokens=False), []
            for step in [*filter(str.strip, reply.splitlines())] or [reply]:
                tokens += tokenizer.encode(step, add_special_tokens=False) + newline
                ends.append(len(tokens) - 1)
            return {"input_ids": tokens}, ends
        if not tokenizer.chat_template:
            return dict(tokenizer(question, reply)), ()
        messages = [{"role": "user", "content": question}, {"role": "assistant", "content": reply}]
        return dict(tokenizer.apply_chat_template(messages, return_dict=True)), ()

    def load(self) -> None:
        with self._loading:
            if self._model is not None:
                return
            dtype = hardware.choose_dtype(self._device, self._config.dtype, kernels=False)
            model, report = self._loader.from_pretrained(**self._source, dtype=dtype, output_loading_info=True)
            if missing := sorted(report["missing_keys"]):
                raise ValueError(f"its checkpoint lacks {len(missing)} weights, such as {missing[0]}")
            self._model = model.eval().to(self._device)

    @torch.inference_mode()
    def chance(self, inputs: dict[str, list[int]], ends: Sequence[int]) -> float:
        """The sigmoid of the reward. For steps it is that of the worst one."""
        tensors = {name: torch.tensor([values], device=self._device) for name, values in inputs.items()}
        logits = self._model(**tensors).logits[0].cpu().double()
        logits = logits[list(ends)] if self.stepwise else logits[None]  # [steps, labels]
        rewards = logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits[:, 0]
        return float(rewards.min().sigmoid())
