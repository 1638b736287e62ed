"""The default network for inference, in NumPy.

Before the pooling, what it computes for a word depends on that word alone. So each word has
a row in a table, and a text costs a gather, a sum and a max. Shapes: N words, B texts, E the
width of a word, F filters a window, K topics, V topic words, L labels.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.numpy

from .decisions import Array, Mask, familiarity, softmax
from .files import Files, read_file
from .kernel import compiled
from .lexicon import WordInputs
from .vectors import Floats, Ints, group_by_length, sum_rows

NETWORK_FILE = "network.safetensors"
_MAX_SUM = np.iinfo(np.int16).max
_HEADROOM = 2.5
"""A word's products may be this many times the largest among common words, and are then clipped."""
_SEGMENT_WORDS = 4096
"""A long text is read this many words at a time, so that memory does not grow with it."""


@dataclass(frozen=True)
class FoldedNetwork:
    """The trained weights, with every product that needs no input already taken.

    Attributes:
        project: (vector width, E), from a frozen vector to a word.
        residuals, characters: (words + 1, E) and (characters + 1, E), or no rows at all.
        affinities: (V + 1, K), each topic word's bias in a hop. The last row is for other words.
        sources, targets: (hops, E, K) and (hops, K, E), the memory's scaled matrices.
        filters: (blocks, E, F). A window has one block for each of its words, from the last.
        windows: The number of blocks of each window.
        from_pooled, from_sum, from_matches, from_mixture: The last layer's weights, as
            (windows × F, L), (E, L), (K, L) and (K, L).
        topic_vectors: (V + 1, width). The last row is zeros.
        to_hidden, to_mean: The topic encoder's layers. The first also gives K cosines.
        ranked_words: (K, some), the ids of each topic's most relevant words.
    """

    project: Floats
    residuals: Floats
    characters: Floats
    affinities: Floats
    sources: Floats
    targets: Floats
    filters: Floats
    windows: Ints
    from_pooled: Floats
    from_sum: Floats
    from_matches: Floats
    from_mixture: Floats
    bias: Floats
    topic_vectors: Floats
    to_hidden: Floats
    hidden_bias: Floats
    to_mean: Floats
    mean_bias: Floats
    mean_mixture: Floats
    ranked_words: Ints

    def to_files(self) -> dict[str, bytes]:
        arrays = {name: _narrow(array) for name, array in vars(self).items()}
        return {NETWORK_FILE: safetensors.numpy.save(arrays)}

    @classmethod
    def from_files(cls, files: Files) -> "FoldedNetwork":
        arrays = read_file(files, NETWORK_FILE, safetensors.numpy.load)
        for name, array in arrays.items():
            arrays[name] = array.astype(np.float32) if array.dtype == np.float16 else array
        return cls(**arrays)

    def read_words(self, inputs: WordInputs) -> tuple[Floats, list[Floats]]:
        """Find the (N, E) words after the memory, and each hop's (N, K) matrix P."""
        words, word_ids = inputs.vectors @ self.project, inputs.word_ids
        if len(self.residuals) and word_ids.any():
            words += self.residuals[word_ids[:, 0]] * (word_ids[:, :1] > 0)
        if len(self.characters):
            known = (word_ids[:, 1:] > 0).astype(np.float32)
            weights = known / np.sqrt(known.sum(1, keepdims=True).clip(min=1))
            words += np.einsum("nc,nce->ne", weights, self.characters[word_ids[:, 1:]])
        affinities, matches = self.affinities[inputs.topic_ids], []
        for source, target in zip(self.sources, self.targets, strict=True):
            matches.append(0.5 + 0.5 * np.tanh(0.5 * (words @ source + affinities)))
            words += matches[-1] @ target
        return words, matches

    def choose_unit(self, words: Floats) -> np.float32:
        """Choose the step in which products are kept, so that a window's sum fits in 16 bits."""
        largest = np.abs(words @ self.filters).max(initial=1e-6)
        return np.float32(
            2 ** np.ceil(np.log2(_HEADROOM * largest * self.windows.max() / _MAX_SUM))
        )

    def tabulate(
        self, words: Floats, matches: list[Floats], unit: np.float32
    ) -> tuple[Array, Floats]:
        """Find the words' (N, blocks, F) products with the filters, and their (N, 2L) direct terms.

        The products are whole numbers of the `unit`. That halves the memory that a text has to
        read, and moves a probability by about 0.0001.
        """
        products, limit = (words / unit) @ self.filters, _MAX_SUM // self.windows.max()
        np.rint(products.clip(-limit, limit, out=products), out=products)
        of_matches = matches[-1] @ self.from_matches if matches else 0 * words @ self.from_sum
        return products.swapaxes(0, 1), np.hstack([words @ self.from_sum, of_matches])

    def make_scorer(self, unit: np.float32, multi_label: bool) -> "Scorer":
        """Make what scores texts from rows that were tabulated in this `unit`."""
        # The topic encoder's first layer is linear but for a norm, so it is applied to each word.
        topic_rows = np.hstack([self.topic_vectors, self.topic_vectors @ self.to_hidden])
        topic_units = np.abs(topic_rows).max(0).clip(min=1e-12) / np.float32(_MAX_SUM)
        return Scorer(
            self.windows,
            np.rint(topic_rows / topic_units).astype(np.int16),
            topic_units,
            self.hidden_bias,
            self.to_mean,
            self.mean_bias,
            self.mean_mixture,
            np.vstack([unit * self.from_pooled, self.from_mixture]).T.copy(),
            self.bias,
            multi_label,
        )

    def attribute(
        self,
        words: Floats,
        matches: list[Floats],
        products: Array,
        unit: np.float32,
        mixture: Floats,
        direction: Floats,
    ) -> tuple[Floats, Floats]:
        """Find each word's and each topic's term of `direction` · logits, for one text's words."""
        shares = words @ self.from_sum @ direction / np.sqrt(len(words))
        weights = unit * (self.from_pooled @ direction).reshape(len(self.windows), -1)
        blocks = iter(products.swapaxes(0, 1))
        for output, weight in zip(_convolve(products, self.windows), weights, strict=True):
            # A filter counts where it peaks, and equal peaks share it.
            peaks = (output == output.max(0)) & (output > 0)
            flows = peaks * weight / peaks.sum(0).clip(min=1)
            for lag in range(len(output) - len(words) + 1):
                shares += (next(blocks) * flows[lag : lag + len(words)]).sum(1)
        topics = mixture * (self.from_mixture @ direction)
        if matches:
            topics += matches[-1].mean(0) * (self.from_matches @ direction)
        return shares, topics


