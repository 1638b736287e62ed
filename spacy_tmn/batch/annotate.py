"""The work of one `predict` process: from a batch of rows to the same rows with our columns."""

import base64
import datetime
import json
import math
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc

from ..data.hashtags import HashtagRecipe, tags_of
from ..pipeline.classify import make_docs
from ..pipeline.component import TopicMemoryCategorizer, find_component
from ..pipeline.extensions import register_extensions
from ..pipeline.loading import device_of, load_on_device
from .inputs import Batch

_NAMES = ("labels", "confidence", "topic", "topic_name", "cats")
_DIGITS = 6
_WARM_UP_CHARS = 300_000
"""spaCy's tokenizer caches nothing inside a memory zone, so this much is read outside one."""
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False)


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

    def __init__(
        self, model: str | Path | Language, gpu_id: int, hashtags: HashtagRecipe | None
    ) -> None:
        self.nlp = nlp = load_on_device(model, gpu_id)
        self._device = (model, nlp, gpu_id)
        self._hashtags, self._tags = hashtags, tags_of(find_component(nlp).labels)
        # Of components that share a prefix, the last one's extensions are what a Doc holds.
        self._labels = {
            pipe.extension_prefix: pipe.labels
            for _, pipe in nlp.pipeline
            if isinstance(pipe, TopicMemoryCategorizer)
        }
        self._names = {p: [f"{p}predicted_{name}" for name in _NAMES] for p in self._labels}
        self._taken = set(self.flat_columns()).union(*self._names.values())
        self._n_chars = 0

    def flat_columns(self) -> dict[str, tuple[str, str | None]]:
        """Our columns in a table, each with its key in a row and, in the cats, its label."""
        columns: dict[str, tuple[str, str | None]] = {}
        for prefix, (*names, cats) in self._names.items():
            columns |= {name: (name, None) for name in names}
            columns |= {f"{cats}.{label}": (cats, label) for label in self._labels[prefix]}
        return columns

    def __call__(self, batch: Batch) -> Chunk:
        for prefix in self._labels:
            register_extensions(prefix)  # A pipeline that was unpickled has not done so.
        self._n_chars += sum(map(len, batch.texts))
        texts = batch.texts
        if self._hashtags is not None:
            texts = [self._hashtags.extract(text, self._tags)[0] for text in texts]
        zone = self.nlp.memory_zone() if self._n_chars > _WARM_UP_CHARS else nullcontext()
        # Thinc's device holds for one thread, and Ray calls this in another than the constructor.
        with device_of(*self._device), zone:
            docs = self.nlp.pipe(make_docs(self.nlp, texts), batch_size=max(len(batch.texts), 1))
            predictions = [self._describe(doc) for doc in docs]
        columns = self._make_way(dict.fromkeys(batch.columns))
        lines = []
        for fields, prediction in zip(batch.rows, predictions, strict=True):
            row = self._make_way(fields)
            columns |= row
            lines.append(_to_json(row | prediction) + "\n")
        # Half of an emoji, which JSON can hold and UTF-8 cannot, turns back into its escape.
        jsonl = "".join(lines).encode("utf-8", "backslashreplace")
        return Chunk(jsonl, len(lines), batch.n_cut, list(columns), list(batch.notes))

    def _describe(self, doc: Doc) -> dict[str, Any]:
        prediction: dict[str, Any] = {}
        extensions, scores = doc._, doc.cats
        for prefix, labels in self._labels.items():
            cats = {label: round(scores[label], _DIGITS) for label in labels}
            leading = extensions.get(f"{prefix}topic_words")
            topic = (leading[0]["topic"], leading[0]["name"]) if leading else (None, None)
            values = (extensions.get(f"{prefix}predicted_labels"), max(cats.values()), *topic, cats)
            prediction.update(zip(self._names[prefix], values, strict=True))
        return prediction

    def _make_way(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Rename the input's columns that clash, so that ours mean the same in every row."""
        if self._taken.isdisjoint(fields):
            return fields
        renamed: dict[str, Any] = {}
        for key, value in fields.items():
            name = key
            if key in self._taken:
                while name in fields or name in self._taken:
                    name = f"input_{name}"
            renamed[name] = value
        return renamed


def _to_json(row: dict[str, Any]) -> str:
    try:
        return _ENCODER.encode(row)
    except (TypeError, ValueError):
        return _ENCODER.encode(_plain(row))


def _plain(value: Any) -> Any:
    """A value from Parquet, or from lenient JSON, in the types of strict JSON."""
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return value if isinstance(value, str | int | float | None) else str(value)
