"""The random sample that a person has labelled, and whether it can be believed to be one."""

import random
from collections import Counter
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
from .tally import Sample
from .traffic import Traffic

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
    """Read the labelled rows. Of a sheet with the column `picked`, only the random ones."""
    try:
        with open_table(sheet, options, labelled=True):
            pass
    except TMNError:  # The options are those of the other file, and may not fit this one.
        options = replace(
            ReadOptions(),
            label_separator=options.label_separator,
            label_column=options.label_column,
        )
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


def locate(checked: Sequence[Checked], traffic: Traffic) -> Array:
    """Find each row's number in the file, or -1. Of a text's copies, it is a random one."""
    numbers = dict.fromkeys((row.key for row in checked), -1)
    n_copies, rng = Counter[int](), random.Random(0)
    for batch, texts, _ in traffic.batches() if checked else ():
        for number, key in zip(batch, map(text_hash, texts), strict=True):
            if key in numbers:
                n_copies[key] += 1
                if not rng.randrange(n_copies[key]):
                    numbers[key] = number
    return np.array([numbers[row.key] for row in checked], int)


def why_not_random(
    checked: Sequence[Checked], found: Sample, others: Sample, top: Array
) -> str | None:
    """Give the reason why these rows cannot be a random sample of the file, if there is one.

    Args:
        found: Those of them that are in the file.
        others: A sample that is random.
        top: (2, labels), how often each is the top label among the `found` and in the file.
    """
    from scipy.special import rel_entr
    from scipy.stats import mannwhitneyu

    if not checked:
        return "none of them was picked at random"
    if 2 * len(found.texts) < len(checked):
        return f"only {len(found.texts):,} of the {len(checked):,} texts are in the file"

    own, in_file = top
    drawn = np.random.default_rng(0).multinomial(own.sum(), in_file / in_file.sum(), _N_DRAWS)
    divergences = rel_entr(drawn, in_file).sum(1)
    if (divergences >= rel_entr(own, in_file).sum() - 1e-9).mean() < _CHANCE:
        return "they have other labels than a random sample would"

    # The model is surer of the texts that it was trained on, however they were drawn.
    chance = mannwhitneyu(found.confidence[:_MAX_COMPARED], others.confidence).pvalue
    if chance < _CHANCE and not any(row.is_seen for row in checked):
        return "they are harder or easier than a random sample would be"
    return None
