"""`trends`: how a file's texts differ from a baseline's, or change along its dates."""

from collections.abc import Callable
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from ...data.atomic import check_output, write_json, write_text
from ...data.dates import DateColumn, DateOrder
from ...data.objects import Data, takes_objects
from ...data.options import DEFAULT_OPTIONS, ReadOptions
from ...data.writers import csv_link
from ...display.trends import render_trends, trend_rows
from ...errors import TMNError
from ...evaluation.intervals import share_interval
from ...pipeline.component import Source, load_model
from ...runtime.decisions import Array, Mask
from ...runtime.model import Model
from ..classify import options_for
from ..count.parts import Parts, Period, Periods
from ..count.tally import Sample, Split, Tallier
from ..count.traffic import Traffic, draw_sample, open_traffic
from ..vectors import TextSpace, content_words, teacher_of
from .changes import Timeline, find_changes, summarize
from .groups import describe_group, find_emerging, is_rise_of_label
from .passages import Passage, ends_of, find_passages, remove_passages

_SAMPLE_SIZE = 12_000
_LEAST_SHARE = 0.1
"""A change has this share of the texts before it, and "after" has this share of the latest ones."""


@takes_objects("file", "baseline")
def trends(
    model: Source | Model,
    file: Data,
    output: str | Path | None = None,
    *,
    baseline: Data = None,
    date_column: str | None = None,
    date_order: DateOrder | None = None,
    period: Period | None = None,
    teacher: str = "auto",
    gpu_id: int = -1,
    options: ReadOptions = DEFAULT_OPTIONS,
    log: Callable[[str], None] | None = None,
) -> dict[str, Any]:
    """Find the changes beyond chance, and new kinds of text. docs/counting.md explains the result.

    Args:
        output: A .json or .html file to write them to.
        baseline: A file of earlier texts to compare with.
        date_column: Or the column of dates, each of whose periods may begin a change.
        date_order: What comes first in a date such as 01/02/24, if the other dates do not show it.
        period: By default, the shortest that gives up to 24 periods.
        teacher: The sentence encoder that groups texts, "auto", or "none" to go by words.
        gpu_id: Where that encoder runs: a GPU's number, or -1 for the CPU.
        log: Called with messages.
    """
    if (baseline is None) == (date_column is None):
        raise TMNError("Give either --baseline FILE or --date-column NAME.")
    if output is not None and Path(output).suffix.lower() not in (".json", ".html"):
        raise TMNError(f"Cannot tell what to write to {output}. End its name in .json or .html.")
    check_output(output, file, baseline)
    model = load_model(model)
    options, tallier = options_for(model, options), Tallier(model)

    with open_traffic() as traffic:
        if date_column is None:
            periods, is_drawn = _read_both(traffic, baseline, file, options)
        else:
            dates = DateColumn(str(file), date_column, date_order)
            periods, is_drawn = _read_dated(traffic, file, options, dates, period)
        starts, latest = _choose_starts(periods)
        passages = _find_passages(traffic, periods, is_drawn, starts)
        keys = [key for passage in passages for key in passage.keys]
        edit = partial(remove_passages, keys=keys) if keys else str
        (split,), sample = tallier.add_up(traffic.batches(), [periods], is_drawn, edit)

    scaler = _Scaler(split, sample)
    space = _make_space(model, sample, teacher, gpu_id, log)
    groups, is_grouped = _find_groups(tallier, scaler, sample, space, starts)
    timeline = _make_timeline(scaler, split, sample, is_grouped)
    result = _describe(tallier, timeline, latest) | {
        "period": periods.unit if isinstance(periods, Periods) else None,
        "empty_periods": periods.find_empty() if isinstance(periods, Periods) else [],
        "changes": find_changes(tallier, timeline, starts),
        "emerging": groups,
        "passages": [{"text": p.text, **scaler.describe(p.in_texts, p.start)} for p in passages],
    }
    result["notes"] = _notes(result)
    if output is not None and Path(output).suffix.lower() == ".json":
        write_json(result, Path(output))
    elif output is not None:
        page = render_trends(result, Path(str(file)).name, csv_link(trend_rows(result)))
        write_text(page, Path(output))
    return result


def _read_both(
    traffic: Traffic, baseline: Path, file: Path, options: ReadOptions
) -> tuple[Parts, Mask]:
    """Read two files as two periods, and draw a sample of each."""
    sizes = [traffic.read(side, options) for side in (baseline, file)]
    is_drawn = np.concatenate([draw_sample(size, _SAMPLE_SIZE) for size in sizes])
    return Parts(["baseline", "new"], np.arange(2).repeat(sizes)), is_drawn


def _read_dated(
    traffic: Traffic, file: Path, options: ReadOptions, dates: DateColumn, unit: Period | None
) -> tuple[Parts, Mask]:
    """Read a file into its periods, and draw a sample of the texts that are in one."""
    n_texts = traffic.read(file, options, dates=dates)
    periods = traffic.periods(dates, unit)
    if len(periods.names) < 2:
        raise TMNError(f"{dates.name}: all dates are in one period. Use --period or --baseline.")
    is_drawn = draw_sample(n_texts, _SAMPLE_SIZE) & (periods.of_texts >= 0)
    # However small a period is, the sample has a text of it.
    is_drawn[np.unique(periods.of_texts, return_index=True)[1][-len(periods.names) :]] = True
    return periods, is_drawn