@compiled
@dataclass(frozen=True)
class Scorer:
    """Scores texts that lie end to end, as rows of a table.

    Attributes:
        topic_rows, topic_units: (V + 1, width + hidden + K) whole numbers, and each column's unit:
            a topic word's vector, and its products with `to_hidden`.
        output: (L, windows × F + K), the last layer's weights for the pooled filters and for θ.

    The others are those of `FoldedNetwork`.
    """

    windows: Ints
    topic_rows: Array
    topic_units: Floats
    hidden_bias: Floats
    to_mean: Floats
    mean_bias: Floats
    mean_mixture: Floats
    output: Floats
    bias: Floats
    multi_label: bool

    def __call__(
        self, products: Array, addends: Floats, rows: Ints, topic_ids: Ints, lengths: Ints
    ) -> tuple[Floats, Floats, Mask, Mask, Floats]:
        """Find the first five fields of `Outputs`.

        Args:
            products, addends: The table. A row of addends is a word's direct terms, its
                `WordInputs.novelties`, and 1. Row 0 stands for words without a vector.
            rows, topic_ids: Each token's row, and its topic word or -1.
        """
        owners = np.arange(len(lengths)).repeat(lengths)
        has_topic_words = np.bincount(owners, topic_ids >= 0, len(lengths)) > 0
        mixtures = self._mix(sum_rows(self.topic_rows, topic_ids, lengths) * self.topic_units)
        mixtures[~has_topic_words] = self.mean_mixture

        n_labels, sums = len(self.bias), sum_rows(addends, rows, lengths)
        of_words, of_matches, novelties, n_words = np.split(sums, [n_labels, -3, -1], 1)
        pooled, sizes = _pool(products, self.windows, rows, lengths), np.maximum(n_words, 1)
        logits = np.hstack([pooled, mixtures]) @ self.output.T + self.bias
        logits += of_words / np.sqrt(sizes) + of_matches / sizes
        familiar = familiarity(logits, novelties, multi_label=self.multi_label)
        return logits, mixtures, n_words[:, 0] > 0, has_topic_words, familiar

    def _mix(self, sums: Floats) -> Floats:
        """Find the (B, K) θ from the sums of the texts' topic rows."""
        n_hidden, n_topics = self.to_mean.shape
        vectors, hidden, cosines = np.split(sums, [-n_hidden - n_topics, -n_topics], 1)
        norms = np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
        hidden = np.maximum(hidden / norms + self.hidden_bias, 0)
        mean = hidden @ self.to_mean + cosines / norms + self.mean_bias
        return softmax(mean).astype(np.float32)


def _pool(products: Array, windows: Ints, rows: Ints, lengths: Ints) -> Array:
    """Find each filter's highest output in each text, or 0. Row 0 is skipped."""
    peaks = np.zeros((len(lengths), len(windows), products.shape[2]), np.int16)
    overlap = int(windows.max()) - 1
    for texts, own in group_by_length(rows, lengths, rows > 0):
        for start in range(0, own.shape[1], _SEGMENT_WORDS):
            # Segments overlap, and a window that a segment's edge cuts short is left out.
            lead, end = min(start, overlap), start + _SEGMENT_WORDS
            whole = slice(lead, lead + _SEGMENT_WORDS if end < own.shape[1] else None)
            outputs = _convolve(products[own.T[start - lead : end]], windows)
            found = np.stack([output[whole].max(0) for output in outputs], 1)
            peaks[texts] = np.maximum(peaks[texts], found)
    return peaks.reshape(len(lengths), len(windows) * products.shape[2])


def _convolve(products: Array, windows: Ints) -> list[Array]:
    """Turn (words, ..., blocks, F) products into each window's (places, ..., F) outputs.

    An output is at the place where its window ends.
    """
    n_words, outputs, blocks = len(products), [], np.moveaxis(products, -2, 0)
    for own in np.split(blocks, windows.cumsum()[:-1]):
        outputs.append(np.zeros((n_words + len(own) - 1, *own.shape[2:]), products.dtype))
        for lag, block in enumerate(own):
            outputs[-1][lag : lag + n_words] += block
    return outputs


def _narrow(array: Any) -> Any:
    """Return the array in 16 bits, if that loses nothing."""
    array = np.ascontiguousarray(array)
    is_exact = array.dtype == np.float32 and (array.astype(np.float16) == array).all()
    return array.astype(np.float16) if is_exact else array
