"""The default network for inference, in NumPy.

Before the pooling, what it computes for a word depends on that word alone. So each word has
a row in a table, and a text costs a gather, a sum and a max. Shapes: N words, B texts, E the
width of a word, F filters a window, K topics, V topic words, L labels.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import safetensors.numpy

from .files import Files, read_file
from .vectors import Floats, Ints, starts_of

NETWORK_FILE = "network.safetensors"
_GROUP_TEXTS = 192
"""The running sums of this many texts stay in the processor's cache."""
_FEW_TEXTS = 6
"""With fewer texts than this, it is quicker to read them one by one than side by side."""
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

    def read_words(
        self, vectors: Floats, word_ids: Ints, topic_ids: Ints
    ) -> tuple[Floats, list[Floats]]:
        """The (N, E) words after the memory, and each hop's (N, K) matrix P."""
        words = vectors @ self.project
        if len(self.residuals):
            words += self.residuals[word_ids[:, 0]] * (word_ids[:, :1] > 0)
        if len(self.characters):
            known = (word_ids[:, 1:] > 0).astype(np.float32)
            weights = known / np.sqrt(known.sum(1, keepdims=True).clip(min=1))
            words += np.einsum("nc,nce->ne", weights, self.characters[word_ids[:, 1:]])
        affinities, matches = self.affinities[topic_ids], []
        for source, target in zip(self.sources, self.targets, strict=True):
            matches.append(0.5 + 0.5 * np.tanh(0.5 * (words @ source + affinities)))
            words += matches[-1] @ target
        return words, matches

    def tabulate(self, words: Floats, matches: list[Floats]) -> tuple[Floats, Floats]:
        """The words' (blocks, N, F) products with the filters, and their (N, 2L) direct terms."""
        of_matches = matches[-1] @ self.from_matches if matches else 0 * words @ self.from_sum
        return words @ self.filters, np.hstack([words @ self.from_sum, of_matches])

    def classify(
        self, products: Floats, direct: Floats, rows: Ints, lengths: Ints, mixtures: Floats
    ) -> Floats:
        """The (B, L) logits of texts that lie end to end, as `rows` of the two tables."""
        logits = mixtures @ self.from_mixture + self.bias
        sums, starts = sum_rows(direct, rows, lengths), starts_of(lengths)
        order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
        for group in _groups(order, lengths):
            if len(group) == 1:
                own = rows[starts[group[0]] :][: lengths[group[0]]]
                pooled = np.maximum(self._pool_one(products, own), 0)
            else:
                pooled = self._pool(products, rows, starts[group], lengths[group])
            logits[group] += pooled @ self.from_pooled
        n_labels, sizes = len(self.bias), np.maximum(lengths, 1, dtype=np.float32)[:, None]
        logits += sums[:, :n_labels] / np.sqrt(sizes) + sums[:, n_labels:] / sizes
        return logits

    def convolve(self, products: Floats, rows: Ints) -> list[Floats]:
        """For each window, the (places, F) outputs for one text, by the place where they end."""
        outputs, taken = [], iter(products.take(rows, 1))
        for window in self.windows.tolist():
            outputs.append(np.zeros((len(rows) + window - 1, products.shape[2]), np.float32))
            for lag in range(window):
                outputs[-1][lag : lag + len(rows)] += next(taken)
        return outputs

    def _pool_one(self, products: Floats, rows: Ints) -> Floats:
        """`convolve` and a max for one text."""
        if len(rows) <= _SEGMENT_WORDS:
            return np.concatenate([out.max(0) for out in self.convolve(products, rows)])
        peaks = []
        for start in range(0, len(rows), _SEGMENT_WORDS):
            # The segments overlap, and a window that a segment's edge cuts short is left out.
            lead, end = min(start, self.windows.max() - 1), start + _SEGMENT_WORDS
            whole = slice(lead, lead + _SEGMENT_WORDS if end < len(rows) else None)
            outputs = self.convolve(products, rows[start - lead : end])
            peaks.append(np.concatenate([out[whole].max(0) for out in outputs]))
        return np.max(peaks, 0)

    def _pool(self, products: Floats, rows: Ints, starts: Ints, lengths: Ints) -> Floats:
        """`convolve`, a max and a ReLU for many texts, the longest first, one place at a time."""
        counts = (lengths[:, None] > np.arange(lengths[0])).sum(0).tolist()
        columns = [rows[starts[:count] + place] for place, count in enumerate(counts)]
        pooled, first = [], 0
        for window in self.windows.tolist():
            best = np.zeros((len(lengths), products.shape[2]), np.float32)
            for end in range(len(columns) + window - 1):
                # The earliest word of a window is there in the most texts.
                lags = range(min(end, window - 1), max(-1, end - len(columns)), -1)
                total = products[first + lags[0]].take(columns[end - lags[0]], 0)
                for lag in lags[1:]:
                    total[: counts[end - lag]] += products[first + lag].take(columns[end - lag], 0)
                np.maximum(best[: len(total)], total, out=best[: len(total)])
            pooled.append(best)
            first += window
        return np.hstack(pooled)

    def mixtures(self, topic_ids: Ints, counts: Ints) -> Floats:
        """The (B, K) θ of texts whose topic words lie end to end, `counts` of them each."""
        sums = sum_rows(self.topic_vectors, topic_ids, counts)
        norms = np.sqrt(np.einsum("ij,ij->i", sums, sums))[:, None]
        sums /= np.maximum(norms, 1e-12)
        products, width = sums @ self.to_hidden, len(self.hidden_bias)
        hidden = products[:, :width]
        hidden += self.hidden_bias
        mean = np.maximum(hidden, 0, out=hidden) @ self.to_mean
        mean += products[:, width:] + self.mean_bias
        powers = np.exp(mean - mean.max(1, keepdims=True))
        return np.where(
            counts[:, None] > 0, powers / powers.sum(1, keepdims=True), self.mean_mixture
        )

    def attribute(
        self, words: Floats, matches: list[Floats], mixture: Floats, direction: Floats
    ) -> tuple[Floats, Floats]:
        """Each word's and each topic's term of `direction` · logits, for one text's words."""
        products, places = words @ self.filters, np.arange(len(words))
        shares = words @ self.from_sum @ direction / np.sqrt(len(words))
        weights = (self.from_pooled @ direction).reshape(len(self.windows), -1)
        blocks = iter(products)
        for output, weight in zip(self.convolve(products, places), weights, strict=True):
            # A filter counts where it peaks, and equal peaks share it.
            peaks = (output == output.max(0)) & (output > 0)
            flows = peaks * weight / peaks.sum(0).clip(min=1)
            for lag in range(len(output) - len(words) + 1):
                shares += (next(blocks) * flows[lag : lag + len(words)]).sum(1)
        topics = mixture * (self.from_mixture @ direction)
        if matches:
            topics += matches[-1].mean(0) * (self.from_matches @ direction)
        return shares, topics


