"""Each period's shares, which of them have changed by more than chance, and since when."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...evaluation.intervals import share_interval
from ...evaluation.shares import Tally, bias_variance
from ...evaluation.topics import varied
from ...runtime.decisions import Array
from ..count.estimates import estimate
from ..count.tally import Sample, Tallier
from .steps import least_score, split_at, step_scores

_FALSE_ALARMS = {"labels": 0.04, "topics": 0.005, "abstention": 0.0025, "novelty": 0.0025}
"""The chance of reporting any change of each kind where there is none. Labels matter most."""
_SEEN_BIAS = {"labels": 0.15, "topics": 0.3}
"""The standard deviation of the log-odds between texts that a model was trained on and others."""
_LEAST_OWN = 0.5
"""A change of which less than this share is left beside the stronger ones is their effect."""
_N_EXAMPLES = 3


@dataclass(frozen=True)
class Timeline:
    """A file's periods, in order.

    Attributes:
        days: Each period's days that have texts. Against a baseline there are none.
        all: A tally of each period's texts.
        known: The same without the texts of emerging groups, which fit no label or topic.
        unseen: The same again without the texts that the model was trained on.
        sample: Of the `known` texts.
        periods: The period of each text of the `sample`.
    """

    names: list[str]
    days: list[list[str]]
    all: Tally
    known: Tally
    unseen: Tally
    sample: Sample
    periods: Array


class Change(NamedTuple):
    """A share that differs from the period `start` on. `score` is a z score with a sign."""

    kind: str
    column: int
    start: int
    score: float


def summarize(tallier: Tallier, timeline: Timeline, name: str, periods: slice) -> dict[str, Any]:
    """Describe some periods by their number of texts and their shares."""
    tally, model = timeline.all[periods].total(), tallier.model
    n_texts = tally.n_texts.item()
    row: dict[str, Any] = {
        "period": name,
        "dates": _first_and_last(timeline.days[periods]),
        "n_texts": int(n_texts),
        "n_seen": int(tally.n_seen.item()),
    }
    for kind in ("labels", "topics"):
        shares = zip(_names(tallier, kind), _counts(tallier, tally, kind)[0] / n_texts, strict=True)
        row[kind] = {name: float(share) for name, share in sorted(shares) if share}
    for kind in ("abstention", "novelty"):
        if _names(tallier, kind):
            row[kind] = _counts(tallier, tally, kind).item() / n_texts

    row["estimates"], row["intervals"] = {}, {}
    if model.labels:
        found = estimate(tallier, timeline.known[periods].total())
        for column, label in enumerate(model.labels):
            row["estimates"][label] = float(found.counts[0, column] / n_texts)
            bounds = found.low[0, column], found.high[0, column]
            row["intervals"][label] = [float(bound / n_texts) for bound in bounds]
    return row


def find_changes(tallier: Tallier, timeline: Timeline, starts: Array) -> list[dict[str, Any]]:
    """Find the changes that began at one of the periods `starts`, the largest first."""
    kept: list[Change] = []
    for kind in _FALSE_ALARMS:
        for change in _test(tallier, timeline, kind, starts):
            causes = [cause for cause in kept if cause.kind == "labels"]
            if not _is_effect(tallier, timeline, change, causes):
                kept.append(change)

    def size(row: dict[str, Any]) -> float:
        return row.get("after_estimate", row["after"]) - row.get("before_estimate", row["before"])

    rows = [_describe(tallier, timeline, change) for change in kept]
    rows = [row for row, change in zip(rows, kept, strict=True) if size(row) * change.score > 0]
    return sorted(rows, key=lambda row: -abs(size(row)))


def _names(tallier: Tallier, kind: str) -> list[str]:
    """Name the shares of one kind that a model has."""
    model = tallier.model
    return {
        "labels": model.labels,
        "topics": [topic["name"] for topic in tallier.topics],
        "abstention": ["no label"] if model.labels else [],
        "novelty": ["novel"] if model.calibration.familiarity else [],
    }[kind]


def _counts(tallier: Tallier, tally: Tally, kind: str) -> Array:
    """Get the (rows, names) counts of the model's answers."""
    return {
        "labels": tally.given[:, tallier.labels],
        "topics": tally.topics,
        "abstention": tally.given[:, -1:],
        "novelty": tally.n_novel + tally.n_wordless,
    }[kind]


def _evidence(tallier: Tallier, tally: Tally, kind: str) -> Array:
    """Get the sums that are tested. A label's probabilities show a change sooner than its count."""
    return tally.expected[:, tallier.labels] if kind == "labels" else _counts(tallier, tally, kind)


def _tested(timeline: Timeline, kind: str) -> Tally:
    """A model is sure of the texts that it was trained on, so those cannot show its doubts."""
    return timeline.known if kind in _SEEN_BIAS else timeline.unseen


