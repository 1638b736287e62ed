"""How a file's texts differ from a baseline's, or change along its dates."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ...data.atomic import check_output, write_json, write_text
from ...data.dates import DateColumn, DateOrder
from ...data.objects import Data, takes_objects
from ...data.options import DEFAULT_OPTIONS, ReadOptions
from ...display.trends import render_trends
from ...errors import TMNError
from ...pipeline.component import Source, load_model
from ...runtime.decisions import Mask
from ...runtime.model import Model
from ...runtime.text import clean
from ..count.periods import Period
from ..count.traffic import Traffic
from ..vectors import TextSpace, content_words, teacher_of
from .changes import Shares
from .groups import choose_unfamiliar, describe_group, find_emerging, is_part_of_rise, widen
from .timeline import Timeline, against, along

_LEAST_SHARE = 0.1
"""The latest periods are joined until they hold this share of the texts, and so are the first."""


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
    """Shares by period, the changes beyond chance, and emerging groups. See docs/counting.md.

    Args:
        output: A .json or .html file to write them to.
        baseline: A file of earlier texts to compare with.
        date_column: Or the column of dates, whose latest period is compared with those before.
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
    if baseline is not None:
        timeline = against(*(Traffic(model).read(side, options) for side in (baseline, file)))
    else:
        dates = DateColumn(str(file), str(date_column), date_order)
        timeline = along(Traffic(model).read(file, options, dates=dates), dates, period)

    sizes = timeline.counts[:, 0]
    later = sizes[::-1].cumsum()[::-1] / sizes.sum()
    # Texts count as new from the latest periods on, and for slow changes from the middle.
    latest, middle = (max(1, int(np.flatnonzero(later >= x)[-1])) for x in (_LEAST_SHARE, 0.5))
    settings = {"teacher": teacher_of(model, teacher), "gpu_id": gpu_id, "log": log}
    groups, is_grouped = _find_groups(model, timeline, sorted({latest, middle})[::-1], settings)
    shares, names = Shares(timeline, is_grouped), list(timeline.days)
    starts = [n for n in range(1, len(names)) if 1 - later[n] >= _LEAST_SHARE or n >= middle]
    result = {
        "periods": [shares.summarize(name, slice(n, n + 1)) for n, name in enumerate(names)],
        "since": names[latest],
        "before": shares.summarize("before", slice(latest)),
        "after": shares.summarize("after", slice(latest, None)),
        "changes": shares.find_changes(starts),
        "emerging": groups,
        "notes": shares.notes,
    }
    if output is not None and Path(output).suffix.lower() == ".json":
        write_json(result, Path(output))
    elif output is not None:
        write_text(render_trends(result, Path(str(file)).name), Path(output))
    return result


def _find_groups(
    model: Model, timeline: Timeline, starts: list[int], settings: dict[str, Any]
) -> tuple[list[dict[str, Any]], Mask]:
    """The emerging groups, and which texts of the sample belong to one."""
    sample = timeline.sample
    periods = timeline.periods
    rates = timeline.rates
    sizes = timeline.counts[:, 0]
    novelty, familiarity = np.array([(item.novelty, item.familiarity) for item in sample]).T
    kept = np.flatnonzero(choose_unfamiliar(novelty, familiarity, periods))
    groups, is_grouped = [], np.zeros(len(sample), bool)
    if not len(kept):
        return [], is_grouped
    texts = [sample[row].text for row in kept]
    reader = model.reader
    has_title = bool(reader.boilerplate and reader.boilerplate.has_title)
    space = TextSpace(
        texts,
        has_title=has_title,
        lang=str(model.reader.lang),
        model=model,
        with_words=False,
        **settings,
    )
    words = content_words(model.reader, space.contents)
    best = timeline.marks[:, timeline.traffic.of_kind("best")].argmax(1)
    for start in starts:
        rows = np.flatnonzero(~is_grouped[kept])
        new_share = (sizes * rates)[start:].sum() / (sizes @ rates)
        for group in find_emerging(
            space.vectors[rows], periods[kept[rows]] >= start, new_share, len(starts)
        ):
            core = kept[rows[group.rows]]
            # Texts of the group that look familiar hide among those of the labels that it gets.
            near = np.flatnonzero(np.isin(best, best[core]) & ~is_grouped)
            vectors = space([clean(sample[row].text) for row in near])
            inside = near[widen(vectors, np.isin(near, core), periods[near] >= start, best[near])]
            others = np.setdiff1d(near[best[near] == np.bincount(best[core]).argmax()], inside)
            if is_part_of_rise(group, periods[others] >= start, new_share):
                continue
            is_grouped[inside] = True
            n_texts = round((periods[np.union1d(inside, core)] >= start).sum() / rates[start])
            groups.append(
                {
                    "n_texts": n_texts,
                    **describe_group(rows[group.rows], texts, words, space.vectors),
                    "since": list(timeline.days)[start],
                    "share": float(n_texts / sizes[start:].sum()),
                    "share_before": float(group.n_baseline / rates[0] / sizes[:start].sum()),
                    "p": group.p,
                }
            )
    return sorted(groups, key=lambda group: group["p"]), is_grouped
