"""A trained model without Thinc: it predicts, lists its topics, and turns into files."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from ..errors import TMNError
from ..runtime.decisions import Calibration, Outputs, familiarity
from ..runtime.engine import Engine
from ..runtime.files import REMEDY, Files, read_file
from ..runtime.lexicon import LEXICON_FILE, Lexicon, load_lexicon, save_lexicon
from ..runtime.state import STATE_FILE, State
from ..runtime.terms import TERMS_FILE, TermModel
from ..runtime.tokens import Tokenizer, locate_tokens
from ..runtime.topic_words import N_WORDS, choose_words, default_names, rank_words
from ..runtime.vectors import Floats, Ints
from .batch import TokenBatch
from .device import to_device, to_host
from .folding import can_fold, fold
from .network import NetworkSpec, Sizes, TopicMemoryNetwork
from .sentence_encoder import SentenceEncoder
from .sentence_head import SentenceHead, SentenceSpec

_WEIGHTS_FILE = "weights.safetensors"
_ENCODER_FOLDER = "encoder/"
_LARGE_TENSOR = 100_000
"""A tensor with this many entries is saved in 16 bits, if that loses nothing."""
_GROUP_TOKENS = 8192
"""Texts are padded in groups of this many tokens, so that a long one pads no others."""


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """The config's model block. `spacy_tmn.TMN.v1` explains the settings."""

    network: NetworkSpec
    n_topics: int | None
    sentence: SentenceSpec | None
    mixed_precision: bool
    learn_rate_scale: float
    use_table: bool
    table_size: int


