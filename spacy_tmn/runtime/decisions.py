"""The network's outputs, their calibration, and the prediction that is made of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import TMNError
from .kernel import compiled

Array = NDArray[Any]
Mask = NDArray[np.bool_]

_RUNNER_UP_SHARE = 0.25
UNSEEN_PENALTY = 2.8
"""A text loses this much familiarity if none of its words occurred in training."""
NOVEL_FROM = 0.95
"""A model with a precision target abstains on texts whose novelty is above this."""


@dataclass(frozen=True)
class Outputs:
    """What the network says of each text, before calibration.

    Attributes:
        logits: (texts, labels).
        topics: (texts, topics), the mixtures.
        has_words, has_topic_words: Whether the text has any that the model knows.
        familiarity: How much the text looks like those of a known label. It has no unit.
        parts: (texts, parts, labels), what the logits are blended from. The network's is first.
        evidence: (texts, columns, labels), what any feature columns say of the labels.
    """

    logits: NDArray[np.float32]
    topics: NDArray[np.float32]
    has_words: Mask
    has_topic_words: Mask
    familiarity: NDArray[np.float32]
    parts: NDArray[np.float32]
    evidence: Any = None

    def with_part(self, logits: NDArray[Any]) -> "Outputs":
        parts = np.concatenate([self.parts, logits[:, None]], 1)
        return replace(self, logits=self.logits + logits, parts=parts)

    @classmethod
    def join(cls, batches: Sequence["Outputs"]) -> "Outputs":
        columns = zip(*(vars(batch).values() for batch in batches), strict=True)
        joined: Any = (None if parts[0] is None else np.concatenate(parts) for parts in columns)
        return cls(*joined)


def lead(logits: NDArray[Any], *, multi_label: bool) -> Array:
    """Measure how far the top one of each text's (texts, labels) logits leads the others."""
    if not logits.shape[1]:
        return np.zeros(len(logits))
    if multi_label:
        return logits.max(1)
    runner_up, top = np.sort(logits)[:, -2:].T
    mean = logits.sum(1) / logits.shape[1]
    return top - _RUNNER_UP_SHARE * runner_up - (1 - _RUNNER_UP_SHARE) * mean


def margin(logits: NDArray[Any], *, multi_label: bool) -> Array:
    """Measure how far each text's (texts, labels) logits are from another decision."""
    if multi_label:
        return np.abs(logits).min(1)
    runner_up, top = np.sort(logits)[:, -2:].T
    return top - runner_up


def familiarity(logits: NDArray[Any], novelties: Array, *, multi_label: bool) -> Array:
    """Take a penalty for words that training never had off each text's `lead`.

    Args:
        novelties: For each text, the sum of its tokens' rows of `WordInputs.novelties`.
    """
    unseen = novelties[:, 1] / np.maximum(novelties[:, 0], 1e-6)
    return (lead(logits, multi_label=multi_label) - UNSEEN_PENALTY * unseen).astype(np.float32)


def probabilities(logits: Array, *, multi_label: bool) -> Array:
    """Take a sigmoid of each of the (texts, labels) logits, or a softmax of each text's."""
    if multi_label or not logits.shape[-1]:
        return np.exp(-np.logaddexp(0.0, -logits.astype(np.float64)))
    return softmax(logits)


