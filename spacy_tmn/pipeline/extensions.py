"""The extensions of Docs and Spans.

The component leaves one small record in `doc.user_data`, which any of spaCy's formats
can carry. The getters turn it into plain lists, so only a reader pays for that.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress, product
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc, Span

from ..errors import TMNError
from ..runtime.decisions import Prediction
from ..runtime.model import Model

TopicNote = tuple[int, str, Sequence[str]]
"""A topic's id, name and words."""
_N_LEADING_TOPICS = 3
_RECORD = "tmn_record"
"""The record's key looks like an extension's, so `Span.as_doc` and `from_docs` drop it."""

NAMES = ("topics", "topic_words", "predicted_labels", "novelty", "predicted_parent")
_OPTIONAL = ("novelty", "predicted_parent")
"""If other code has registered one of these names, it keeps the name, and that is no error."""


def topic_notes(model: Model) -> list[TopicNote]:
    return [(topic["topic"], topic["name"], tuple(topic["words"])) for topic in model.get_topics()]


def annotate(
    docs: Iterable[Doc], found: Prediction, notes: Sequence[TopicNote], prefix: str
) -> None:
    """Set `doc.cats` and the extensions.

    Args:
        notes: One for each topic, from `topic_notes`.
        prefix: Goes before the extensions' names.
    """
    key = _key(prefix, _RECORD)
    labels, records = found.labels, _make_records(found, notes)
    values = iter(found.probabilities.ravel().tolist())
    for doc, record in zip(docs, records, strict=True):
        doc.cats.update(zip(labels, values, strict=False))
        if doc.user_data:
            _forget_assigned(doc, prefix)
        doc.user_data[key] = record


def _make_records(found: Prediction, notes: Sequence[TopicNote]) -> Iterator[tuple[Any, ...]]:
    """For each Doc: its mixture as little-endian float32, its labels, its leading topics, and
    then the values of the `_OPTIONAL` names.

    The parts are shared between Docs where they can be. Making lists for each would keep
    Python's garbage collector busier than the network.
    """
    chosen, novelty, labels = found.decisions, found.novelty, found.labels
    mixtures = np.ascontiguousarray(found.topics, dtype="<f4").view(f"V{4 * len(notes)}")
    padded = np.hstack([chosen, np.zeros((len(chosen), 1), bool)])  # There may be no labels.
    patterns = padded.view(f"V{len(labels) + 1}").ravel().tolist()
    decisions = {pattern: tuple(compress(labels, pattern)) for pattern in set(patterns)}
    # The paper's θ has ties, which another way of sorting would put in another order.
    ranked = found.topics.argsort()[:, : -_N_LEADING_TOPICS - 1 : -1]
    leading = np.full((len(chosen), _N_LEADING_TOPICS), -1)
    leading[:, : ranked.shape[1]] = ranked
    leading[~found.has_topic_words] = -1
    note_of = [*notes, None].__getitem__
    return zip(
        mixtures.ravel().tolist(),
        map(decisions.__getitem__, patterns),
        *(map(note_of, column) for column in leading.T.tolist()),
        [None] * len(chosen) if novelty is None else novelty.tolist(),
        found.predicted_parent,
        strict=True,
    )


def copy_to_span(doc: Doc, span: Span, prefix: str) -> None:
    """Set a span's extensions to those of a Doc that was made from it."""
    span.doc.user_data[_key(prefix, _RECORD, span)] = doc.user_data[_key(prefix, _RECORD)]


def register_extensions(prefix: str = "", *, strict: bool = True) -> None:
    """Register the extensions. A Doc's name that other code holds is an error only if `strict`."""
    if not Doc.has_extension("features"):  # The user sets it, and all components read it.
        Doc.set_extension("features", default={})
    kinds: list[Any] = [Doc, Span]
    for name, kind in product(NAMES, kinds):
        existing = kind.get_extension(prefix + name)
        if existing is None:
            getter, setter = partial(_get_tmn_value, prefix, name), partial(_set, prefix, name)
            kind.set_extension(prefix + name, getter=getter, setter=setter)
        elif strict and kind is Doc and name not in _OPTIONAL and not _is_ours(existing[2]):
            raise TMNError(
                f"Other code has already registered the extension doc._.{prefix}{name}. Give the "
                "TMN component another extension_prefix, such as 'tmn_', in its config."
            )


def _link_components(nlp: Language) -> None:
    """Give each TMN component its pipeline and extensions of its own, whenever a pipeline changes.

    spaCy has no hook for this, and does not call the factory of a component that it sources.
    """
    _spacy_link_components(nlp)
    taken: set[str] = set()
    for name, pipe in nlp.components:
        tmn: Any = pipe
        if not getattr(tmn, "is_tmn", False):
            continue
        while tmn.extension_prefix in taken:
            tmn.extension_prefix = f"{name}_{tmn.extension_prefix}"
            register_extensions(tmn.extension_prefix)
        taken.add(tmn.extension_prefix)
        tmn.nlp = nlp
        assigns = ["doc.cats", *(f"doc._.{tmn.extension_prefix}{key}" for key in NAMES)]
        nlp._pipe_meta[name] = replace(nlp.get_pipe_meta(name), assigns=assigns)
        nlp.get_pipe_config(name)["extension_prefix"] = tmn.extension_prefix


_spacy_link_components = Language._link_components
Language._link_components = _link_components  # type: ignore[method-assign, assignment]


def _is_ours(getter: Any) -> bool:
    """An exported model has its own copy of this module, which reads the same records."""
    return getattr(getattr(getter, "func", None), "__name__", None) == _get_tmn_value.__name__


def _forget_assigned(doc: Doc, prefix: str) -> None:
    """Drop values set by hand, which would hide a new record."""
    for name in NAMES:
        if _is_ours((Doc.get_extension(prefix + name) or [None] * 3)[2]):
            doc.user_data.pop(_key(prefix, name), None)


def _key(prefix: str, name: str, part: Doc | Span | None = None) -> Any:
    """Make the key of `user_data` under which spaCy itself would keep an extension's value."""
    if isinstance(part, Span):
        return ("._.", prefix + name, part.start_char, part.end_char)
    return ("._.", prefix + name, None, None)


def _set(prefix: str, name: str, part: Doc | Span, value: Any) -> None:
    part.doc.user_data[_key(prefix, name, part)] = value


def _get_tmn_value(prefix: str, name: str, part: Doc | Span) -> Any:
    saved = part.doc.user_data
    if _key(prefix, name, part) in saved:
        return _as_lists(saved[_key(prefix, name, part)])
    record = saved.get(_key(prefix, _RECORD, part))
    if record is None and isinstance(part, Doc):  # Earlier releases saved it under a string.
        record = saved.get(f"spacy_tmn.{prefix}record")
    if record is None:
        return None
    packed, labels, *leading = record
    if name in _OPTIONAL:  # A record that an earlier release saved may end before them.
        return dict(zip(_OPTIONAL, leading[_N_LEADING_TOPICS:], strict=False)).get(name)
    if name == "predicted_labels":
        return list(labels)
    mixture = np.frombuffer(packed, dtype="<f4").tolist()
    if name == "topics":
        return mixture
    return [
        {"topic": topic, "name": title, "weight": mixture[topic], "words": list(words)}
        for topic, title, words in filter(None, leading[:_N_LEADING_TOPICS])
    ]


def _as_lists(value: Any) -> Any:
    """Undo DocBin's turning lists into tuples."""
    if isinstance(value, dict):
        return {key: _as_lists(item) for key, item in value.items()}
    return [_as_lists(item) for item in value] if isinstance(value, list | tuple) else value
