"""How a file's texts differ from a baseline's, or change along its dates."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from spacy.language import Language

from ...data.atomic import atomic_file, check_output, write_json
from ...data.corpus.summary import abridge
from ...data.dates import DateColumn, DateOrder
from ...data.objects import Data, takes_objects
from ...data.options import DEFAULT_OPTIONS, ReadOptions
from ...display.trends import render_trends
from ...errors import TMNError, warn
from ...pipeline.loading import load_pipeline
from ..vectors import content_words, teacher_of, text_vectors
from .groups import choose_unfamiliar, describe_group, find_emerging
from .periods import (
    TOTAL,
    Counts,
    Period,
    choose_period,
    find_changes,
    find_strays,
    period_of,
    summarize,
)
from .traffic import Sampled, Traffic, read_traffic

_LEAST_RECENT_SHARE = 0.1
"""Periods are added to the latest until they hold this share of the texts."""


@dataclass(frozen=True)
class _Timeline:
    """Counts and sampled texts by period, in order.

    Attributes:
        rates: The chance that a text of each period is in the `sample`.
    """

    counts: dict[str, Counts]
    sample: list[Sampled]
    rates: dict[str, float]


@takes_objects("file", "baseline")
def trends(
    model: str | Path | Language,
    file: Data,
    output: str | Path | None = None,
    *,
    baseline: Data = None,
    date_column: str | None = None,
    date_order: DateOrder | None = None,
    period: Period | None = None,
    teacher: str = "auto",
    options: ReadOptions = DEFAULT_OPTIONS,
    log: Callable[[str], None] | None = None,
) -> dict[str, Any]:
    """Shares by period, the changes beyond chance, and emerging groups. See docs/trends.md.

    Args:
        output: A .json or .html file to write them to.
        baseline: A file of earlier texts to compare with.
        date_column: Or the column of dates, whose latest period is compared with those before.
        date_order: What comes first in a date such as 01/02/24, if the other dates do not show it.
        period: By default, the shortest that gives up to 24 periods.
        teacher: The sentence encoder that groups texts, "auto", or "none" to go by words.
        log: Called with messages.
    """
    if (baseline is None) == (date_column is None):
        raise TMNError("Give either --baseline FILE or --date-column NAME.")
    if output is not None and Path(output).suffix.lower() not in (".json", ".html"):
        raise TMNError(f"Cannot tell what to write to {output}. End its name in .json or .html.")
    check_output(output, file, baseline)
    nlp = load_pipeline(model)
    if baseline is not None:
        timeline = _against(read_traffic(nlp, baseline, options), read_traffic(nlp, file, options))
    else:
        dates = DateColumn(str(file), str(date_column), date_order)
        timeline = _along(read_traffic(nlp, file, options, dates), dates, period)

    names, starts = list(timeline.counts), _find_starts(timeline)
    before, after = (_total(timeline, part) for part in (names[: starts[0]], names[starts[0] :]))
    result = {
        "periods": [summarize(name, counts) for name, counts in timeline.counts.items()],
        "since": names[starts[0]],
        "before": summarize("before", before),
        "after": summarize("after", after),
        "changes": find_changes(before, after),
        "emerging": _find_groups(nlp, timeline, starts, teacher_of(nlp, teacher), log),
    }
    if output is not None and Path(output).suffix.lower() == ".json":
        write_json(result, Path(output))
    elif output is not None:
        with atomic_file(Path(output)) as path:
            path.write_text(render_trends(result, Path(str(file)).name), "utf-8")
    return result


def _against(baseline: Traffic, new: Traffic) -> _Timeline:
    sides = {"baseline": baseline, "new": new}
    return _Timeline(
        {name: traffic.counts[None] for name, traffic in sides.items()},
        [item._replace(when=name) for name, traffic in sides.items() for item in traffic.sample],
        {name: traffic.sampling_rate for name, traffic in sides.items()},
    )


def _along(traffic: Traffic, dates: DateColumn, period: Period | None) -> _Timeline:
    days = dates.settle()
    sizes = {key: traffic.counts[key][TOTAL] for key in days}
    strays = find_strays(list(days.values()), list(sizes.values()))
    if keys := [key for key, day in days.items() if day in strays]:
        warn(
            f"{dates.name}: left out {sum(sizes[key] for key in keys):,} row(s) dated far from "
            f"all others: {abridge(dates.places[key] for key in keys)}. Mend them if they count."
        )
        days = {key: day for key, day in days.items() if day not in strays}
    period = period or choose_period(list(days.values()))
    names: dict[Hashable, str] = {key: period_of(day, period) for key, day in days.items()}
    counts: defaultdict[str, Counts] = defaultdict(Counter)
    for key, name in sorted(names.items(), key=lambda item: item[1]):
        counts[name].update(traffic.counts[key])
    if len(counts) < 2:
        raise TMNError(f"{dates.name}: all dates are in one {period}. Use --period or --baseline.")
    sample = [item._replace(when=names[item.when]) for item in traffic.sample if item.when in names]
    return _Timeline(dict(counts), sample, dict.fromkeys(counts, traffic.sampling_rate))


def _total(timeline: _Timeline, names: Sequence[str]) -> Counts:
    total: Counts = Counter()
    for name in names:
        total.update(timeline.counts[name])
    return total


def _find_starts(timeline: _Timeline) -> list[int]:
    """The periods from which texts count as new: the latest, and for slow changes the middle."""
    sizes = np.array([counts[TOTAL] for counts in timeline.counts.values()])
    later = sizes[::-1].cumsum()[::-1] / sizes.sum()
    starts = [np.flatnonzero(later >= share)[-1] for share in (_LEAST_RECENT_SHARE, 0.5)]
    return list(dict.fromkeys(max(1, int(start)) for start in starts))


def _find_groups(
    nlp: Language,
    timeline: _Timeline,
    starts: list[int],
    teacher: str,
    log: Callable[[str], None] | None,
) -> list[dict[str, Any]]:
    names = list(timeline.counts)
    when, texts, novelty, familiarity = zip(*timeline.sample, strict=True)
    periods = np.array(list(map(names.index, when)))
    kept = choose_unfamiliar(np.array(novelty), np.array(familiarity), periods)
    if not kept.any():
        return []
    texts, periods = tuple(compress(texts, kept)), periods[kept]
    sizes, rates = (
        np.array([values[name] for name in names])
        for values in ({name: c[TOTAL] for name, c in timeline.counts.items()}, timeline.rates)
    )
    vectors, words = text_vectors(texts, teacher, str(nlp.lang), log), content_words(nlp, texts)
    groups, rows = [], np.arange(len(texts))
    for start in starts:
        new_share = (sizes * rates)[start:].sum() / (sizes * rates).sum()
        found = find_emerging(vectors[rows], periods[rows] >= start, new_share, len(starts))
        for group in found:
            n_texts = round(len(group.rows) / rates[start])
            groups.append(
                {
                    "n_texts": n_texts,
                    **describe_group(rows[group.rows], texts, words, vectors),
                    "since": names[start],
                    "share": float(n_texts / sizes[start:].sum()),
                    "share_before": float(group.n_baseline / rates[0] / sizes[:start].sum()),
                    "p": group.p,
                }
            )
        rows = np.delete(rows, [row for group in found for row in group.rows])
    return sorted(groups, key=lambda group: group["p"])