def _narrow(array: Any) -> Any:
    """Return the array in 16 bits, if that loses nothing."""
    array = np.ascontiguousarray(array)
    is_exact = array.dtype == np.float32 and (array.astype(np.float16) == array).all()
    return array.astype(np.float16) if is_exact else array


def sum_rows(table: Floats, rows: Ints, lengths: Ints) -> Floats:
    """The sum of each text's rows. `np.add.reduceat` is several times as slow."""
    sums, starts = np.zeros((len(lengths), table.shape[1]), np.float32), starts_of(lengths)
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    for group in _groups(order, lengths):
        first, sizes = starts[group], lengths[group]
        if len(group) == 1:
            own = rows[first[0] :][: sizes[0]]
            parts = (own[at : at + _SEGMENT_WORDS] for at in range(0, len(own), _SEGMENT_WORDS))
            sums[group] = sum(table.take(part, 0).sum(0, dtype=np.float64) for part in parts)
            continue
        total = table.take(rows[first], 0)
        for place, count in enumerate((sizes[:, None] > np.arange(1, sizes[0])).sum(0).tolist(), 1):
            total[:count] += table.take(rows[first[:count] + place], 0)
        sums[group] = total
    return sums


def _groups(order: Ints, lengths: Ints) -> list[Ints]:
    """Cut the texts, in `order` from the longest, into groups. A far longer text goes alone."""
    n_alone = 0
    while n_alone < len(order) and (
        n_alone + _FEW_TEXTS > len(order)
        or lengths[order[n_alone]] > _FEW_TEXTS * lengths[order[n_alone + _FEW_TEXTS - 1]]
    ):
        n_alone += 1
    starts = [*range(n_alone), *range(n_alone, len(order), _GROUP_TEXTS), len(order)]
    return [order[start:end] for start, end in pairwise(starts)]
