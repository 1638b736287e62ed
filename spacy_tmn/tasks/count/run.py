"""`count`: how many texts have each label, in total, in groups and in periods."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...data.atomic import check_output, write_json, write_text
from ...data.dates import DateColumn, DateOrder
from ...data.objects import Data, takes_objects
from ...data.options import DEFAULT_OPTIONS, ReadOptions
from ...data.writers import choose_format, csv_link, write_table
from ...display.counts import count_rows, render_counts
from ...errors import TMNError
from ...evaluation.shares import Tally, combine, compare_parts, perplexity, rake, rows_to_halve
from ...evaluation.topics import varied
from ...pipeline.component import Source, load_model
from ...runtime.decisions import Array
from ...runtime.model import Model
from ..classify import options_for
from .checked import Checked, locate, read_checked, why_not_random
from .estimates import Estimates, estimate_with_misfits, excess_novelty, find_foreign
from .parts import Parts, Period
from .tally import Sample, Split, Tallier
from .traffic import Traffic, draw_sample, open_traffic

_SAMPLE_SIZE = 5000
_SUFFIXES = (".json", ".html", ".csv", ".xlsx", ".jsonl", ".parquet")
_FOREIGN_FOUND = 0.5
"""About this share of the texts on a foreign subject is recognised by its words."""
_N_WORDS = 6
_N_TEXTS = 3
_VERDICTS = {1: "higher", 0: None, -1: "lower"}


@takes_objects("file", "checked")
def count(
    model: Source | Model,
    file: Data,
    output: str | Path | None = None,
    *,
    by: str | None = None,
    date_column: str | None = None,
    date_order: DateOrder | None = None,
    period: Period | None = None,
    checked: Data = None,
    options: ReadOptions = DEFAULT_OPTIONS,
) -> dict[str, Any]:
    """Count how many of a file's texts have each label. docs/counting.md explains the result.

    Args:
        output: A .json or .html file, or a table: .csv, .xlsx, .jsonl or .parquet.
        by: A column. Each of its values is counted too, and compared with the others.
        date_column: A column of dates. Each period is counted too.
        date_order: What comes first in a date such as 01/02/24, if the other dates do not show it.
        period: By default, the shortest that gives up to 24 periods.
        checked: A random sample of the file's rows with their true labels, for better figures.
        options: How to read the files.
    """
    if output is not None and Path(output).suffix.lower() not in _SUFFIXES:
        raise TMNError(f"Cannot tell what to write to {output}. End it in {', '.join(_SUFFIXES)}.")
    if (period or date_order) and not date_column:
        raise TMNError("--period and --date-order need --date-column NAME.")
    check_output(output, file, checked)
    model = load_model(model)
    model.require_labels("Counting")
    rows = None if checked is None else read_checked(model, checked, options)
    dates = DateColumn(str(file), date_column, date_order) if date_column else None

    with open_traffic() as traffic:
        traffic.read(file, options_for(model, options), by=by, dates=dates)
        divisions = {"groups": traffic.groups()} if by else {}
        if dates:
            divisions["periods"] = traffic.periods(dates, period)
        result = _Counter(Tallier(model), traffic, divisions, rows).describe()
    if not by:
        result["groups"] = result["periods"]
    if output is not None:
        _write(result, Path(output), Path(str(file)).name, by)
    return result


def _write(result: dict[str, Any], output: Path, source: str, by: str | None) -> None:
    suffix, rows = output.suffix.lower(), count_rows(result)
    if suffix == ".json":
        write_json(result, output)
    elif suffix == ".html":
        write_text(render_counts(result, source, by, csv_link(rows)), output)
    else:
        write_table(rows, output, choose_format(output))


class _Counter:
    """Classifies the `traffic`, and joins the model's estimates to the checked rows.

    Args:
        divisions: The ways to divide the texts, by their keys in the result.
        checked: None if the user has given no such file.
    """

    def __init__(
        self,
        tallier: Tallier,
        traffic: Traffic,
        divisions: dict[str, Parts],
        checked: Sequence[Checked] | None,
    ) -> None:
        self._tallier, self._model, self._traffic = tallier, tallier.model, traffic
        numbers = locate(checked or (), traffic)
        is_drawn = draw_sample(traffic.n_texts, _SAMPLE_SIZE)
        is_kept = is_drawn.copy()
        is_kept[numbers[numbers >= 0]] = True

        whole = Parts([""], np.zeros(traffic.n_texts, np.int8))
        splits, kept = tallier.add_up(traffic.batches(), [whole, *divisions.values()], is_kept)
        self._whole, self._splits = splits[0], dict(zip(divisions, splits[1:], strict=True))
        self._sample = kept.select(is_drawn[kept.numbers])

        n_held_out = self._model.calibration.n_held_out
        self._excess, self._is_excess_clear = excess_novelty(self._whole.all, n_held_out)
        is_foreign, self._foreign_words = find_foreign(self._model, self._sample)
        self._foreign = self._sample.select(is_foreign)

        found = kept.select(np.searchsorted(kept.numbers, numbers[numbers >= 0]))
        self._not_random = None
        if checked is not None:
            top = np.vstack([found.tally.top.sum(0), self._whole.all.top])[:, tallier.leaves]
            self._not_random = why_not_random(checked, found, self._sample, top)
        rows = [row for row, number in zip(checked or (), numbers, strict=True) if number >= 0]
        self._use_checked([] if self._not_random else rows, found)

    def _use_checked(self, rows: list[Checked], found: Sample) -> None:
        # The model's answers for rows that it was trained on say nothing about its errors.
        unseen = [place for place, row in enumerate(rows) if not row.is_seen]
        self._is_stratified = 2 * len(unseen) >= len(rows)
        used = unseen if self._is_stratified else list(range(len(rows)))
        self._checked = found.select(np.array(used, int))

        labels, tally = self._model.labels, self._checked.tally
        has_label = np.array([[label in rows[n].true for label in labels] for n in used])
        true = self._tallier.to_classes(has_label.reshape(len(used), len(labels)))
        self._truth = replace(tally, expected=true, expected_in_top=true * tally.top)
        self._n_strata = 2.0
        if self._is_stratified and not self._model.multi_label:
            self._n_strata = perplexity(self._whole.all.top[0, self._tallier.leaves])

    def describe(self) -> dict[str, Any]:
        """Build what `count` returns."""
        total = self._estimate(self._whole)
        (result,) = self._describe_parts(self._whole.all, total)
        result |= {"n_without_text": self._traffic.n_without_text, "groups": {}, "periods": {}}
        for key, split in self._splits.items():
            estimates = self._add_up_to(total, self._estimate(split), split.all)
            verdicts = compare_parts(estimates.counts, estimates.low, estimates.high, split.all)
            parts = self._describe_parts(split.all, estimates, verdicts)
            result[key] = dict(zip(split.parts.names, parts, strict=True))
        if n_checked := len(self._checked.texts):
            n_more = rows_to_halve(n_checked, self._traffic.n_texts, self._n_strata)
            result |= {"n_checked": n_checked, "rows_to_halve": n_more}
        result["unfamiliar"] = self._describe_foreign()
        return result | {"notes": self._notes(result)}

    def _estimate(self, split: Split) -> Estimates:
        parts, rate = split.parts, len(self._sample.texts) / self._traffic.n_texts
        foreign = self._foreign.tally.merge(parts.of_texts[self._foreign.numbers], len(parts.names))
        novel = split.novel * self._excess
        sure = novel * self._is_excess_clear
        maybe = novel + foreign * (1 / rate / _FOREIGN_FOUND)
        found = estimate_with_misfits(self._tallier, split.all, sure, maybe)

        truth = self._truth.merge(parts.of_texts[self._checked.numbers], len(parts.names))
        for part in np.flatnonzero(truth.n_texts):
            tally, known = self._in_strata(split.all[[part]]), self._in_strata(truth[[part]])
            counts, bounds = combine(found.counts[[part]], tally, known, self._n_strata)
            found.counts[part], (found.low[part], found.high[part]) = counts, bounds
        return replace(found, counts=self._reconcile(found.counts, split.all))

    def _in_strata(self, tally: Tally) -> Tally:
        """Put all texts into one stratum if the model was trained on the checked rows."""
        none = np.zeros_like(tally.top)
        return tally if self._is_stratified else replace(tally, top=none, expected_in_top=none)

    def _reconcile(self, counts: Array, tally: Tally) -> Array:
        """Make the labels add up to their parents, and with "no label" to the number of texts."""
        of_labels, of_none = counts[:, self._tallier.labels], counts[:, -1:]
        if not self._model.multi_label:
            scale = tally.n_texts / (of_labels.sum(1, keepdims=True) + of_none)
            of_labels, of_none = of_labels * scale, of_none * scale
        return np.hstack([of_labels, of_labels @ self._tallier.members, of_none])

    def _add_up_to(self, total: Estimates, parts: Estimates, tally: Tally) -> Estimates:
        """Scale the parts' counts to the whole file's, unless they leave some of its texts out."""
        if tally.n_texts.sum() < self._traffic.n_texts:
            return parts
        counts, columns = parts.counts.copy(), self._tallier.leaves
        counts[:, columns] = rake(
            counts[:, columns],
            total.counts[0, columns],
            tally.n_texts,
            multi_label=self._model.multi_label,
        )
        return replace(parts, counts=self._reconcile(counts, tally))

    def _describe_parts(
        self, tally: Tally, estimates: Estimates, verdicts: Array | None = None
    ) -> list[dict[str, Any]]:
        counts = estimates.counts.round(1)
        low = np.floor(np.minimum(estimates.low, counts).round(1)).astype(int)
        high = np.ceil(np.maximum(estimates.high, counts).round(1)).astype(int)

        def figure(part: int, column: int) -> dict[str, Any]:
            row = {
                "predicted": int(tally.given[part, column]),
                "estimate": float(counts[part, column]),
                "interval": [int(low[part, column]), int(high[part, column])],
            }
            return row if verdicts is None else row | {"differs": _VERDICTS[verdicts[part, column]]}

        labels, parents, described = self._model.labels, self._tallier.parents, []
        for part, n_texts in enumerate(tally.n_texts[:, 0]):
            row: dict[str, Any] = {"n_texts": int(n_texts)}
            row["labels"] = {label: figure(part, n) for n, label in enumerate(labels)}
            if parents:
                columns = enumerate(parents, len(labels))
                row["parents"] = {parent: figure(part, n) for n, parent in columns}
            described.append(row | {"no_label": figure(part, -1)})
        return described

    def _describe_foreign(self) -> dict[str, Any] | None:
        texts = self._foreign.texts
        if not texts:
            return None
        shuffled = np.random.default_rng(0).permutation(len(texts))
        return {
            "n_texts": round(len(texts) / len(self._sample.texts) * self._traffic.n_texts),
            "words": self._foreign_words[:_N_WORDS],
            "texts": [texts[row] for row in varied(shuffled, texts, _N_TEXTS)],
        }

    def _notes(self, result: dict[str, Any]) -> list[str]:
        """Say what the figures rest on, for a reader who has not run the command."""
        notes = []
        if foreign := result["unfamiliar"]:
            notes.append(
                f"This file seems to hold texts that fit no label: at least {foreign['n_texts']:,} "
                f"are on a subject that the model hardly knows ({', '.join(foreign['words'])})."
            )
        if self._not_random:
            notes.append(f"The checked rows are not used, because {self._not_random}.")
        notes.append(self._describe_evidence(result))
        if result["n_without_text"]:
            notes.append(f"{result['n_without_text']:,} more row(s) have no text.")
        return notes

    def _describe_evidence(self, result: dict[str, Any]) -> str:
        if "n_checked" in result:
            seen = " The model was trained on them, so its answers help little."
            return (
                f"The estimates and their 95% ranges assume that the {result['n_checked']:,} rows "
                "that a person has checked are a random sample of the file, and that their labels "
                f"are right.{'' if self._is_stratified else seen} About "
                f"{result['rows_to_halve']:,} more checked rows would halve the ranges."
            )
        if n_held_out := self._model.calibration.n_held_out:
            return (
                "A model has labelled these texts, and no person has checked them. The true number "
                "is within the range about 9 times in 10. That rests on the model's errors on "
                f"{n_held_out:,} test texts, and assumes that these texts are much like those."
            )
        return (
            "The estimates are plain counts of the likeliest labels, and their ranges are rough, "
            "because the model's errors are unknown. It is untested, or from an older release."
        )
