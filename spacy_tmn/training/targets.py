"""Targets for precision and recall: fitting the cut-offs that meet them, and saying their cost."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from ..display.metrics import with_interval
from ..display.progress import Log
from ..errors import TMNError, abridge, warn
from ..evaluation.calibration import (
    fit_min_confidence,
    fit_recall_cut_off,
    label_rows_needed,
    texts_needed,
)
from ..evaluation.metrics import parent_scores, target_scores
from ..evaluation.predictions import Predictions
from ..evaluation.scores import abstention_scores, given_precisions
from ..runtime.decisions import NOVEL_FROM, Calibration, top_label
from ..runtime.labels import match_labels
from ..runtime.model import Model

_FLAGS = {"recall": "--recall", "label_precision": "--label-precision"}
_N_ROUNDS = 3
"""Labels with a recall target can take each other's texts, so they are fitted a few times over."""
_MAX_LABELS_SHOWN = 20

Shown = dict[tuple[str, str | None], float]
"""For each target's kind and label, the lower end of the interval that held-out texts give it."""


@dataclass(frozen=True)
class QualityTargets:
    """What the labels that a model gives should reach. A target of 0 drops an earlier one.

    Attributes:
        precision: The share of all labels given that should be right.
        recall: For some labels, the share of their texts that should get them.
        label_precision: For some labels, how often they should be right when they are given.
    """

    precision: float | None = None
    recall: Mapping[str, float] = field(default_factory=dict)
    label_precision: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.precision is not None:
            _check_share("The precision", self.precision)
        for kind, flag in _FLAGS.items():
            if not isinstance(by_label := getattr(self, kind) or {}, Mapping):
                raise TMNError(
                    f"{kind} takes a dict, such as {{'urgent': 0.95}}, not {by_label!r}."
                )
            for label, share in by_label.items():
                _check_share(f"{flag} for {label!r}", share)
            object.__setattr__(self, kind, {str(k): float(v) for k, v in by_label.items()})

    @classmethod
    def of(cls, source: Any) -> "QualityTargets":
        """Take the targets of a `Calibration`, or of training settings."""
        return cls(source.precision, source.recall, source.label_precision)

    def __bool__(self) -> bool:
        return bool(self.precision or self.recall or self.label_precision)

    def by_label(self) -> Iterator[tuple[str, str, float]]:
        """Yield the kind, the label and the share of each target for a single label."""
        for kind in _FLAGS:
            yield from ((kind, label, share) for label, share in getattr(self, kind).items())

    def without(self, kind: str, label: str) -> "QualityTargets":
        kept: Any = {other: share for other, share in getattr(self, kind).items() if other != label}
        return replace(self, **{kind: kept})

    def add_to(self, earlier: "QualityTargets", labels: Sequence[str]) -> "QualityTargets":
        """Update the `earlier` targets of a model, and spell each label as its `labels` do."""
        merged = {kind: dict(getattr(earlier, kind)) for kind in _FLAGS}
        for kind, name, share in self.by_label():
            if (label := match_labels([name], labels)[name]) not in labels:
                raise TMNError(
                    f"{_FLAGS[kind]} names {name!r}, which is not a label. The labels are: "
                    f"{abridge(map(repr, labels), 30) or 'none'}."
                )
            merged[kind][label] = share
        precision = earlier.precision if self.precision is None else self.precision
        kept = ({k: share for k, share in shares.items() if share} for shares in merged.values())
        return QualityTargets(precision or None, *kept)


def _check_share(name: str, share: Any) -> None:
    if not (isinstance(share, Real) and 0 <= float(share) < 1):
        raise TMNError(f"{name} must lie between 0 and 1, such as 0.95, not {share!r}.")


def cautious_cut_offs(
    calibration: Calibration, targets: QualityTargets, labels: Sequence[str]
) -> Calibration:
    """Set the cut-offs that the probabilities alone suggest, with no held-out text to go by."""
    recall_cut_offs = {label: 1 - share for label, share in targets.recall.items()}
    return replace(
        calibration,
        **vars(targets),
        min_confidence=targets.precision or 0,
        recall_cut_offs=_in_order(recall_cut_offs, labels),
        precision_cut_offs=_in_order(targets.label_precision, labels),
    )


def _in_order(by_label: Mapping[str, float], labels: Sequence[str]) -> tuple[Any, ...] | None:
    return tuple(map(by_label.get, labels)) if by_label else None