@compiled
def softmax(logits: Array) -> Array:
    """Turn each row of logits into probabilities, in 64 bits."""
    logits = logits.astype(np.float64)
    powers = np.exp(logits - logits.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def top_label(scores: NDArray[Any]) -> Mask:
    """True for the highest of each row of (texts, labels) scores."""
    if not scores.shape[1]:
        return scores.astype(bool)
    return np.arange(scores.shape[1]) == scores.argmax(1)[:, None]


@dataclass(frozen=True)
class Calibration:
    """What `spacy-tmn calibrate` fits. The defaults change nothing."""

    blend: tuple[float, ...] | None = None
    """How much each of `Outputs.parts` counts."""
    temperature: float = 1.0
    """Logits are divided by this."""
    thresholds: tuple[float | None, ...] | None = None
    """For several labels a text: the probability from which each label applies, if fitted."""
    min_confidence: float = 0.0
    """No label is given with less probability than this."""
    precision: float | None = None
    """The precision that `min_confidence` was fitted to reach."""
    familiarity: tuple[float, ...] | None = None
    """Evenly spaced quantiles of how familiar held-out texts looked, from the least."""
    parent_confidence: float | None = None
    """A text without a label still goes to a parent whose labels together are this probable."""
    biases: tuple[float, ...] | None = None
    """Are added to the calibrated logits for counting, and for nothing else."""
    shares: tuple[float, ...] | None = None
    """The labels' mean probabilities among the held-out texts, with those biases."""
    n_held_out: int = 0
    """How many texts those were. It is 0 if that is unknown."""
    recall: dict[str, float] = field(default_factory=dict)
    label_precision: dict[str, float] = field(default_factory=dict)
    """The targets of single labels, which the next two were fitted to reach."""
    recall_cut_offs: tuple[float | None, ...] | None = None
    """For each label, any probability from which a text gets it, whatever else scores higher."""
    precision_cut_offs: tuple[float | None, ...] | None = None
    """For each label, any probability that takes the place of `min_confidence`."""
    feature_weights: tuple[float, ...] | None = None
    """How much each column of `Outputs.evidence` counts."""
    fast_blend: tuple[float, ...] = ()
    """In a cascade, how much each of the parts before the sentence encoder's counts without it."""
    sure_margin: float | None = None
    """The encoder is not run for a text to which the `fast_blend` gives a `margin` above this."""

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Calibration":
        values: Any = {key: tuple(v) if isinstance(v, list) else v for key, v in saved.items()}
        return cls(**values)

    def is_sure(self, parts: Array, multi_label: bool) -> Mask:
        """Tell which texts need no sentence encoder, by their first (texts, parts, labels)."""
        if self.sure_margin is None:
            return np.zeros(len(parts), bool)
        logits = np.array(self.fast_blend, np.float32) @ parts[:, : len(self.fast_blend)]
        return margin(logits, multi_label=multi_label) > self.sure_margin

    def encoder_share(self, parts: Array, multi_label: bool) -> float:
        """Compute the share of these texts for which a cascade runs its sentence encoder."""
        return float(1 - self.is_sure(parts, multi_label).mean())

    def weigh_parts(self, parts: Array, multi_label: bool) -> Array:
        """Return the (texts, parts) factors with which each text's parts are added up."""
        n_parts = parts.shape[1]
        fast = np.pad(self.fast_blend, (0, n_parts - len(self.fast_blend)))
        is_sure = self.is_sure(parts, multi_label)[:, None]
        return np.where(is_sure, fast, self.blend or np.ones(n_parts)).astype(np.float32)

    def blend_parts(self, parts: Array, multi_label: bool) -> Array:
        """Add up (texts, parts, labels) to the logits."""
        if self.sure_margin is None:
            return np.array(self.blend or [1] * parts.shape[1], np.float32) @ parts
        return np.einsum("tp,tpl->tl", self.weigh_parts(parts, multi_label), parts)

    def weigh_evidence(self, evidence: Array) -> Array:
        """Scale (texts, columns, labels) evidence to what it adds to the calibrated logits."""
        return evidence * np.array(self.feature_weights or [1.0])[:, None]

    def scale(self, logits: Array, evidence: Array | None) -> Array:
        """Calibrate the blended logits. Where there is no evidence, they are the text's alone."""
        logits = logits / self.temperature
        return logits if evidence is None else logits + self.weigh_evidence(evidence).sum(1)

    def novelty(self, familiarity: NDArray[Any]) -> NDArray[np.float64] | None:
        """The share of held-out texts that looked more familiar than each of these."""
        if self.familiarity is None:
            return None
        return np.interp(familiarity, *_novelty_curve(self.familiarity))

    def is_too_novel(self, novelty: NDArray[Any]) -> Mask:
        """Tell which texts to abstain on. Only a model with a precision target has any."""
        return (novelty > NOVEL_FROM) & (self.precision is not None)

    def fill_thresholds(self, default: float, n_labels: int) -> list[float]:
        """List each label's threshold, which is the `default` unless another was fitted."""
        return _fill(self.thresholds, default, n_labels)

    def least_precision(self, label: str) -> float:
        """Return the precision that is expected of a label. Its own targets come first."""
        general = 0 if label in self.recall else self.precision or 0
        return self.label_precision.get(label, general)

    def prefer(self, probs: Array, multi_label: bool, threshold: float = 0.5) -> Mask:
        """Choose among (texts, labels), however unsure. `threshold` is used if none were fitted."""
        if multi_label:
            return probs >= np.asarray(self.fill_thresholds(threshold, probs.shape[1]))
        return top_label(probs)

    def decide(self, probs: Array, multi_label: bool, threshold: float = 0.5) -> Mask:
        """Choose the preferred labels that are probable enough for the precision targets."""
        least: Any = self.min_confidence
        if self.precision_cut_offs:
            least = _fill(self.precision_cut_offs, least, probs.shape[1])
        preferred = self.prefer(probs, multi_label, threshold)
        return preferred & (probs >= least) if least else preferred

    def add_recalled(self, given: Mask, probs: Array, has_words: Mask, multi_label: bool) -> Mask:
        """Give a label to each text that passes its recall cut-off.

        Where a text has one label, the most probable of those takes the place of any other.
        """
        if self.recall_cut_offs is None:
            return given
        passes = has_words[:, None] & (probs >= _fill(self.recall_cut_offs, np.inf, probs.shape[1]))
        if multi_label:
            return given | passes
        return np.where(passes.any(1, keepdims=True), top_label(probs * passes), given)


@lru_cache(maxsize=16)
def _novelty_curve(quantiles: tuple[float, ...]) -> tuple[Array, Array]:
    return np.array(quantiles), np.linspace(1, 0, len(quantiles))


def _fill(own: Sequence[float | None] | None, default: float, n_labels: int) -> list[float]:
    return [default if value is None else value for value in own or [None] * n_labels]


@dataclass(frozen=True)
class Prediction:
    """The answers for some texts, one row each.

    Attributes:
        labels: The model's labels, in the order of the columns.
        probabilities: (texts, labels), as in `doc.cats`.
        decisions: (texts, labels), true where a text is given a label.
        topics: (texts, topics), as in `doc._.topics`.
        novelty: As in `doc._.novelty`, or None for a model without it.
        familiarity: The score that novelty is the reversed rank of.
        has_topic_words: False for a text with no topic word, which gets the mean mixture.
        parents: `predicted_parent` as an array, or None for a model whose labels have no parents.
    """

    labels: list[str]
    probabilities: NDArray[np.float64]
    decisions: Mask
    topics: NDArray[np.float32]
    novelty: NDArray[np.float64] | None
    familiarity: NDArray[np.float32]
    has_topic_words: Mask
    parents: Array | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.topics)

    @cached_property
    def predicted_labels(self) -> list[list[str]]:
        """A list of labels for each text, which is empty if the model abstains."""
        given: list[list[str]] = [[] for _ in range(len(self))]
        rows, columns = np.nonzero(self.decisions)
        for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
            given[row].append(self.labels[column])
        return given

    @cached_property
    def confidence(self) -> NDArray[np.float64]:
        """The probability of each text's surest label or, if it gets none, of its best."""
        candidates = self.decisions | ~self.decisions.any(1, keepdims=True)
        return self.probabilities.max(1, where=candidates, initial=0)

    @cached_property
    def predicted_parent(self) -> list[str | None]:
        """The parent of each text's label. A text that is unsure between siblings has one too."""
        return [None] * len(self) if self.parents is None else self.parents.tolist()

    def to_frame(self) -> Any:
        """A pandas DataFrame with the columns of `spacy-tmn predict`, less the topic's name.

        If the texts were given as a pandas Series or DataFrame, it has their index.
        """
        try:
            import pandas
        except ImportError as error:
            raise TMNError("to_frame needs pandas: pip install pandas") from error
        leading = pandas.Series(self.topics.argmax(1), dtype="Int64").where(self.has_topic_words)
        columns = {
            "labels": self.predicted_labels,
            **({} if self.parents is None else {"parent": self.predicted_parent}),
            "confidence": self.confidence if self.labels else None,
            "novelty": self.novelty,
            "topic": leading,
            **{f"cats.{k}": p for k, p in zip(self.labels, self.probabilities.T, strict=True)},
        }
        frame = pandas.DataFrame({f"predicted_{name}": values for name, values in columns.items()})
        return frame.set_axis(vars(self).get("_index", frame.index))

    def remember_index(self, texts: Any) -> None:
        """Keep the index of pandas `texts` for `to_frame`. It is not one of the public fields."""
        if hasattr(texts, "iloc"):
            vars(self)["_index"] = texts.index
