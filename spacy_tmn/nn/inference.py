"""The PyTorch network as a part of a `Model`: it predicts, explains, folds, saves and loads."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cache
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional as F

from ..errors import TMNError
from ..runtime.attribution import Shares
from ..runtime.decisions import Outputs, familiarity
from ..runtime.files import REMEDY, Files, read_file
from ..runtime.lexicon import Lexicon
from ..runtime.model import Model
from ..runtime.network import FoldedNetwork
from ..runtime.reader import Doc
from ..runtime.topic_words import N_WORDS, rank_words
from ..runtime.vectors import Floats, Ints, sum_rows
from ..runtime.word_table import WordTable
from .batch import TokenBatch
from .device import to_device, to_host
from .embed import VECTOR_SCALE
from .encoders import CNN, Convolution
from .memory import HOP_SCALE, MATCH_BIAS, DotMemory, NoMemory, TopicFeatures
from .network import ModelSpec, Sizes, TopicMemoryNetwork
from .topics import INPUT_SCALE, EmbeddedTopics

_WEIGHTS_FILE = "weights.safetensors"
_SIZES_FILE = "sizes.json"
_LARGE_TENSOR = 100_000
"""A tensor with this many entries is saved in 16 bits, if that loses nothing."""
_LEAST_WEIGHT = 1e-12
_GROUP_TOKENS = 8192
"""Texts are padded in groups of this many tokens, so that a long one pads no others."""


class TorchNetwork:
    """The `Network` that can be trained. Where it can, it predicts through a `WordTable`.

    Args:
        spec: The config's model block.
        module, lexicon: The weights, and the words that they belong to.
        multi_label: Whether the labels are independent.

    Attributes:
        read_context: Gives a tok2vec's row for each token of some Docs, if the module takes them.
    """

    def __init__(
        self, spec: ModelSpec, module: TopicMemoryNetwork, lexicon: Lexicon, multi_label: bool
    ) -> None:
        _keep_forks_from_hanging()
        self.spec = spec
        self.module = module.eval()
        self.lexicon = lexicon
        self.multi_label = multi_label
        self.read_context: Callable[[Sequence[Doc]], Tensor | None] | None = None
        self._table: WordTable | None = None

    @property
    def reads_strings(self) -> bool:
        return not self.module.sizes.context_width

    @property
    def table(self) -> WordTable | None:
        """The network in NumPy, if it is on the CPU and the config asks for that."""
        if self._table is None and self.spec.use_table and self.module.device.type == "cpu":
            self._table = self.tabulate()
        return self._table

    def tabulate(self) -> WordTable | None:
        """Make a new table of the present weights, if the architecture allows one."""
        if not can_fold(self.module):
            return None
        folded = fold(self.module, self.rank_words(N_WORDS))
        return WordTable(folded, self.lexicon, self.spec.table_size, self.multi_label)

    def drop_table(self) -> None:
        """Forget what was worked out from the weights, once they have changed."""
        self._table = None

    def to(self, device: torch.device) -> None:
        self.module.to(device)
        self.drop_table()

    @torch.no_grad()
    def round_weights(self) -> None:
        """Round the large weights to 16 bits, in which they are then saved."""
        for weight in self.module.parameters():
            if weight.numel() >= _LARGE_TENSOR:
                weight.copy_(weight.half())
        self.drop_table()

    def run(self, contents: Sequence[str], docs: Sequence[Doc] | None) -> Outputs:
        if table := self.table:
            return table.run(contents, docs)
        return self.classify(self.read(contents, docs), self._context_of(docs))

    def read(
        self, contents: Sequence[str], docs: Sequence[Doc] | None, more: Sequence[list[str]] = ()
    ) -> TokenBatch:
        """Put the texts' tokens in a batch, and after them those of `more` texts."""
        reader, texts, positions = self.lexicon.reader, [], list[int]()
        if docs is None:
            texts = list(map(reader.tokens, contents))
        start = 0
        for content, doc in zip(contents, docs or (), strict=False):
            tokens, origins = reader.locate(content, doc)
            texts.append(tokens)
            positions += [start + origin for origin in origins]
            start += len(doc)
        texts += more
        ids: dict[str, int] = {}
        flat = np.array([ids.setdefault(t, len(ids)) for text in texts for t in text], np.int64)
        lengths = np.array(list(map(len, texts)), np.int64)
        places = np.pad(np.array(positions, np.int64), (0, len(flat) - len(positions)))
        return TokenBatch.of(list(ids), flat, lengths, self.lexicon, self.module.device, places)

    @torch.no_grad()
    def classify(self, texts: TokenBatch, context: Tensor | None = None) -> Outputs:
        """Run the PyTorch module itself."""
        module, topics = self.module.eval(), self.module.topics.describe()
        mixtures = module.topics.mixture(texts.bags())
        scores = mixtures.new_empty(len(texts), module.sizes.n_labels)
        for group in texts.by_length(_GROUP_TOKENS):
            sequences = texts.select(group).sequences(context)
            index = to_device(group, scores.device)
            recalled = module.read(sequences, mixtures.index_select(0, index), topics)
            scores.index_copy_(0, index, module.classify(recalled, sequences.tokens))
        logits, theta = to_host(scores, mixtures)
        n_skipped = (texts.full_lengths - texts.lengths) * self.lexicon.reader.own_tokens
        novelties = sum_rows(texts.novelties, texts.rows, texts.lengths) + n_skipped[:, None]
        familiar = familiarity(logits, novelties, multi_label=self.multi_label)
        has_topic_words = texts.count(texts.topic_ids >= 0) > 0
        return Outputs(logits, theta, texts.lengths > 0, has_topic_words, familiar, logits[:, None])

    def attribute(self, content: str, doc: Doc, mixture: Floats, direction: Floats) -> Shares:
        """Share out `direction` · logits as gradient times input."""
        if table := self.table:
            return table.attribute(content, doc, mixture, direction)
        module, texts = self.module.eval(), self.read([content], [doc])
        context, weights = self._context_of([doc]), to_device(direction, module.device)
        sequences = texts.sequences(context)
        with torch.enable_grad():
            theta = module.topics.mixture(texts.bags())
            recalled = module.read(sequences, theta, module.topics.describe(), trace=True)
            score = module.classify(recalled, sequences.tokens)[0] @ weights
            of_words = _times_gradient(recalled.words, score).sum(-1)
            of_topics = _times_gradient(recalled.topics, score)
        hops = (match[0] for match in recalled.matches)
        bias, *shares = to_host(module.output.bias @ weights, of_words, of_topics, *hops)
        method = "exact" if context is None else "exact, in context"
        method = method if _is_additive(module) else "gradient x input"
        return Shares.of_tokens(
            len(doc), texts.positions, shares[0], shares[2:], shares[1], float(bias), method
        )

    @torch.no_grad()
    def _context_of(self, docs: Sequence[Doc] | None) -> Tensor | None:
        return None if docs is None or self.read_context is None else self.read_context(docs)

    @torch.no_grad()
    def rank_words(self, n_words: int) -> Ints:
        if self._table and n_words <= N_WORDS:
            return self._table.rank_words(n_words)
        topics = self.module.topics
        log_phi = topics.log_phi(topics.topic_word_weights())
        log_probabilities, log_frequencies = to_host(log_phi, topics.log_frequency)
        return rank_words(log_probabilities, log_frequencies, n_words)

    def topic_shares(self) -> Floats:
        return to_host(self.module.topics.mean_mixture)[0]

    def to_files(self) -> dict[str, bytes]:
        # A topic model has layers with no rows, which older safetensors cannot load.
        weights = {
            name: _narrow(value.cpu().contiguous())
            for name, value in self.module.state_dict().items()
            if value.numel()
        }
        sizes = json.dumps(asdict(self.module.sizes)).encode()
        return {_WEIGHTS_FILE: safetensors.torch.save(weights), _SIZES_FILE: sizes}

    @classmethod
    def from_files(
        cls, files: Files, spec: ModelSpec, multi_label: bool, lexicon: Lexicon
    ) -> "TorchNetwork":
        """Load onto the CPU."""
        weights = read_file(files, _WEIGHTS_FILE, safetensors.torch.load)
        sizes = read_file(files, _SIZES_FILE, lambda data: Sizes(**json.loads(data)))
        # Loading must not use up the caller's random numbers.
        with torch.random.fork_rng(devices=[]), torch.device("cpu"):
            module = TopicMemoryNetwork(spec, sizes)
        empty = {name: value for name, value in module.state_dict().items() if not value.numel()}
        try:
            module.load_state_dict(empty | weights)
        except RuntimeError as error:
            cause = " ".join(str(error).split("\n", 1)[-1].split())
            raise TMNError(
                f"{_WEIGHTS_FILE} does not fit the model in the pipeline's config. {cause} "
                f"Undo any change to the config's model block. Otherwise: {REMEDY}"
            ) from error
        return cls(spec, module, lexicon, multi_label)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as files, since multiprocessing would move tensors to shared memory."""
        arguments = self.to_files(), self.spec, self.multi_label, self.lexicon
        return self.from_files, arguments, {"read_context": self.read_context}


def torch_network(model: Model) -> TorchNetwork:
    """Return the network of a `Model` that a component holds, which is always a PyTorch one."""
    assert isinstance(model.network, TorchNetwork)
    return model.network


def _times_gradient(values: Tensor, score: Tensor) -> Tensor:
    """Multiply the values of a batch's one text by the score's gradient there."""
    if not values.requires_grad:
        return 0 * values[0]
    (gradient,) = torch.autograd.grad(score, values, retain_graph=True, materialize_grads=True)
    return (values * gradient)[0]


def _is_additive(module: TopicMemoryNetwork) -> bool:
    """Tell whether gradient times input leaves no remainder.

    After these memories, the CNN and the last layer have no bias but the final one.
    Once the max has chosen its windows, the score is thus a plain sum over tokens
    and topics, and an input times its gradient is exactly its term of that sum.
    """
    has_no_bias = type(module.memory) in (DotMemory, NoMemory, TopicFeatures)
    return has_no_bias and isinstance(module.encoder, CNN)


def can_fold(network: TopicMemoryNetwork) -> bool:
    """Tell whether all that comes before the pooling depends on each word alone."""
    encoder = network.encoder
    return (
        not network.sizes.context_width
        and isinstance(network.topics, EmbeddedTopics)
        and type(network.memory) in (DotMemory, NoMemory)
        and isinstance(encoder, CNN)
        and encoder.depth == 1
        and encoder.dense is None
    )


@torch.no_grad()
def fold(network: TopicMemoryNetwork, ranked_words: Ints) -> FoldedNetwork:
    """Take every product of the weights that needs no input, for a network that `can_fold`."""
    embed, topics, memory, encoder = network.embed, network.topics, network.memory, network.encoder
    assert isinstance(topics, EmbeddedTopics)
    output, width, n_topics = network.output.weight.T, embed.width, topics.n_topics
    convolutions = [part for part in encoder.modules() if isinstance(part, Convolution)]
    n_pooled = sum(part.linear.out_features for part in convolutions)
    blocks = [b.T for part in convolutions for b in part.linear.weight.chunk(part.window, 1)[::-1]]
    described, none = topics.describe(), output.new_zeros(0, width)
    topic_ids = torch.tensor([*range(len(topics.vectors)), -1], device=network.device)

    matrices, gamma = output.new_zeros(1, n_topics, width), 0.0
    from_mixture = output.new_zeros(n_topics, output.shape[1])
    if isinstance(memory, DotMemory):
        matrices, gamma = torch.stack(memory.matrices(described.basis)), memory.gamma
        from_mixture = matrices[-1] @ output[encoder.output_width :]
    from_sum = output[n_pooled : encoder.output_width]
    cosines = topics.sharpness * F.normalize(topics.centres)
    tensors = {
        "project": VECTOR_SCALE * embed.project.weight.T,
        "residuals": none if embed.residual is None else embed.residual,
        "characters": none if embed.characters is None else embed.characters,
        "affinities": described.affinity(topic_ids) + MATCH_BIAS,
        "sources": matrices[:-1].mT * width**-0.5,
        "targets": HOP_SCALE * matrices[1:],
        "filters": torch.stack(blocks),
        "from_pooled": output[:n_pooled],
        "from_sum": from_sum if len(from_sum) else output.new_zeros(width, output.shape[1]),
        "from_matches": gamma * from_mixture,
        "from_mixture": from_mixture,
        "bias": network.output.bias,
        "topic_vectors": F.pad(topics.vectors, (0, 0, 0, 1)),
        "to_hidden": torch.cat([INPUT_SCALE * topics.hidden.weight, cosines]).T,
        "hidden_bias": topics.hidden.bias,
        "to_mean": topics.mean.weight.T,
        "mean_bias": topics.mean.bias,
        "mean_mixture": topics.mean_mixture,
    }
    # Weights that have decayed to almost nothing give denormal numbers, which are very slow.
    tensors = {name: value * (value.abs() > _LEAST_WEIGHT) for name, value in tensors.items()}
    arrays = {name: value.detach().cpu().contiguous().numpy() for name, value in tensors.items()}
    windows = np.array([part.window for part in convolutions])
    return FoldedNetwork(windows=windows, ranked_words=ranked_words, **arrays)


def _narrow(tensor: Tensor) -> Tensor:
    is_exact = tensor.numel() >= _LARGE_TENSOR and torch.equal(tensor.half().float(), tensor)
    return tensor.half() if is_exact else tensor


@cache
def _keep_forks_from_hanging() -> None:
    """Give a forked child one thread. It would hang in torch's pool, as under `n_process=2`."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))