def _choose_starts(periods: Parts) -> tuple[Array, int]:
    """Choose the periods in which a change may begin, and the first of those that are "after"."""
    sizes = np.bincount(periods.of_texts[periods.of_texts >= 0])
    earlier = sizes.cumsum()[:-1] / sizes.sum()
    starts = 1 + np.flatnonzero(earlier >= min(_LEAST_SHARE, earlier[-1]))
    return starts, max(1, int((earlier <= 1 - _LEAST_SHARE).sum()))


def _find_passages(
    traffic: Traffic, periods: Parts, is_drawn: Mask, starts: Array
) -> list[Passage]:
    texts = [
        ends_of(text)
        for numbers, batch, _ in traffic.batches()
        for text in compress(batch, is_drawn[numbers])
    ]
    return find_passages(texts, periods.of_texts[is_drawn], starts)


class _Scaler:
    """Scales what a sample shows up to the whole of each period.

    Attributes:
        periods: The period of each text of the sample.
        weights: (periods, 1), for how many texts one of the sample stands.
    """

    def __init__(self, split: Split, sample: Sample) -> None:
        self._names, self._sizes = split.parts.names, split.all.n_texts[:, 0]
        self.periods = split.parts.of_texts[sample.numbers]
        self.weights = (self._sizes / np.bincount(self.periods))[:, None]

    def describe(self, is_member: Mask, start: int) -> dict[str, Any]:
        """Say how common some of the sample's texts are from the period `start` on, and before."""
        counts = np.bincount(self.periods, is_member) * self.weights[:, 0]
        share = float(counts[start:].sum() / self._sizes[start:].sum())
        n_sampled = int((self.periods >= start).sum())
        return {
            "n_texts": round(counts[start:].sum()),
            "since": self._names[start],
            "share": share,
            "share_interval": share_interval(share * n_sampled, n_sampled),
            "share_before": float(counts[:start].sum() / self._sizes[:start].sum()),
            "shares": (counts / self._sizes).tolist(),
        }


def _make_space(
    model: Model, sample: Sample, teacher: str, gpu_id: int, log: Callable[[str], None] | None
) -> TextSpace:
    boilerplate = model.reader.boilerplate
    return TextSpace(
        sample.texts,
        has_title=bool(boilerplate and boilerplate.has_title),
        teacher=teacher_of(model, teacher),
        lang=model.reader.lang,
        model=model,
        with_words=False,
        gpu_id=gpu_id,
        log=log,
    )


def _find_groups(
    tallier: Tallier, scaler: _Scaler, sample: Sample, space: TextSpace, starts: Array
) -> tuple[list[dict[str, Any]], Mask]:
    """Describe the emerging groups, and mark the texts of the sample that belong to one."""
    periods, top = scaler.periods, sample.tally.top[:, tallier.leaves]
    found, is_grouped = [], np.zeros(len(periods), bool)
    for group in find_emerging(space.vectors, periods, starts):
        later = group.rows[periods[group.rows] >= group.start]
        has_label = (top[:, top[later].sum(0).argmax()] > 0) & ~is_grouped
        if not is_rise_of_label(group, has_label, periods, sample.novelty):
            found.append((group, later))
            is_grouped[group.rows] = True

    words = content_words(tallier.model.reader, space.contents) if found else []
    groups = [
        scaler.describe(np.isin(np.arange(len(periods)), group.rows), group.start)
        | describe_group(later, sample.texts, words, space.vectors)
        | {"p": group.p}
        for group, later in found
    ]
    return groups, is_grouped


def _make_timeline(scaler: _Scaler, split: Split, sample: Sample, is_grouped: Mask) -> Timeline:
    periods, n_periods = split.parts, len(split.parts.names)
    is_unseen = sample.tally.n_seen[:, 0] == 0
    grouped, grouped_unseen = (
        sample.tally.merge(np.where(rows, scaler.periods, -1), n_periods) * scaler.weights
        for rows in (is_grouped, is_grouped & is_unseen)
    )
    days = periods.days if isinstance(periods, Periods) else [[]] * n_periods
    return Timeline(
        names=periods.names,
        days=[[day.isoformat() for day in own] for own in days],
        all=split.all,
        known=split.all - grouped,
        unseen=split.all - split.seen - grouped_unseen,
        sample=sample.select(~is_grouped),
        periods=scaler.periods[~is_grouped],
    )


def _describe(tallier: Tallier, timeline: Timeline, latest: int) -> dict[str, Any]:
    """Give the shares of each period, and those before and from the period `latest` on."""
    describe = partial(summarize, tallier, timeline)
    return {
        "periods": [describe(name, slice(n, n + 1)) for n, name in enumerate(timeline.names)],
        "since": timeline.names[latest],
        "before": describe("before", slice(latest)),
        "after": describe("after", slice(latest, None)),
    }


def _notes(result: dict[str, Any]) -> list[str]:
    notes = []
    if result["before"]["estimates"]:
        notes.append(
            "A label's share is a model's estimate, and is within its range about 9 times in 10. "
            "The model errs alike in all periods, so a change can be sure though ranges overlap."
        )
    if n_seen := result["before"]["n_seen"] + result["after"]["n_seen"]:
        notes.append(
            f"The model was trained on {n_seen:,} of these texts and is surer of them. "
            "That is allowed for, and is not reported as a change."
        )
    if result["changes"]:
        notes.append("Shares that have moved only because of a listed label are not listed.")
    if result["emerging"]:
        notes.append("Texts of a new kind count for no label or topic.")
    return notes
