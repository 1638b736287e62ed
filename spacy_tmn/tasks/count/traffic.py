"""One pass over a file of any size: exact counts of the predictions, and a sample of the texts."""

import random
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...data.dates import DateColumn
from ...data.labels import Spellings
from ...data.options import ReadOptions
from ...data.source import cell_text, get_cell
from ...data.table import open_table
from ...errors import TMNError, abridge, warn
from ...evaluation.topics import merge_topics, merged_weights
from ...runtime.decisions import NOVEL_FROM, Array, Mask, Outputs, Prediction
from ...runtime.labels import group_labels
from ...runtime.model import Model
from ...runtime.text import text_hash
from ..classify import options_for
from ..predict.annotate import batched_records

SAMPLE_SIZE = 12_000
MAX_VALUES = 1000
_SAMPLED_CHARS = 600
TOTAL, NO_LABEL, NOVEL = ("texts", "all"), ("abstention", "no label"), ("novelty", "novel")


class Sampled(NamedTuple):
    """A text, and what the model made of it.

    Attributes:
        value, when: The key of its cell in the `by` column, and its date's `Readings`.
        marks: Whether it counts for each of the `Traffic.columns`.
        novelty: NaN for a model without novelty.
    """

    value: str | None
    when: Hashable
    text: str
    marks: Mask
    probs: Array
    novelty: float
    familiarity: float


class Traffic:
    """What a model makes of a file.

    Args:
        sample_size: By default `SAMPLE_SIZE`.

    Attributes:
        columns: What is counted, each as a kind and a name, such as ("labels", "billing"). Every
            text has one column of the kind "best": its likeliest label, or last of all none.
        by_value, by_date: The counts, by `Sampled.value` and by `Sampled.when`.
        sample: A random sample of the texts.
        found: A random one of the rows with each text that `read` was to look for, by its hash.
    """

    def __init__(self, model: Model, sample_size: int | None = None) -> None:
        self.model = model
        self.topics = merge_topics(model.get_topics(), model.topic_names)
        self._parents = group_labels(model.labels, model.parents)[0] * bool(model.parents)
        self.columns = [
            TOTAL,
            *(("labels", label) for label in model.labels),
            *(("parents", parent) for parent in self._parents),
            *(("topics", topic["name"]) for topic in self.topics),
            *(("best", label) for label in (*model.labels, "")),
            NO_LABEL,
            NOVEL,
        ]
        self.by_value: dict[str | None, Array] = {}
        self.by_date: dict[Hashable, Array] = {}
        self.spellings, self.n_without_text = Spellings(), 0
        self.sample: list[Sampled] = []
        self.found: dict[int, Sampled] = {}
        self.n_texts, self._sample_size = 0, sample_size or SAMPLE_SIZE
        self._random, self._n_copies = random.Random(0), Counter[int]()

    def of_kind(self, kind: str) -> Mask:
        return np.array([own == kind for own, _ in self.columns])

    def read(
        self,
        file: str | Path,
        options: ReadOptions,
        *,
        by: str | None = None,
        dates: DateColumn | None = None,
        wanted: Collection[int] = (),
    ) -> "Traffic":
        """Count the rows that have text. Those with no date have None for it.

        Args:
            by: The column that groups the texts.
            wanted: The hashes of texts to look for.
        """
        undated = Counter[str]()
        with open_table(file, options_for(self.model, options), labelled=False) as table:
            by = by and table.find(by, "--by")[0]
            column = table.find(dates.column, "--date-column")[0] if dates else ""
            for batch in batched_records(table):
                records = [r for r in batch if r.text and not table.is_header(r)]
                self.n_without_text += sum(not record.text for record in batch)
                values = [
                    self.spellings.add(cell_text(get_cell(r.fields, by))) if by else None
                    for r in records
                ]
                whens = [
                    dates and dates.read(cell_text(get_cell(r.fields, column)), r.place)
                    for r in records
                ]
                for record in (
                    r for r, when in zip(records, whens, strict=True) if dates and not when
                ):
                    undated[record.place if len(undated) < 4 else "..."] += 1
                texts = [record.text for record in records]
                self._add(texts, self.model.run(texts), values, whens, wanted)
                if len(self.by_value) > MAX_VALUES:
                    raise table.error(
                        f"'{by}' has over {MAX_VALUES:,} values. Give --by another column."
                    )
            if not self.n_texts:
                raise TMNError(f"{table.name}: there is no row with text. Check --text-column.")
            if undated.total() == self.n_texts:
                raise TMNError(
                    f"{table.name}: the column '{column}' is empty. Check --date-column."
                )
            if undated:
                lines = abridge(undated)
                warn(f"{table.name}: {undated.total():,} row(s) have no date (line {lines}).")
        return self

    def _add(
        self,
        texts: Sequence[str],
        outputs: Outputs,
        values: Sequence[str | None],
        whens: Sequence[Hashable],
        wanted: Collection[int],
    ) -> None:
        found = self.model.decide(outputs)
        novelty = np.full(len(texts), np.nan) if found.novelty is None else found.novelty
        marks = self._mark(found, outputs.has_words, novelty)
        add_up(self.by_value, values, marks)
        add_up(self.by_date, whens, marks)

        def sampled(n: int) -> Sampled:
            arrays = marks[n].copy(), found.probabilities[n].astype(np.float32)
            return Sampled(
                values[n],
                whens[n],
                texts[n][:_SAMPLED_CHARS],
                *arrays,
                novelty[n],
                found.familiarity[n],
            )

        for row, text in enumerate(texts):
            self.n_texts += 1
            if len(self.sample) < self._sample_size:
                self.sample.append(sampled(row))
            elif (place := self._random.randrange(self.n_texts)) < self._sample_size:
                self.sample[place] = sampled(row)
            if wanted and (key := text_hash(text)) in wanted:
                self._n_copies[key] += 1
                if not self._random.randrange(self._n_copies[key]):
                    self.found[key] = sampled(row)

    def _mark(self, found: Prediction, has_words: Mask, novelty: Array) -> Mask:
        n_labels, leading = len(found.labels), merged_weights(self.topics, found.topics).argmax(1)
        best = np.where(has_words, found.probabilities.argmax(1) if n_labels else 0, n_labels)
        return np.column_stack(
            [
                np.ones(len(found), bool),
                found.decisions,
                *(found.parents == parent for parent in self._parents),
                (leading[:, None] == np.arange(len(self.topics))) & found.has_topic_words[:, None],
                best[:, None] == np.arange(n_labels + 1),
                ~found.decisions.any(1),
                novelty > NOVEL_FROM,
            ]
        )


def add_up(totals: dict[Any, Array], keys: Iterable[Hashable], rows: Iterable[Array]) -> None:
    """Add each of the `rows` to the total of its key."""
    for key, row in zip(keys, rows, strict=True):
        if key in totals:
            totals[key] += row
        else:
            totals[key] = row.astype(np.int64)