class Classifier:
    """A network, with all that it needs to read texts and to decide.

    Args:
        spec: The config's settings.
        network, lexicon: The weights, and the words that they belong to.
        state: The labels, the calibration and the topics' names.
        tokenizer: The pipeline's, for texts that are tokenized again once they are cleaned.

    Attributes:
        terms: The linear model on a text's terms, whose scores are added to the network's.
        encoder, head: The sentence encoder of `--config encoder`, and what scores its vectors.
        incidence: During training, which topic words each passage of the texts has. The words
            that a topic shows are chosen by it.
    """

    def __init__(
        self,
        spec: ModelSpec,
        network: TopicMemoryNetwork,
        lexicon: Lexicon,
        state: State,
        tokenizer: Tokenizer | None,
    ) -> None:
        _keep_forks_from_hanging()
        self.spec = spec
        self.network = network.eval()
        self.lexicon = lexicon
        self.state = state
        self.tokenizer = tokenizer
        self.terms: TermModel | None = None
        self.encoder: SentenceEncoder | None = None
        self.head: SentenceHead | None = None
        self.incidence: Any = None
        self._engine: Engine | None = None
        self._has_chosen_words = False

    def to(self, device: torch.device) -> "Classifier":
        self.network.to(device)
        self._engine = None
        if self.encoder:
            self.encoder.device = device
        return self

    def count_step(self) -> None:
        """Forget all that was worked out from the weights, which have changed."""
        self.state.steps += 1
        self.state.calibration = Calibration()
        self._engine, self._has_chosen_words = None, False

    @torch.no_grad()
    def round_weights(self) -> None:
        """Round the large weights to 16 bits, in which they are then saved."""
        for weight in self.network.parameters():
            if weight.numel() >= _LARGE_TENSOR:
                weight.copy_(weight.half())
        self._engine = None

    @property
    def engine(self) -> Engine | None:
        """The network in NumPy, if it is on the CPU and can be turned into a table of words."""
        network, spec = self.network, self.spec
        if (
            not self._engine
            and spec.use_table
            and network.device.type == "cpu"
            and can_fold(network)
        ):
            self._engine = Engine(
                fold(network),
                self.lexicon,
                self.terms,
                self.tokenizer,
                table_size=spec.table_size,
                multi_label=self.state.multi_label,
            )
        return self._engine

    def read(self, docs: Sequence[Any], more: Sequence[list[str]] = ()) -> TokenBatch:
        """The tokens of spaCy's Docs, and after them those of `more` texts, as lists of words."""
        texts: list[list[str]] = []
        positions: list[int] = []
        start = 0
        for doc in docs:
            tokens, origins = locate_tokens(doc, self.lexicon.normalizer, self.tokenizer)
            texts.append(tokens)
            positions += [start + origin for origin in origins]
            start += len(doc)
        ids: dict[str, int] = {}
        flat = [ids.setdefault(token, len(ids)) for text in (*texts, *more) for token in text]
        lengths = np.array([len(text) for text in (*texts, *more)], np.int64)
        places = np.array(positions + [0] * (len(flat) - len(positions)), np.int64)
        device = self.network.device
        return TokenBatch.of(
            list(ids), np.array(flat, np.int64), lengths, self.lexicon, device, places
        )

    def predict(self, docs: Sequence[Any], context: Tensor | None = None) -> Outputs:
        """The outputs for Docs. `context` has a tok2vec's row for each of their tokens."""
        outputs = self.run_network(docs, context)
        if self.head is None:
            return outputs
        return self.head.add_to(outputs, self.encode([doc.text for doc in docs]))

    def run_network(self, docs: Sequence[Any], context: Tensor | None = None) -> Outputs:
        """`predict` without the sentence encoder's part."""
        if engine := self.engine:
            return engine.classify_docs(docs)
        clean, content = self.lexicon.normalizer.clean, self.lexicon.normalizer.content
        outputs = self.classify(self.read(docs), context)
        outputs = self.lexicon.without_gibberish(outputs, lambda row: content(docs[row].text))
        return self.terms.add_to(outputs, [clean(d.text) for d in docs]) if self.terms else outputs

    def split_logits(self, logits: Floats, texts: Sequence[str], vectors: Floats | None) -> Floats:
        """The (parts, texts, labels) that add up to `predict`'s logits, the network's part first.

        Args:
            logits: From `run_network`.
            vectors: The texts' sentence vectors, if the model has a `head`.
        """
        parts = [logits]
        if self.terms:
            of_terms = self.terms(list(map(self.lexicon.normalizer.clean, texts)))
            parts = [logits - of_terms, of_terms]
        if self.head and vectors is not None:
            parts = [self.head.weights[0] * part for part in parts] + [*self.head.score(vectors)]
        return np.stack(parts)

    def weigh_parts(self, factors: Floats) -> None:
        """Multiply each part of `split_logits` but the first by its factor."""
        if self.terms:
            self.terms = replace(self.terms, scale=self.terms.scale * float(factors[1]))
        if self.head:
            self.head.weights = np.array(self.head.weights * [1, *factors[-2:]], np.float32)
        self._engine = None

    @torch.no_grad()
    def classify(self, texts: TokenBatch, context: Tensor | None = None) -> Outputs:
        """The outputs of the PyTorch network itself."""
        network, topics = self.network.eval(), self.network.topics.describe()
        mixtures = network.topics.mixture(texts.bags())
        scores = mixtures.new_empty(len(texts), network.sizes.n_labels)
        for group in texts.by_length(_GROUP_TOKENS):
            sequences = texts.select(group).sequences(context)
            index = to_device(group, scores.device)
            recalled = network.read(sequences, mixtures.index_select(0, index), topics)
            scores.index_copy_(0, index, network.classify(recalled, sequences.tokens))
        logits, theta = to_host(scores, mixtures)
        owners, novelties = np.arange(len(texts)).repeat(texts.lengths), texts.novelties[texts.rows]
        n_skipped = (texts.full_lengths - texts.lengths) * self.lexicon.normalizer.own_tokens
        familiar = familiarity(
            logits, owners, novelties, n_skipped, multi_label=self.state.multi_label
        )
        return Outputs(
            logits, theta, texts.lengths > 0, texts.count(texts.topic_ids >= 0) > 0, familiar
        )

    def encode(self, texts: Sequence[str]) -> Floats:
        """The vectors of the model's own sentence encoder."""
        assert self.encoder is not None
        return self.encoder(list(map(self.lexicon.normalizer.excerpt, texts)))

    def list_topics(self, n_words: int) -> list[dict[str, Any]]:
        """Each topic's id, name and words, with those first that were chosen to be shown."""
        self._choose_words()
        ranked, topics = self.rank_words(n_words).tolist(), []
        for shown, ids in zip(self.state.shown_words or ranked, ranked, strict=True):
            # More training may have moved a topic away from a word that was chosen for it.
            first = [word for word in shown if word in ids]
            topics.append([self.lexicon.topic_words[word] for word in dict.fromkeys(first + ids)])
        names = dict(enumerate(default_names(topics, self.lexicon))) | self.state.topic_names
        return [
            {"topic": n, "name": names[n], "words": words[:n_words]}
            for n, words in enumerate(topics)
        ]

    @torch.no_grad()
    def rank_words(self, n_words: int) -> Ints:
        """The ids of at least `n_words` of each topic's words, the most relevant first."""
        topics = self.network.topics
        log_phi, log_frequency = to_host(
            topics.log_phi(topics.topic_word_weights()), topics.log_frequency
        )
        return rank_words(log_phi, log_frequency, n_words)

    def _choose_words(self) -> None:
        if self.incidence is not None and not self._has_chosen_words:
            self.state.shown_words = choose_words(self.rank_words(N_WORDS), self.incidence)
            self._has_chosen_words = True

    def to_files(self, others: Files) -> dict[str, bytes]:
        """JSON and safetensors, so that loading runs no code. `others` get checksums too."""
        self._choose_words()
        # A topic model has layers with no rows, which older safetensors cannot load.
        weights = {
            name: _narrow(value.cpu().contiguous())
            for name, value in self.network.state_dict().items()
            if value.numel()
        }
        files = save_lexicon(self.lexicon, asdict(self.network.sizes))
        files[_WEIGHTS_FILE] = safetensors.torch.save(weights)
        # An empty file replaces that of any model that was saved in the same folder.
        files |= self.terms.to_files() if self.terms else {TERMS_FILE: b""}
        if self.head and self.encoder:
            files |= {_ENCODER_FOLDER + k: data for k, data in self.encoder.to_files().items()}
            files |= self.head.to_files()
        return self.state.to_files({**files, **others})

    @classmethod
    def from_files(
        cls, files: Files, state: State, spec: ModelSpec, tokenizer: Tokenizer | None
    ) -> "Classifier":
        """Load onto the CPU. The `state` is that of the same files."""
        lexicon, sizes = load_lexicon(files)
        classifier = cls(spec, _load_network(files, spec.network, sizes), lexicon, state, tokenizer)
        if not len(state.labels) == len(state.prior) == classifier.network.sizes.n_labels:
            raise TMNError(f"The labels in {STATE_FILE} do not fit the weights. {REMEDY}")
        classifier.terms = TermModel.from_files(files)
        if spec.sentence and state.labels:
            classifier.head = SentenceHead.from_files(spec.sentence, files)
            names = [name for name in files if name.startswith(_ENCODER_FOLDER)]
            own = {name.removeprefix(_ENCODER_FOLDER): files[name] for name in names}
            classifier.encoder = SentenceEncoder.from_files(own, spec.sentence.prompt)
        return classifier


def _load_network(
    files: Files, spec: NetworkSpec, saved_sizes: dict[str, int]
) -> TopicMemoryNetwork:
    weights = read_file(files, _WEIGHTS_FILE, safetensors.torch.load)
    sizes = read_file(files, LEXICON_FILE, lambda _: Sizes(**saved_sizes))

    # Loading must not use up the caller's random numbers.
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        network = TopicMemoryNetwork(spec, sizes)
    try:
        empty = {name: value for name, value in network.state_dict().items() if not value.numel()}
        network.load_state_dict(empty | weights)
    except RuntimeError as error:
        cause = " ".join(str(error).split("\n", 1)[-1].split())
        raise TMNError(
            f"{_WEIGHTS_FILE} does not fit the model in the pipeline's config. {cause} "
            f"Undo any change to the config's model block. Otherwise: {REMEDY}"
        ) from error
    return network


def _narrow(tensor: Tensor) -> Tensor:
    is_exact = tensor.numel() >= _LARGE_TENSOR and torch.equal(tensor.half().float(), tensor)
    return tensor.half() if is_exact else tensor


@cache
def _keep_forks_from_hanging() -> None:
    """A forked child hangs in torch's thread pool, as under `nlp.pipe(n_process=2)`."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))
