"""`count`: each label's predicted and corrected number of texts, in total and in groups."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...data.atomic import check_output, write_json, write_text
from ...data.dates import DateColumn, DateOrder
from ...data.objects import Data, takes_objects
from ...data.options import DEFAULT_OPTIONS, ReadOptions
from ...data.writers import choose_format, write_table
from ...display.counts import count_rows, render_counts
from ...errors import TMNError
from ...evaluation.shares import ESTIMATE_WEIGHT, combine, rake, rows_to_halve
from ...pipeline.component import Source, load_model
from ...runtime.decisions import Array
from ...runtime.labels import group_labels
from ...runtime.model import Model
from .checked import Checked, read_checked, why_not_random
from .estimates import Estimator, Part, why_uncorrected
from .periods import Period, name_periods
from .traffic import NO_LABEL, Sampled, Traffic, add_up

_SAMPLE_SIZE = 50_000
_SUFFIXES = (".json", ".html", ".csv", ".xlsx", ".jsonl", ".parquet")
_CORRECTED_WEIGHT = 200.0
"""The model's corrected counts are about as good as this many random rows alone."""
_INTERVAL = (0.025, 0.975)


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
    """How many of a file's texts have each label. docs/counting.md explains the result.

    Args:
        output: A .json or .html file, or a table: .csv, .xlsx, .jsonl or .parquet.
        by: A column. Each of its values is counted too.
        date_column: A column of dates. Each period is counted too.
        date_order: What comes first in a date such as 01/02/24, if the other dates do not show it.
        period: By default, the shortest that gives up to 24 periods.
        checked: A random sample of the file's rows with their true labels, for intervals.
        options: How to read the files.
    """
    suffix = Path(output or "").suffix.lower()
    if output is not None and suffix not in _SUFFIXES:
        raise TMNError(f"Cannot tell what to write to {output}. End it in {', '.join(_SUFFIXES)}.")
    if (period or date_order) and not date_column:
        raise TMNError("--period and --date-order need --date-column NAME.")
    check_output(output, file, checked)
    model = load_model(model)
    model.require_labels("Counting")
    rows = None if checked is None else read_checked(model, checked, options)
    dates = DateColumn(str(file), date_column, date_order) if date_column else None
    wanted = {row.key for row in rows or ()}
    traffic = Traffic(model, _SAMPLE_SIZE).read(file, options, by=by, dates=dates, wanted=wanted)

    counter = _Counter(traffic, rows)
    result = counter.total | {"groups": {}, "periods": {}, "notes": counter.notes}
    result["n_without_text"] = traffic.n_without_text
    if traffic.n_without_text:
        counter.notes.append(f"{traffic.n_without_text:,} more row(s) have no text.")
    if dates:
        names = name_periods(traffic, dates, period)[0]
        counts: dict[str | None, Array] = {}
        add_up(counts, map(names.get, traffic.by_date), traffic.by_date.values())
        found = counter.split(counts, lambda item: names.get(item.when))
        result["groups"] = result["periods"] = {k: found[k] for k in sorted(set(names.values()))}
    if by:
        found = counter.split(traffic.by_value, lambda item: item.value)
        spelled = traffic.spellings.names()
        largest_first = sorted(found, key=lambda key: -found[key]["n_texts"])
        result["groups"] = {spelled[key]: found[key] for key in largest_first}

    if output is not None and suffix == ".json":
        write_json(result, Path(output))
    elif output is not None and suffix == ".html":
        write_text(render_counts(result, Path(str(file)).name), Path(output))
    elif output is not None:
        write_table(count_rows(result), Path(output), choose_format(Path(output)))
    return result


