"""Reading sentences."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, cast, get_args, override

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_rl.envs.text import texts_of
from lightning_rl.envs.trees import Tree
from lightning_rl.envs.words import words_of
from lightning_rl.errors import InputError, check_choice, check_count, check_number
from lightning_rl.networks.layers import Linear
from lightning_rl.networks.memory import run_rnn
from lightning_rl.networks.pretrained import frozen_encoder
from lightning_rl.networks.vocabulary import Split, Vocabulary

MAX_RECOGNIZED = 8192
Interaction = Literal["inner", "bilinear", "mlp", "slots", "linear", "match"]


class TextEncoder(nn.Module):
    """Maps a list of sentences to [sentence, width] vectors. A subclass takes the width as its first argument."""

    @override
    def forward(self, sentences: Sequence[str]) -> Tensor:
        raise NotImplementedError

    def words(self, sentences: Sequence[str]) -> tuple[Tensor, Tensor]:
        """[sentence, word, width] vectors to attend to, and which of them are real. By default a sentence is one."""
        vectors = self(sentences)[:, None]
        return vectors, vectors.new_ones(vectors.shape[:2], dtype=torch.bool)

    def spelling(self, sentence: str) -> list[str]:
        """What each of a sentence's `words` stands for."""
        return [sentence]


@dataclass
class TextOptions:
    """How a policy reads text.

    Args:
        encoder: A bag of words, the mean output of a GRU or an LSTM over the words, or a subclass of `TextEncoder`.
        width: Of word embeddings and sentence vectors.
        interaction: How a state scores a choice. With `inner`, `bilinear` and `mlp`, each choice is scored alone.
            `slots` (MA-DQN) and `linear` take all choices at once and have an output for each place in the list.
            With `match`, each choice attends to the observation's sentences, and sees which words it shares with them.
        vocabulary_size: Words of the observed text that get an embedding of their own. Later ones share.
        choice_vocabulary_size: The same for the choices, which have a separate vocabulary.
        word_noise: The chance that an update drops a word of a choice, and that it adds a stray one. No single word
            then decides a score, which helps with reworded choices.
        rewording: The same chance, but for a loss of its own, `rewording`: the garbled choices should be ranked as the
            true ones are. That teaches every choice on offer, and keeps the noise out of the values.
        pretrained: A frozen Hugging Face encoder, by hub name or folder, in place of `encoder`.
        revision: Its branch, tag or commit on the hub. By default the latest. A checkpoint keeps the commit.
        recognize: With `pretrained`, take a choice that training never offered for the likeliest one that it did.
    """

    encoder: Literal["bag", "gru", "lstm"] | Callable[[int], TextEncoder] = "bag"
    width: int = 64
    interaction: Interaction = "inner"
    vocabulary_size: int = 4096
    choice_vocabulary_size: int = 1024
    word_noise: float = 0.0
    rewording: float | None = None
    pretrained: str | None = None
    revision: str | None = None
    recognize: bool | None = None

    def __post_init__(self) -> None:
        if isinstance(self.encoder, str):
            check_choice("text.encoder", self.encoder, ("bag", "gru", "lstm"))
        if (self.word_noise or self.rewording) and callable(self.encoder):
            raise InputError("text.word_noise and text.rewording need a built-in text.encoder, which has a vocabulary.")
        if (self.word_noise or self.rewording) and self.interaction == "match":
            raise InputError("text.word_noise and text.rewording cannot be combined with text.interaction match.")
        if self.pretrained is not None:
            if self.encoder != "bag":
                raise InputError("text.pretrained takes the place of text.encoder. Give one of the two.")
            folder = Path(self.pretrained).expanduser()
            self.pretrained = str(folder.absolute()) if folder.is_dir() else self.pretrained
        elif self.revision is not None or self.recognize:
            raise InputError(f"text.{'recognize' if self.recognize else 'revision'} needs text.pretrained.")
        if self.recognize and (self.interaction == "match" or self.choice_vocabulary_size > MAX_RECOGNIZED):
            raise InputError(f"text.recognize cannot match words, and keeps at most {MAX_RECOGNIZED:,} choices.")
        check_choice("text.interaction", self.interaction, get_args(Interaction))
        for name in ("width", "vocabulary_size", "choice_vocabulary_size"):
            check_count(f"text.{name}", getattr(self, name), high=1_000_000)
        check_number("text.word_noise", self.word_noise, 0, 1)
        check_number("text.rewording", self.rewording or 0, 0, 1)

    def make_encoder(
        self, vocabulary_size: int, pick: Callable[[Tree], Tensor], noise: float = 0.0, split: Split = words_of
    ) -> TextEncoder:
        """`pick` takes the ids of the texts that it will read out of an observation."""
        if self.pretrained is not None:
            return PretrainedEncoder(self.width, self.pretrained, self.revision, noise)
        if isinstance(self.encoder, str):
            return WordEncoder(self, Vocabulary(vocabulary_size, pick, split), noise)
        return self.encoder(self.width)


