"""Read rows in batches of bounded size, and add a model's predictions to them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from json.encoder import encode_basestring
from operator import itemgetter
from typing import Any

import numpy as np

from ...data.options import HashtagRecipe, ReadOptions, tags_of
from ...data.table import Folder, Record, Table, open_table
from ...data.writers import make_way, to_json
from ...pipeline.component import Source, TopicMemoryCategorizer, load_components
from ...pipeline.loading import device_of
from ...runtime.features import Features

BATCH_SIZE = 1000
_BATCH_CHARS = 500_000
"""Long texts close a batch early, so that its Docs stay small."""

_DIGITS = 6


@dataclass
class Batch:
    """Rows that follow each other in one file, with that file's columns and notes."""

    columns: list[str]
    notes: list[str]
    rows: list[dict[str, Any]] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    features: list[Features] = field(default_factory=list)
    n_cut: int = 0
    """How many of the texts were too long to be read to their end."""


def read_batches(file: str, options: ReadOptions, size: int, max_length: int) -> Iterator[Batch]:
    """Read a file in batches. There is at least one, so that an empty table keeps its columns."""
    with open_table(file, options, labelled=False) as table:
        for records in batched_records(table, size):
            texts = [record.text[:max_length] for record in records]
            n_cut = sum(len(record.text) > max_length for record in records)
            rows, features = [r.fields for r in records], [r.features for r in records]
            yield Batch(table.columns, table.notes, rows, texts, features, n_cut)


def batched_records(table: Table | Folder, size: int = BATCH_SIZE) -> Iterator[list[Record]]:
    """Read a table's records without labels in batches, of which the last may be empty."""
    records, n_chars = [], 0
    for record in table.unchecked():
        records.append(record)
        n_chars += len(record.text)
        if len(records) >= size or n_chars >= _BATCH_CHARS:
            yield records
            records, n_chars = [], 0
    yield records


@dataclass(frozen=True)
class Chunk:
    """A finished batch, already encoded, so that the process that writes has little to do."""

    jsonl: bytes
    n_rows: int
    n_cut: int
    columns: list[str]
    """The input's columns, as the rows name them."""
    notes: list[str]


class Annotator:
    """Adds a pipeline's predictions to rows, in memory that does not grow with their number.

    Args:
        model: A pipeline, or its name.
        gpu_id: Where to load and run one that is given by name.
        hashtags: If given, hashtags that are the model's labels are taken out, as in training.
    """

    def __init__(self, model: Source, gpu_id: int, hashtags: HashtagRecipe | None) -> None:
        tmns = load_components(model, gpu_id)
        self.first = tmns[0]
        self.feature_columns = tuple(name for t in tmns for name in t.classifier.feature_columns)
        self._device = (model, self.first.nlp, gpu_id)
        self._hashtags, self._tags = hashtags, tags_of(self.first.labels)
        # If components share a prefix, the last overwrites the others in a Doc, so it does here.
        self._parts = [_Columns(tmn) for tmn in {t.extension_prefix: t for t in tmns}.values()]
        self._taken = set(self.flat_columns()).union(*(part.names for part in self._parts))

    def flat_columns(self) -> dict[str, tuple[str, str | None]]:
        """Map each of our columns to its key in the JSON row, and to a score's label."""
        columns: dict[str, tuple[str, str | None]] = {}
        for part in self._parts:
            *names, cats, novelty = part.names
            columns |= {name: (name, None) for name in names}
            columns |= {f"{cats}.{label}": (cats, label) for label in part.tmn.labels}
            columns[novelty] = (novelty, None)
        return columns

    def __call__(self, batch: Batch) -> Chunk:
        texts, rows = batch.texts, batch.rows
        if self._hashtags is not None:
            texts = [self._hashtags.extract(text, self._tags)[0] for text in texts]
        # Thinc sets the device for one thread only, and Ray calls this from a new thread.
        with device_of(*self._device):
            ours = map(
                ", ".join, zip(*(part(texts, batch.features) for part in self._parts), strict=True)
            )
        if not self._taken.isdisjoint(chain.from_iterable(rows)):
            rows = [make_way(fields, self._taken) for fields in rows]
        columns = make_way(dict.fromkeys(batch.columns), self._taken)
        columns |= dict.fromkeys(chain.from_iterable(rows))
        lines = [f"{start}{end}}}\n" for start, end in zip(_start_lines(rows), ours, strict=True)]
        # Half of an emoji, which JSON can hold and UTF-8 cannot, turns back into its escape.
        jsonl = "".join(lines).encode("utf-8", "backslashreplace")
        return Chunk(jsonl, len(lines), batch.n_cut, list(columns), list(batch.notes))


def _start_lines(rows: Sequence[dict[str, Any]]) -> Iterable[str]:
    """Write each row as the start of a JSON object. A table of strings is written by column."""
    shapes = set(map(tuple, rows))
    if len(shapes) == 1 and set(map(type, chain.from_iterable(map(dict.values, rows)))) == {str}:
        (keys,) = shapes
        template = "{" + "".join(f"{_key(key)}%s, " for key in keys)
        columns = (map(encode_basestring, map(itemgetter(key), rows)) for key in keys)
        return map(template.__mod__, zip(*columns, strict=True))
    return (f"{to_json(row)[:-1]}, " if row else "{" for row in rows)


class _Columns:
    """One component's columns as JSON. A template is several times as fast as `json.dumps`."""

    def __init__(self, tmn: TopicMemoryCategorizer) -> None:
        self.tmn = tmn
        parent = ["parent"] * bool(tmn.classifier.parents)
        names = ("labels", *parent, "confidence", "topic", "topic_name", "cats", "novelty")
        self.names = [f"{tmn.extension_prefix}predicted_{name}" for name in names]

    @cached_property
    def _prepared(self) -> tuple[Any, str, list[str]]:
        """The predictor, a row's template, and the JSON of each topic, with "no topic" last."""
        *firsts, topic, name, cats, novelty = map(_key, self.names)
        scores = ", ".join(f"{_key(label)}%.{_DIGITS}f" for label in self.tmn.labels)
        template = f"{'%s, '.join(firsts)}%s, %s, {cats}{{{scores}}}, {novelty}%s"
        pairs = [(t["topic"], t["name"]) for t in self.tmn.get_topics()] + [(None, None)]
        topics = [f"{topic}%s, {name}%s" % tuple(map(to_json, pair)) for pair in pairs]
        return self.tmn.detach(), template, topics

    def __call__(self, texts: Sequence[str], features: Sequence[Features]) -> list[str]:
        predictor, template, topics = self._prepared
        found, nulls = predictor.predict(texts, features), ["null"] * len(texts)
        probs = found.probabilities.round(_DIGITS)
        decisions = list(map(tuple, found.predicted_labels))
        columns = (
            map({labels: to_json(labels) for labels in set(decisions)}.get, decisions),
            *[map(to_json, found.predicted_parent)] * (found.parents is not None),
            found.confidence.round(_DIGITS).tolist() if found.labels else nulls,
            map(
                topics.__getitem__,
                np.where(found.has_topic_words, found.topics.argmax(1), -1).tolist(),
            ),
            *probs.T.tolist(),
            nulls if found.novelty is None else found.novelty.round(_DIGITS).tolist(),
        )
        return list(map(template.__mod__, zip(*columns, strict=True)))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_prepared"}


def _key(name: str) -> str:
    """Format a JSON key for a % template."""
    return to_json(name).replace("%", "%%") + ": "
