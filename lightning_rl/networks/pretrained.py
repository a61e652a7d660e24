"""A frozen Hugging Face encoder, which all networks of a process share, and which no checkpoint holds."""

import hashlib
import re
from functools import cache
from pathlib import Path
from typing import override

import numpy as np
import torch

from lightning_rl.envs.input_files import digest_of
from lightning_rl.envs.text import sentences_of
from lightning_rl.errors import InputError, missing_extra
from lightning_rl.networks.conventions import revision_of

MAX_TOKENS = 256
"""A longer sentence is read in pieces."""
MODEL_FILES = (".safetensors", ".bin", ".json", ".txt", ".model")


class FrozenEncoder:
    """A sentence is the mean of its tokens' outputs, and a text the mean of its sentences, with entries of size 1.

    Each sentence goes through the model once, alone and on the CPU. Its vector then does not depend on what else was
    read with it, which an exact resume needs.
    """

    def __init__(self, name: str, revision: str) -> None:
        from transformers import AutoModel, AutoTokenizer
        from transformers.utils import logging

        self.name, self.revision, self._vectors = name, revision, dict[str, np.ndarray]()
        logging.disable_progress_bar()
        source = {"revision": None if Path(name).is_dir() else revision, "trust_remote_code": False}
        with torch.random.fork_rng([]):  # loading draws numbers for layers that the files lack
            self._tokenizer = AutoTokenizer.from_pretrained(name, **source)
            # Named here, because a model's config could otherwise name an attention kernel to download and run.
            model = AutoModel.from_pretrained(name, dtype=torch.float32, attn_implementation="eager", **source)
        self._model = (model.get_encoder() if model.config.is_encoder_decoder else model).eval()
        self.size = len(self._encode("a"))

    @override
    def __reduce__(self) -> tuple[object, tuple[str, str]]:
        return _opened, (self.name, self.revision)  # so a copy of a network shares it too

    def vector(self, text: str) -> np.ndarray:
        if (vector := self._vectors.get(text)) is None:
            sentences = sentences_of(text)
            parts = [self._encode(text)] if sentences == (text,) else [self.vector(each) for each in sentences]
            vector = sum(parts, np.zeros(self.size, np.float32))
            vector = self._vectors[text] = vector / np.float32(np.sqrt(np.mean(vector**2)) + 1e-12)
        return vector

    def _encode(self, sentence: str) -> np.ndarray:
        tokens = self._tokenizer(sentence, truncation=True, max_length=MAX_TOKENS, return_overflowing_tokens=True)
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            outputs = [self._model(torch.tensor([piece])).last_hidden_state[0] for piece in tokens["input_ids"]]
        return torch.cat(outputs).mean(0).numpy()


_opened = cache(FrozenEncoder)


def frozen_encoder(name: str, revision: str | None) -> FrozenEncoder:
    """The one that a checkpoint was trained with, or else the one that a hub name or a folder holds now."""
    try:
        pinned = revision_of(name, lambda: _revision_now(name, revision))
        if Path(name).is_dir() and pinned != _revision_now(name, revision):
            raise InputError("its files have changed since this agent was trained on it.")
        return _opened(name, pinned)
    except ModuleNotFoundError as error:
        raise missing_extra("transformers") from error
    except (OSError, ValueError) as error:
        raise InputError(f"text.pretrained cannot open {name}: {str(error).strip().splitlines()[0]}") from error


def _revision_now(name: str, revision: str | None) -> str:
    """The commit on the hub, or a digest of a folder's files."""
    if Path(name).is_dir():
        if revision is not None:
            raise InputError("a folder has no revisions. Leave text.revision out.")
        files = sorted(path for path in Path(name).iterdir() if path.suffix in MODEL_FILES and path.is_file())
        return hashlib.sha256("".join(map(digest_of, files)).encode()).hexdigest()
    if not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name):
        raise InputError("there is no such folder.")
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
