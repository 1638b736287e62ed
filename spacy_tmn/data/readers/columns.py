"""Which columns hold the text and the labels: by request, by name, or by what is in them."""

import re
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from ..dates import looks_like_date
from .cells import cell_text, get_cell

Sample = Sequence[dict[str, Any]]

# spaCy's name, Prodigy's, and the usual two. The first that a row fills holds its label.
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
# A cell with one of these words is a column's name. "question" or "review" could be a label.
CERTAIN_NAMES = {"text", "label", "labels", "category", "intent"}
FLAGS = dict.fromkeys(["0", "0.0", "false", "no"], 0.0)
FLAGS |= dict.fromkeys(["1", "1.0", "true", "yes", "x"], 1.0)
_NUMBER_OR_DATE = re.compile(r"[-+]?\d(?:[\d\s.,:/TZ+-]|[AP]M|GMT|UTC)*")


def name_key(name: str) -> str:
    """A column's name in lower case, without outer spaces or the "(2)" of a repeated name."""
    return re.sub(r" \(\d+\)$", "", name.strip().casefold())


def is_number(text: str) -> bool:
    return bool(_NUMBER_OR_DATE.fullmatch(text))


def is_prose(text: str) -> bool:
    """Whether a cell has several words. Thai and later Unicode scripts need no spaces."""
    if is_number(text):
        return False
    return " " in text or sum(char >= "\u0e00" for char in text[:50]) > 3


def find_columns(wanted: str, columns: Sequence[str]) -> list[str]:
    """The columns that a user means by a name, or by a number from 1. Several can share a name."""
    if wanted in columns:
        repeated = re.compile(rf"{re.escape(wanted)}( \(\d+\))?")
        return list(filter(repeated.fullmatch, columns))
    if matches := [column for column in columns if name_key(column) == wanted.strip().casefold()]:
        return matches if matches == find_columns(matches[0], columns) else []
    is_number = wanted.isdecimal() and 1 <= int(wanted) <= len(columns)
    return [columns[int(wanted) - 1]] if is_number else []


def guess_text(columns: Sequence[str], sample: Sample) -> list[str]:
    """The text's column, or a title's and a body's. Empty if that is not clear."""
    found = _likeliest_text(columns, sample)
    texts = [" ".join(cell_text(get_cell(row, c)) for c in found).strip() for row in sample]
    is_prose_column = any(_holds_prose(c, sample) and not _repeats(c, sample) for c in found)
    # A likely name is not enough if another column holds more text.
    for other in (c for c in columns if c not in found and _holds_prose(c, sample)):
        values = _values(other, sample)
        if _repeats(other, sample) or sum(map(len, values)) <= sum(map(len, texts)):
            continue
        is_sparse = sum(map(bool, texts)) < 0.8 * len(values)
        has_better_name = "text" in _words_of(other) and not _named(found, {"text"})
        if is_sparse or has_better_name or not (is_prose_column or _named(found, {"text"})):
            return []
    return found


def find_parts(text: list[str], columns: Sequence[str], sample: Sample) -> list[str]:
    """The columns that the `text` was joined from, if this is a sheet that has them too."""
    if text != ["text"] or "row" not in columns:
        return text

    def words(column: str) -> list[list[str]]:
        return [cell_text(get_cell(row, column)).split() for row in sample]

    wanted, parts, joined = words("text"), list[str](), [list[str]() for _ in sample]
    for column in (c for c in columns if c not in text and _values(c, sample)):
        longer = [start + end for start, end in zip(joined, words(column), strict=True)]
        if all(whole[: len(start)] == start for start, whole in zip(longer, wanted, strict=True)):
            parts, joined = [*parts, column], longer
    return parts if joined == wanted and parts else text


def _likeliest_text(columns: Sequence[str], sample: Sample) -> list[str]:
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
    return [column for column in columns if words & _words_of(column)]


def one_hot_columns(columns: Sequence[str], sample: Sample) -> list[str]:
    """The columns of 0 and 1, if there are several and nothing else could hold the labels."""
    values = {column: {value.lower() for value in _values(column, sample)} for column in columns}
    flags = [c for c in columns if values[c] and values[c] <= set(FLAGS) and not _is_id(c)]
    named = [c for c in labels_by_name(columns) if c not in flags or name_key(c) in KNOWN_NAMES]
    others = [c for c in columns if c not in flags and _could_be_labels(c, sample)]
    return (
        flags
        if len(flags) > 1 and not named and not any(_repeats(c, sample) for c in others)
        else []
    )


def labels_by_content(columns: Sequence[str], sample: Sample) -> list[str]:
    """The columns that look like labels, and not like ids or dates."""
    plausible = [column for column in columns if _could_be_labels(column, sample)]
    return [column for column in plausible if _repeats(column, sample)] or plausible


def _named(columns: Sequence[str], names: set[str]) -> list[str]:
    return [column for column in columns if name_key(column) in names]


def _words_of(column: str) -> set[str]:
    return set(re.split(r"[\W_]+", name_key(column)))


def _is_id(column: str) -> bool:
    return bool(re.search(r"(^|[\W_])(id|index)$", name_key(column)))


def _values(column: str, sample: Sample) -> list[str]:
    return [text for row in sample if (text := cell_text(get_cell(row, column)).strip())]


def _repeats(column: str, sample: Sample) -> bool:
    values = _values(column, sample)
    return len(set(values)) <= 0.7 * len(values)


def _without_short(columns: list[str], sample: Sample) -> list[str]:
    """Leave out short columns, such as people's names, if another is twice as long."""
    lengths = {column: fmean(map(len, _values(column, sample))) for column in columns}
    return [c for c in columns if lengths[c] > min(max(lengths.values()) / 2, 25)]


def _holds_prose(column: str, sample: Sample) -> bool:
    if any(isinstance(get_cell(row, column), dict | list) for row in sample):
        return False
    values = _values(column, sample)
    return 2 * sum(map(is_prose, values)) > len(values)


def _could_be_labels(column: str, sample: Sample) -> bool:
    values = _values(column, sample)
    if not values or _is_id(column):
        return False
    if 2 * sum(map(looks_like_date, values)) > len(values):
        return False
    all_differ = len(set(values)) == len(values)
    return not (all_differ and len(values) > 2 and (len(values) > 20 or is_number(values[0])))