class PretrainedEncoder(TextEncoder):
    """Learns only a projection of a frozen model's vectors."""

    def __init__(self, width: int, name: str, revision: str | None = None, noise: float = 0.0) -> None:
        super().__init__()
        self.frozen, self.noise = frozen_encoder(name, revision), noise
        self.projection = Linear(self.frozen.size, width, bias=False)

    @override
    def forward(self, sentences: Sequence[str], noise: float | None = None) -> Tensor:
        return self.project([self.frozen.vector(sentence) for sentence in sentences], noise)

    def project(self, frozen: Sequence[np.ndarray], noise: float | None = None) -> Tensor:
        vectors = torch.from_numpy(np.array(frozen))
        if self.training and (noise := noise or self.noise):
            # Garbled words would have to be encoded anew, so a share of the vector is swapped for another sentence's.
            vectors = vectors.lerp(vectors[torch.randperm(len(vectors))], noise * torch.rand(len(vectors), 1))
        # Adam moves all of a row's weights at once, and the factor keeps that from throwing the outputs about.
        return 0.5 * self.projection(sent_to(self.projection.weight, vectors))


class WordEncoder(TextEncoder):
    """Learns an embedding for each word. A sentence with no known word is zero.

    In an exported agent, the sentences are [sentence, word] indices into the vocabulary, padded with negative ones.
    """

    def __init__(self, options: TextOptions, vocabulary: Vocabulary, noise: float = 0.0) -> None:
        super().__init__()
        self.vocabulary, self.noise = vocabulary, noise
        self.embeddings = nn.Parameter(0.3 * torch.randn(len(vocabulary.digests), options.width))
        self.rnn = None
        if options.encoder != "bag":
            self.rnn = (nn.GRU if options.encoder == "gru" else nn.LSTM)(options.width, options.width, batch_first=True)

    @override
    def forward(self, sentences: Sequence[str] | Tensor, noise: float | None = None) -> Tensor:
        if self.rnn is None and not isinstance(sentences, Tensor):
            words, lengths = (sent_to(self.embeddings, each) for each in self._indices(sentences, noise))
            sums = F.embedding_bag(words, self.embeddings, lengths.cumsum(0) - lengths, mode="sum")
        else:
            outputs, is_word = self.words(sentences, noise)
            sums, lengths = (outputs * is_word[..., None]).sum(1), is_word.sum(1)
        lengths = lengths.clamp(min=1).float()[:, None]
        # A bag goes over the root of its length, so that a page and a phrase start on one scale.
        return sums * lengths.rsqrt() if self.rnn is None else sums / lengths

    @override
    def words(self, sentences: Sequence[str] | Tensor, noise: float | None = None) -> tuple[Tensor, Tensor]:
        indices = sentences if isinstance(sentences, Tensor) else _padded(*self._indices(sentences, noise))
        indices = sent_to(self.embeddings, indices)
        vectors = F.embedding(indices.clamp(min=0), self.embeddings)
        return vectors if self.rnn is None else run_rnn(self.rnn, vectors)[0], indices >= 0

    @override
    def spelling(self, sentence: str) -> list[str]:
        return [word for word in self.vocabulary.split(sentence) if len(self.vocabulary.indices(word))] or [""]

    def _indices(self, sentences: Sequence[str], noise: float | None = None) -> tuple[Tensor, Tensor]:
        """All words end to end, and each sentence's number of them."""
        indices = [self.vocabulary.indices(sentence) for sentence in sentences]
        if self.training and (noise := noise or self.noise):
            indices = _garble(indices, noise)
        return torch.from_numpy(np.concatenate(indices)), torch.tensor([len(sentence) for sentence in indices])


def _padded(words: Tensor, lengths: Tensor) -> Tensor:
    is_word = torch.arange(max(int(lengths.max()), 1)) < lengths[:, None]
    return words.new_full(is_word.shape, -1).masked_scatter_(is_word, words)


def distinct_texts(ids: Tensor) -> tuple[list[str], Tensor]:
    """Each text once, with a sequence of sentences as one, and the place of each row's in that list."""
    if torch.compiler.is_exporting():  # they are word indices already, which a `WordEncoder` takes
        return cast(list[str], ids), torch.arange(ids.shape[0])
    distinct, row_of = ids.cpu().unique(return_inverse=True)
    texts = [text if isinstance(text, str) else "\n".join(text) for text in texts_of(distinct.tolist())]
    return texts, sent_to(ids, row_of)


def sent_to(there: Tensor, tensor: Tensor) -> Tensor:
    """On the same device, and without waiting for it. Apple's MPS would not keep the source."""
    return tensor.to(there.device, non_blocking=not there.is_mps)


def _garble(indices: list[np.ndarray], chance: float) -> list[np.ndarray]:
    """Drop some words, and add as many from other sentences, which is what a rewording looks like to a vocabulary."""
    words = np.concatenate(indices)
    dropped, joined, other = torch.rand(3, len(words)).numpy()
    pairs = np.stack([words, words[(other * len(words)).astype(int) % max(len(words), 1)]], axis=1)
    kept = np.stack([dropped >= chance, joined < chance], axis=1)
    ends = np.cumsum([0, *kept.sum(1)])[np.cumsum([len(sentence) for sentence in indices])]
    return np.split(pairs[kept], ends[:-1])