def fit_cut_offs(found: Predictions, model: Model) -> tuple[Calibration, Shown]:
    """Add the cut-offs for the targets in a model's calibration, which has none so far.

    Each kind is fitted on the labels that those before it leave: recall, the precision of
    single labels, the precision of all, and parents.

    Args:
        found: What the model says of held-out texts.
    """
    calibration, labels = model.calibration, model.labels
    probs, gold = found.probs[:, : len(labels)], found.gold[:, : len(labels)]
    cut_offs, shown = _fit_recalls(found, calibration.recall)
    calibration = replace(calibration, recall_cut_offs=_in_order(cut_offs, labels))
    given = found.given[:, : len(labels)]
    recalled = calibration.add_recalled(
        np.zeros_like(given), probs, found.has_words, model.multi_label
    )
    given = calibration.add_recalled(given, probs, found.has_words, model.multi_label)
    confidence = np.where(recalled, 1.0, probs)  # No further cut-off takes these labels away.

    cut_offs, kept = {}, given.copy()
    for label, share in calibration.label_precision.items():
        own = np.s_[:, labels.index(label)]
        cut_offs[label], shown["label_precision", label] = fit_min_confidence(
            confidence[own], gold[own], given[own], share
        )
        kept[own] &= confidence[own] >= cut_offs[label]
        confidence[own] = 1.0
    calibration = replace(calibration, precision_cut_offs=_in_order(cut_offs, labels))
    if calibration.precision is None:
        return calibration, shown

    precision = calibration.precision
    cut, shown["precision", None] = fit_min_confidence(confidence, gold, kept, precision)
    calibration = replace(calibration, min_confidence=cut)
    if model.parents:
        is_left = np.asarray(given.any(1) & ~(kept & (confidence >= cut)).any(1))
        probs, gold = found.select(is_left).by_parent(model.parents)
        cut, sure = fit_min_confidence(probs, gold, top_label(probs), precision)
        if sure >= precision:
            calibration = replace(calibration, parent_confidence=cut)
    return calibration, shown


def _fit_recalls(found: Predictions, recall: Mapping[str, float]) -> tuple[dict[str, float], Shown]:
    probs = dict(zip(found.labels, found.probs.T * found.has_words, strict=True))
    cut_offs: dict[str, float] = {}
    shown: Shown = {}
    for label, share in list(recall.items()) * _N_ROUNDS:
        own = probs[label].copy()
        for rival in () if found.multi_label else cut_offs.keys() - {label}:
            own[(probs[rival] >= cut_offs[rival]) & (probs[rival] > probs[label])] = 0
        is_true = found.gold[:, found.labels.index(label)] == 1
        cut_offs[label], shown["recall", label] = fit_recall_cut_off(own[is_true], share)
    return cut_offs, shown


def report_precision(dev: Predictions, model: Model, shown: Shown, log: Log) -> None:
    """Say how many held-out texts get a label under the precision target, and how rightly."""
    calibration, reached = model.calibration, abstention_scores(dev.gold, dev.given)
    if (precision := calibration.precision) is None:
        return
    novel = f" or above a novelty of {NOVEL_FROM:g}" if calibration.familiarity else ""
    log(
        f"Abstaining below a probability of {calibration.min_confidence:.3f}{novel}: of "
        f"{len(dev.texts):,} held-out texts, {with_interval(reached, 'coverage')} get a label, "
        f"with a precision of {with_interval(reached, 'precision')}"
    )
    by_label = given_precisions(dev.gold, dev.given, dev.labels)
    ranked = sorted(by_label.items(), key=lambda item: item[1]["precision"])
    for label, row in ranked[:_MAX_LABELS_SHOWN]:
        log(f"  {label}: {with_interval(row, 'precision')} right of {row['n_given']:,} given")
    below = [repr(k) for k, row in ranked if row["precision"] < calibration.least_precision(k)]
    if below:
        warn(f"At that cut-off, {len(below)} label(s) are below the target: {abridge(below, 10)}.")
    if model.parents:
        reached = parent_scores(dev, model.parents)
        log(
            f"{with_interval(reached, 'parent_coverage')} get at least a parent, with a precision "
            f"of {with_interval(reached, 'parent_precision')}"
        )
    if shown["precision", None] < precision:
        n_texts = len(dev.texts)
        warn(
            f"A precision of {100 * precision:g}% cannot be shown: allowing for chance, "
            f"{n_texts:,} held-out texts show {shown['precision', None]:.1%}, so the cut-off is a "
            f"cautious one. It would take about {max(texts_needed(precision), 2 * n_texts):,} "
            "labels, held out or with --folds. Or correct wrong labels, or ask for less"
            + " of it or of --recall" * bool(calibration.recall)
            + "."
        )


def report_label_targets(
    dev: Predictions,
    calibration: Calibration,
    shown: Shown,
    decide_for: Callable[[QualityTargets], Predictions],
    log: Log,
) -> None:
    """Say what each target for a single label reaches, and what it costs.

    Args:
        decide_for: Gives the same held-out texts their labels under other targets.
    """
    targets = QualityTargets.of(calibration)
    for kind, label, share in targets.by_label():
        plain = decide_for(targets.without(kind, label))
        now, before = (target_scores(found, label) for found in (dev, plain))
        name = f"A {kind.removeprefix('label_')} of {100 * share:g}% for {label!r}"
        cut_offs = (
            calibration.recall_cut_offs if kind == "recall" else calibration.precision_cut_offs
        )
        assert cut_offs is not None
        log(f"{name} gives it from a probability of {cut_offs[dev.labels.index(label)]:.3g}:")
        for key, title in [
            ("recall", f"recall, on {now['support']:,} held-out texts"),
            ("precision", f"precision, of {now['n_given']:,} given"),
            ("others_recall", "texts of the other labels that get theirs"),
        ]:
            without = "none" if before[key] is None else f"{before[key]:.1%}"
            log(f"  {title}: {with_interval(now, key)}, and {without} without this target")
        if shown[kind, label] < share:
            warn(
                f"{name} cannot be shown: allowing for chance, its {now['support']:,} held-out "
                f"texts show {shown[kind, label]:.1%}, so the cut-off is a cautious one. It would "
                f"take about {max(label_rows_needed(share), 2 * now['support']):,} rows with that "
                "label, held out or with --folds. Or correct wrong labels, or ask for less."
            )
