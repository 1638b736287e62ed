"""Which columns hold the text and the labels: by request, by name, or by what is in them."""

import re
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from .cells import cell_text

Sample = Sequence[dict[str, Any]]

# In these, the first that a row fills is its label: spaCy's, Prodigy's, and the usual two.
STANDARD_LABELS = ("cats", "accept", "labels", "label")
_BODIES = {
    *("body", "message", "content", "description", "comment", "review", "tweet", "sentence"),
    *("utterance", "query", "question", "document", "abstract", "paragraph", "snippet", "post"),
    *("feedback", "texts", "texte", "texto", "testo", "nachricht", "文本", "内容", "正文"),
}
_TITLES = {"title", "subject", "headline", "summary", "betreff", "titel", "titre", "标题"}
_CATEGORIES = {
    *("category", "categories", "class", "classes", "topic", "topics", "intent", "tag", "tags"),
    *("target", "sentiment", "kategorie", "catégorie", "categoría", "categoria", "etiqueta"),
    *("标签", "类别", "分类"),
}
KNOWN_NAMES = {"text", *STANDARD_LABELS, *_BODIES, *_TITLES, *_CATEGORIES}
# Unlike "question" or "review", these are hardly ever a label themselves.
CERTAIN_NAMES = {"text", "label", "labels", "category", "intent"}
_NUMBER_OR_DATE = re.compile(r"[-+]?\d[\d\s.,:/TZ+-]*")
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d")


def name_key(name: str) -> str:
    """A column's name without case, outer spaces or the "(2)" that tells twins apart."""
    return re.sub(r" \(\d+\)$", "", name.strip().casefold())


def is_number(text: str) -> bool:
    return bool(_NUMBER_OR_DATE.fullmatch(text))


def is_prose(text: str) -> bool:
    """Whether a cell has several words. Scripts from Thai upwards may use no spaces."""
    if is_number(text):
        return False
    return " " in text or sum(char >= "\u0e00" for char in text[:50]) > 3


def find_column(wanted: str, columns: Sequence[str]) -> str | None:
    """The column that a user means by a name, or by a number from 1."""
    if wanted in columns:
        return wanted
    matches = [column for column in columns if name_key(column) == wanted.strip().casefold()]
    if len(matches) == 1:
        return matches[0]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(columns):
        return columns[int(wanted) - 1]
    return None


def guess_text(columns: Sequence[str], sample: Sample) -> list[str]:
    """The text's column, or a title's and a body's. Empty if that is not clear."""
    if named := _named(columns, {"text"}):
        return named if len(named) == 1 else []
    if len(columns) == 1:
        return [] if _named(columns, CERTAIN_NAMES) else list(columns)
    filled = [column for column in columns if _values(column, sample)]
    titles, bodies = _named(filled, _TITLES), _named(filled, _BODIES)
    # "subject" and "question" can also name a column of labels.
    titles = [column for column in titles if not _repeats(column, sample)]
    prose = [column for column in filled if _holds_prose(column, sample)]
    if len(bodies) == 1 and len(titles) <= 1:
        return titles + bodies
    if bodies:
        return []
    others = [c for c in filled if name_key(c) not in {*STANDARD_LABELS, *_CATEGORIES}]
    prose = [column for column in prose if column in others]
    varied = _without_short([c for c in prose if not _repeats(c, sample)], sample)
    found = varied or prose or titles or [c for c in others if not _repeats(c, sample)] or others
    return found if len(found) == 1 else []


def labels_by_name(columns: Sequence[str]) -> list[str]:
    """The columns whose names best say that they hold labels."""
    for names in (STANDARD_LABELS, _CATEGORIES):
        if named := _named(columns, set(names)):
            return named
    words = {"label", "labels", *_CATEGORIES}
    return [c for c in columns if words.intersection(re.split(r"[\W_]+", name_key(c)))]


def labels_by_content(columns: Sequence[str], sample: Sample) -> list[str]:
    """The columns that look like labels, and not like ids or dates."""
    plausible = [column for column in columns if _could_be_labels(column, sample)]
    return [column for column in plausible if _repeats(column, sample)] or plausible


def _named(columns: Sequence[str], names: set[str]) -> list[str]:
    return [column for column in columns if name_key(column) in names]


def _values(column: str, sample: Sample) -> list[str]:
    return [text for row in sample if (text := cell_text(row.get(column)).strip())]


def _repeats(column: str, sample: Sample) -> bool:
    values = _values(column, sample)
    return len(set(values)) <= 0.7 * len(values)


def _without_short(columns: list[str], sample: Sample) -> list[str]:
    """Leave out names and the like: cells of a few words, beside others twice as long."""
    lengths = {column: fmean(map(len, _values(column, sample))) for column in columns}
    return [c for c in columns if lengths[c] > min(max(lengths.values()) / 2, 25)]


def _holds_prose(column: str, sample: Sample) -> bool:
    if any(isinstance(row.get(column), dict | list) for row in sample):
        return False
    values = _values(column, sample)
    return 2 * sum(map(is_prose, values)) > len(values)


def _could_be_labels(column: str, sample: Sample) -> bool:
    values = _values(column, sample)
    if not values or re.search(r"(^|[\W_])(id|index)$", name_key(column)):
        return False
    if all(map(_DATE.match, values)):
        return False
    all_differ = len(set(values)) == len(values)
    return not (all_differ and len(values) > 2 and (len(values) > 20 or is_number(values[0])))
