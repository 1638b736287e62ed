"""Each period's shares, which of them have changed by more than chance, and since when."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...evaluation.intervals import share_interval
from ...evaluation.topics import varied
from ...runtime.decisions import Array, Mask
from ..count.estimates import Estimator, Part, why_uncorrected
from ..count.traffic import NO_LABEL, NOVEL
from .timeline import Timeline

_SIGNIFICANT = 0.05
_LEAST_KEPT = 0.5
"""If less than this share of a label's change is left once it is corrected, it is another's."""
_N_EXAMPLES = 3


class Change(NamedTuple):
    """A `column` of the counts whose share differs from the period `start` on."""

    column: int
    start: int
    p: float


class Shares:
    """The plain and the corrected shares of a `timeline`.

    Args:
        is_grouped: Which texts of its sample are of a new group, and so of no known label.
    """

    def __init__(self, timeline: Timeline, is_grouped: Mask) -> None:
        self._timeline, self._traffic, self._is_known = timeline, timeline.traffic, ~is_grouped
        model, rows = self._traffic.model, np.flatnonzero(is_grouped)
        grouped = np.zeros(timeline.counts.shape)
        np.add.at(grouped, timeline.periods[rows], timeline.marks[rows])
        self._known = (
            (timeline.counts - grouped / timeline.rates[:, None]).round().clip(0).astype(int)
        )
        reason = why_uncorrected(model)
        self._estimator = None if reason else Estimator(self._traffic, self._part(slice(None)))
        self.notes = [
            f"The labels' shares are plain counts, because {reason}."
            if reason
            else "The labels' shares are corrected for the model's errors, on the assumption that "
            "each label's texts are like those that it was tested on."
        ] * bool(model.labels)
        self.notes += ["Texts of a new group count for no label or topic."] * bool(len(rows))

    def summarize(self, name: str, periods: slice) -> dict[str, Any]:
        """The number of texts in some `periods`, and their shares by kind and name."""
        counts, model = self._timeline.counts[periods].sum(0), self._traffic.model
        shares = dict(zip(self._traffic.columns, (counts / counts[0]).tolist(), strict=True))
        row: dict[str, Any] = {
            "period": name,
            "n_texts": int(counts[0]),
            "labels": {},
            "topics": {},
        }
        for (kind, item), share in sorted(shares.items()):
            if share and kind in row:
                row[kind][item] = share
        row |= {"abstention": shares[NO_LABEL]} if model.labels else {}
        row |= {"novelty": shares[NOVEL]} if model.calibration.familiarity else {}
        estimates = self._estimate(periods) / counts[0]
        return row | {"estimates": dict(zip(model.labels, estimates.tolist(), strict=True))}

    def find_changes(self, starts: Sequence[int]) -> list[dict[str, Any]]:
        """The changes that began at one of the periods `starts`, the largest first."""
        traffic, counts = self._traffic, self._timeline.counts
        is_named = traffic.of_kind("labels") | traffic.of_kind("topics")
        is_overall = np.array([key in (NO_LABEL, NOVEL) for key in traffic.columns])
        tested = np.where(is_named, self._known, counts * is_overall * bool(traffic.model.labels))
        totals = np.maximum(tested, np.where(is_named, self._known[:, :1], counts[:, :1]))
        found = [self._describe(c, tested, totals) for c in find_changes(tested, totals, starts)]

        def size(change: dict[str, Any], suffix: str = "_estimate") -> float:
            return change.get(f"after{suffix}", change["after"]) - change.get(
                f"before{suffix}", change["before"]
            )

        kept = [change for change in found if size(change) / size(change, "") >= _LEAST_KEPT]
        return sorted(kept, key=lambda change: -abs(size(change)))

    def _describe(self, change: Change, counts: Array, totals: Array) -> dict[str, Any]:
        timeline, (kind, name) = self._timeline, self._traffic.columns[change.column]
        row: dict[str, Any] = {
            "kind": kind,
            "name": name,
            "since": list(timeline.days)[change.start],
        }
        for side, periods in [
            ("before", slice(change.start)),
            ("after", slice(change.start, None)),
        ]:
            n, total = (int(part[periods, change.column].sum()) for part in (counts, totals))
            days = [day for days in list(timeline.days.values())[periods] for day in days]
            row |= {side: n / total, f"{side}_interval": share_interval(n, total)}
            row |= {
                f"{side}_count": n,
                f"{side}_n_texts": total,
                f"{side}_dates": days[:1] + days[-1:],
            }
            if kind == "labels":
                row[f"{side}_estimate"] = float(self._estimate(periods)[change.column - 1] / total)
        is_shown = timeline.marks[:, change.column] & (
            self._is_known | (kind not in ("labels", "topics"))
        )
        is_shown &= (timeline.periods >= change.start) == (row["after"] > row["before"])
        # They are drawn at random, since the surest ones would hide a mistake.
        rows = np.random.default_rng(0).permutation(np.flatnonzero(is_shown))
        texts = [s.text for s in timeline.sample]
        words = (t["words"] for t in self._traffic.topics if (kind, t["name"]) == ("topics", name))
        examples = [texts[place] for place in varied(rows, texts, _N_EXAMPLES)]
        return row | {"p": change.p, "words": next(words, []), "texts": examples}

    def _estimate(self, periods: slice) -> Array:
        """Each label's number of texts."""
        part = self._part(periods)
        if self._estimator is None or not part.counts[0]:
            return part.counts[self._traffic.of_kind("labels")]
        return self._estimator.by_label(self._estimator.expect(part).sum(1))

    def _part(self, periods: slice) -> Part:
        timeline = self._timeline
        is_inside = np.isin(timeline.periods, range(len(timeline.days))[periods]) & self._is_known
        return Part(
            self._known[periods].sum(0), [timeline.sample[n] for n in np.flatnonzero(is_inside)]
        )


def find_changes(counts: Array, totals: Array, starts: Sequence[int]) -> Iterator[Change]:
    """Fisher's exact test at each of the `starts`, corrected for them and for the columns (Holm).

    Args:
        counts, totals: (periods, columns), each count and the number of texts that it is among.
    """
    from scipy.stats import hypergeom

    tested = np.flatnonzero(counts.any(0))
    counts, totals = counts[:, tested], totals[:, tested]
    new, n_new = (part[::-1].cumsum(0)[::-1][list(starts)] for part in (counts, totals))
    chance = hypergeom(totals.sum(0), counts.sum(0), n_new)
    chances = np.minimum(1, 2 * np.minimum(chance.cdf(new), chance.sf(new - 1)))
    # A chance can round to 0, so the strongest start is chosen by its z score.
    scores = np.abs(new - chance.mean()) / chance.std().clip(1e-9)
    strongest, p = np.nan_to_num(scores).argmax(0), np.nan_to_num(chances, nan=1)
    p = p[strongest, np.arange(len(tested))]
    for rank, place in enumerate(np.argsort(p, kind="stable")):
        if p[place] * len(starts) >= _SIGNIFICANT / (len(tested) - rank):
            break
        yield Change(int(tested[place]), starts[strongest[place]], float(p[place]))