class _Counter:
    """Joins the model's estimates to the checked rows, and says what the result assumes.

    Args:
        checked: None if the user has given no such file.
    """

    def __init__(self, traffic: Traffic, checked: Sequence[Checked] | None) -> None:
        self._traffic, self._model, self._rng = traffic, traffic.model, np.random.default_rng(0)
        whole = Part(np.sum(list(traffic.by_value.values()), 0), traffic.sample)
        self._estimator = Estimator(traffic, whole)
        not_random = None if checked is None else why_not_random(checked, traffic)
        rows = [row for row in checked or () if row.key in traffic.found and not not_random]
        # The model's answers for rows that it was trained on say nothing about its errors.
        unseen = [row for row in rows if not row.is_seen]
        self._by_stratum = 2 * len(unseen) >= len(rows)
        self._checked = unseen if self._by_stratum else rows
        reason = not_random or (None if rows else why_uncorrected(self._model))
        self._is_plain = bool(reason)
        self._totals, draws = self._estimate(whole, self._checked)
        self.total = self._describe(whole.counts, self._totals, draws)
        self.notes = ["Predicted is the number of texts to which the model gives the label."]
        if reason:
            self.notes.append(f"The estimates are these plain counts, because {reason}.")
        elif not rows:
            self.notes.append(
                "The estimate corrects for the model's errors on "
                f"{self._model.calibration.n_held_out:,} held-out texts. It assumes that each "
                "label's texts are like those, and that only their numbers differ. For intervals, "
                "label a random sample and give it as --checked."
            )
        else:
            sizes = whole.counts[traffic.of_kind("best") if self._by_stratum else [0]]
            n_checked, n_more = len(self._checked), rows_to_halve(len(self._checked), sizes)
            alone = (
                ""
                if self._by_stratum
                else " The model was trained on them, so its answers help little."
            )
            self.notes.append(
                f"The estimate and its 95% interval assume that the {n_checked:,} checked rows are "
                f"a random sample of the file, and that their labels are right.{alone} About "
                f"{n_more:,} more checked rows would halve the intervals."
            )
            self.total["n_checked"], self.total["rows_to_halve"] = n_checked, n_more

    def split(
        self, counts: Mapping[Any, Array], key: Callable[[Sampled], Hashable]
    ) -> dict[Any, dict[str, Any]]:
        """The results for the parts that `key` puts the texts in. They add up to the total."""
        samples, checked = defaultdict(list), defaultdict(list)
        for item in self._traffic.sample:
            samples[key(item)].append(item)
        for row in self._checked:
            checked[key(self._traffic.found[row.key])].append(row)
        found = [
            self._estimate(Part(counts[name], samples[name]), checked[name]) for name in counts
        ]
        estimates = np.stack([estimate for estimate, _ in found], 1)
        raked = np.stack(list(map(rake, estimates, self._totals)), 1)
        return {
            name: self._describe(counts[name], estimate, draws)
            for name, estimate, (_, draws) in zip(counts, raked, found, strict=True)
        }

    def _estimate(self, part: Part, checked: Sequence[Checked]) -> tuple[Array, Array | None]:
        """The (questions, classes) counts, and with checked rows (questions, draws, classes)."""
        expected, labels = self._estimator.expect(part), self._model.labels
        if not checked:
            return expected.sum(1), None
        has = np.array([[label in row.true for label in labels] for row in checked])
        true = 1 - has.T if self._model.multi_label else [np.where(has.any(1), has.argmax(1), -1)]
        strata = self._estimator.strata([self._traffic.found[row.key] for row in checked])
        weight = ESTIMATE_WEIGHT
        if not self._by_stratum:
            expected, strata = expected.sum(1, keepdims=True), 0 * strata
            weight = _CORRECTED_WEIGHT if self._estimator.is_corrected else weight
        known = np.zeros_like(expected)
        np.add.at(known, (np.arange(len(known))[:, None], strata, true), 1)
        found = (combine(*pair, self._rng, weight) for pair in zip(expected, known, strict=True))
        estimates, draws = zip(*found, strict=True)
        return np.array(estimates), np.array(draws)

    def _describe(self, counts: Array, estimates: Array, draws: Array | None) -> dict[str, Any]:
        traffic, model, by_label = self._traffic, self._model, self._estimator.by_label

        def figures(predicted: Array, select: Callable[[Array], Array]) -> list[dict[str, Any]]:
            values = predicted if self._is_plain else select(estimates)
            rows = [
                {"predicted": int(n), "estimate": round(float(value), 1), "interval": None}
                for n, value in zip(predicted, values, strict=True)
            ]
            if draws is not None:
                low, high = np.quantile(select(draws), _INTERVAL, 0)
                bounds = (
                    np.floor(np.minimum(low, values + 0.01)),
                    np.ceil(np.maximum(high, values - 0.01)),
                )
                for row, interval in zip(
                    rows, np.stack(bounds, 1).astype(int).tolist(), strict=True
                ):
                    row["interval"] = interval
            return rows

        of_labels = figures(counts[traffic.of_kind("labels")], by_label)
        result = {
            "n_texts": int(counts[0]),
            "labels": dict(zip(model.labels, of_labels, strict=True)),
        }
        if model.parents:
            names, members = group_labels(model.labels, model.parents)
            found = figures(
                counts[traffic.of_kind("parents")], lambda part: by_label(part) @ members
            )
            result["parents"] = dict(zip(names, found, strict=True))
        n_none = counts[[traffic.columns.index(NO_LABEL)]]
        if model.multi_label:  # Its questions do not show how often labels come together.
            return result | {
                "no_label": {
                    "predicted": int(n_none[0]),
                    "estimate": float(n_none[0]),
                    "interval": None,
                }
            }
        return result | {"no_label": figures(n_none, lambda part: part[0, ..., -1:])[0]}