def _test(tallier: Tallier, timeline: Timeline, kind: str, starts: Array) -> list[Change]:
    """Find the shares of one kind that have changed by more than chance, the strongest first."""
    if not _names(tallier, kind):
        return []
    tally = _tested(timeline, kind)
    sums, whole = _evidence(tallier, tally, kind), tally.total()
    mean = whole.per_text(sums.sum(0))
    of_counts = (mean * (1 - mean)).clip(1e-12)  # The variance of a text that counts 0 or 1.
    of_text, bias = of_counts, (_SEEN_BIAS.get(kind, 0) * of_counts) ** 2
    if kind == "labels":
        of_text = (of_counts - whole.per_text(whole.variance)[:, tallier.labels]).clip(1e-12)
        unseen = timeline.unseen.total().of_classes(tallier.labels)
        n_held_out = tallier.model.calibration.n_held_out
        log_odds = bias_variance(unseen, n_held_out, _SEEN_BIAS[kind])
        bias = unseen.per_text(unseen.variance) ** 2 * log_odds

    # The model's bias counts as far as one side has more texts that it was trained on.
    n_before, n_after = np.clip(split_at(tally.n_texts, starts), 1, None)
    seen_before, seen_after = split_at(tally.n_seen, starts)
    seen_gap = seen_before / n_before - seen_after / n_after
    sampling = 1 / n_before + 1 / n_after
    variance = of_text * sampling + seen_gap**2 * bias
    scores = step_scores(sums, tally.n_texts, starts) * np.sqrt(of_counts * sampling / variance)

    limit = least_score(_FALSE_ALARMS[kind], len(starts) * int(np.count_nonzero(mean)))
    changes = [
        Change(kind, column, int(starts[row]), float(scores[row, column]))
        for column, row in enumerate(np.abs(scores).argmax(0))
        if abs(scores[row, column]) > limit
    ]
    # Of two labels, one falls just as the other rises. The rise comes first.
    return sorted(changes, key=lambda change: (-round(abs(change.score), 2), change.score < 0))


def _is_effect(tallier: Tallier, timeline: Timeline, change: Change, causes: list[Change]) -> bool:
    """Tell whether a change is mostly what the `causes`, which are labels' changes, bring along.

    If only a label's share changes, any other mean moves along its regression on that label's
    probability. A label that the model confuses with a rising one seems to rise too, and the
    other labels' shares fall to make room.
    """
    earlier = timeline.sample.tally[timeline.periods < change.start]
    if not causes or len(earlier.n_texts) < 2:
        return False
    columns = [cause.column for cause in causes]
    of_causes = earlier.expected[:, columns]
    own = _evidence(tallier, earlier, change.kind)[:, change.column]
    slopes = np.linalg.lstsq(of_causes - of_causes.mean(0), own - own.mean(), rcond=None)[0]

    tally = _tested(timeline, change.kind)
    before, after = tally[: change.start].total(), tally[change.start :].total()

    def difference(kind: str) -> Array:
        means = [side.per_text(_evidence(tallier, side, kind))[0] for side in (before, after)]
        return means[1] - means[0]

    explained = difference("labels")[columns] @ slopes
    return bool(1 - explained / difference(change.kind)[change.column] < _LEAST_OWN)


def _describe(tallier: Tallier, timeline: Timeline, change: Change) -> dict[str, Any]:
    from scipy.stats import norm

    kind, column = change.kind, change.column
    name, since = _names(tallier, kind)[column], timeline.names[change.start]
    row: dict[str, Any] = {"kind": kind, "name": name, "since": since}
    for side, periods in [("before", slice(change.start)), ("after", slice(change.start, None))]:
        tally = _tested(timeline, kind)[periods].total()
        count, n_texts = (
            round(_counts(tallier, tally, kind)[0, column]),
            round(tally.n_texts.item()),
        )
        row[side] = count / n_texts
        row[f"{side}_interval"] = share_interval(count, n_texts)
        row[f"{side}_count"], row[f"{side}_n_texts"] = count, n_texts
        row[f"{side}_dates"] = _first_and_last(timeline.days[periods])
        if kind == "labels":
            found = estimate(tallier, tally)
            share, *interval = (float(n[0, column] / n_texts) for n in vars(found).values())
            row[f"{side}_estimate"], row[f"{side}_interval"] = share, interval
    return row | {
        "p": float(2 * norm.sf(abs(change.score))),
        "words": tallier.topics[column]["words"] if kind == "topics" else [],
        "texts": _examples(tallier, timeline, change),
    }


def _examples(tallier: Tallier, timeline: Timeline, change: Change) -> list[str]:
    """Draw texts from the side that has more of them. The surest ones would hide a mistake."""
    tally, texts = timeline.sample.tally, timeline.sample.texts
    marks = tally.top if change.kind == "labels" else _counts(tallier, tally, change.kind)
    is_on_side = (timeline.periods >= change.start) == (change.score > 0)
    rows = np.flatnonzero(marks[:, change.column] * is_on_side)
    return [
        texts[n] for n in varied(np.random.default_rng(0).permutation(rows), texts, _N_EXAMPLES)
    ]


def _first_and_last(days: list[list[str]]) -> list[str]:
    return days[0][:1] + days[-1][-1:]
