"""The random sample that a person has labelled, and whether it can be believed to be one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...data.options import ReadOptions
from ...data.rows import PICKED, is_random
from ...data.table import open_table
from ...errors import TMNError
from ...runtime.decisions import Array
from ...runtime.model import Model
from ...runtime.text import text_hash
from ..classify import read_for
from .traffic import Sampled, Traffic

_CHANCE = 0.001
"""A sample is refused if a random one would be as unlike the file less often than this."""
_N_DRAWS = 5000
_MAX_COMPARED = 500


@dataclass(frozen=True)
class Checked:
    """A row whose `true` labels are known. `is_seen` says whether the model was trained on it."""

    key: int
    true: list[str]
    is_seen: bool


def read_checked(model: Model, sheet: str | Path, options: ReadOptions) -> list[Checked]:
    """The labelled rows. Of a sheet with the column `picked`, only the random ones."""
    try:
        with open_table(sheet, options, labelled=True):
            pass
    except TMNError:  # The options are those of the other file, and may not fit this one.
        options = replace(
            ReadOptions(),
            label_separator=options.label_separator,
            label_column=options.label_column,
        )
    model = model
    data = read_for(model, sheet, options, require_labels=True).respelled(model.labels)
    if set(data.labels).isdisjoint(model.labels) or data.multi_label > model.multi_label:
        raise TMNError(
            f"{data.summary.name}: its labels do not fit the model. Check --label-column."
        )
    is_sheet = any(PICKED in record.fields for record in data.records)
    pairs = zip(data.rows, data.records, strict=True)
    rows = [row for row, record in pairs if row.cats and (is_random(record) or not is_sheet)]
    seen = model.has_seen(row.text for row in rows)
    return [Checked(text_hash(r.text), r.labels, s) for r, s in zip(rows, seen, strict=True)]


def why_not_random(checked: Sequence[Checked], traffic: Traffic) -> str | None:
    """The reason why these rows cannot be a random sample of the file, if there is one."""
    remedy = "`spacy-tmn suggest --random` draws a sample to label"
    found = [(row, traffic.found[row.key]) for row in checked if row.key in traffic.found]
    if not checked:
        return f"none of the checked rows was picked at random. {remedy}"
    if 2 * len(found) < len(checked):
        return (
            f"only {len(found):,} of the {len(checked):,} checked texts are in the file. {remedy}"
        )
    rng, columns = np.random.default_rng(0), traffic.of_kind("best")
    sizes = sum(traffic.by_value.values(), np.zeros(len(columns)))[columns]
    own = np.sum([item.marks[columns] for _, item in found], 0)
    drawn = rng.multinomial(len(found), sizes / sizes.sum(), _N_DRAWS)
    if (_divergence(drawn, sizes) >= _divergence(own, sizes) - 1e-9).mean() < _CHANCE:
        return f"the checked rows have other labels than a random sample would. {remedy}"
    # The model is surer of the texts that it was trained on, however they were drawn.
    texts = [item for _, item in found[:_MAX_COMPARED]]
    if not any(row.is_seen for row in checked) and _is_unlike(texts, traffic.sample):
        return f"the checked rows are harder or easier than a random sample would be. {remedy}"
    return None


def _divergence(counts: Array, sizes: Array) -> Array:
    from scipy.special import rel_entr

    return rel_entr(counts, sizes).sum(-1)


def _is_unlike(texts: Sequence[Sampled], others: Sequence[Sampled]) -> bool:
    from scipy.stats import mannwhitneyu

    confidences = ([item.probs.max() for item in part] for part in (texts, others))
    return bool(mannwhitneyu(*confidences).pvalue < _CHANCE)
