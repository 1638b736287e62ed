"""From a file to a sheet of the rows that are worth labelling."""

import random
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from spacy.language import Language

from ..data.atomic import atomic_file, check_output
from ..data.corpus.label_names import read_label_names
from ..data.corpus.rows import Dataset, read_rows
from ..data.corpus.store import Row
from ..data.objects import Data, as_file, takes_objects
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..data.writers import choose_format, sheet_row, write_table
from ..errors import TMNError, warn
from ..pipeline.component import find_component
from ..pipeline.loading import load_pipeline
from ..pipeline.predictor import classify_texts
from ..pipeline.teaching import count_affordable
from ..runtime.text import text_hash
from ..runtime.vectors import Floats, Ints
from ..training.teacher.graph import nearest
from ..training.teacher.topics import cluster
from .vectors import teacher_of, text_vectors

_MAX_LABELLED = 5000
"""How many labelled texts the candidates are compared with, to find near-duplicates."""
UNSURE_FOR_EACH = 10
"""With a model, the choice is among this many unsure texts for each one that is wanted."""
_NEAR_DUPLICATE = 0.92
"""The cosine from which two texts say the same."""


@takes_objects("file", "label_names")
def suggest(
    file: Data,
    output: str | Path | None = None,
    *,
    n: int = 100,
    model: str | Path | Language | None = None,
    labelled: Sequence[Data] = (),
    label_names: Data = None,
    lang: str | None = None,
    teacher: str = "auto",
    seed: int = 0,
    options: ReadOptions = DEFAULT_OPTIONS,
    log: Callable[[str], None] | None = None,
) -> list[dict[str, Any]]:
    """`n` unlabelled rows, each with `row`, `text`, an empty `label` and the input's columns.

    Args:
        output: A .xlsx, .csv, .jsonl or .parquet file to write the rows to.
        model: A pipeline. Rows that it is unsure of are preferred, and its guess is added.
        labelled: Earlier sheets, whose labelled texts are skipped as the model's own are.
        label_names: A file of labels for the drop-down list, besides those already in use.
        lang: The texts' language, by default the model's or English.
        teacher: A sentence encoder, "auto", or "none" to go by words with no download.
        seed: For all random choices.
        log: Called with messages.
    """
    kind = choose_format(Path(output or ""))
    check_output(output, file, label_names, *(p for p in labelled if isinstance(p, str | Path)))
    if n < 1:
        raise TMNError(f"--n must be 1 or more, not {n}.")
    nlp = None if model is None else load_pipeline(model)
    data = read_rows(file, options, require_labels=False)
    if log:
        log(str(data.summary))
    known = [row for row in data.rows if row.cats]
    with ExitStack() as stack:
        sheets = [read_rows(as_file(sheet, "sheet", stack)) for sheet in labelled]
    known += [row for sheet in sheets for row in sheet.rows if row.cats]
    candidates, done = _sort_out(data, known, nlp)
    if not candidates:
        raise TMNError(f"{data.summary.name}: there is no unlabelled text to suggest.")

    rng, guesses = random.Random(seed), {}
    labels = {label for row in known for label in row.labels}
    labels.update(read_label_names(label_names) if label_names else ())
    if nlp is not None and find_component(nlp).labels:
        found = classify_texts(nlp, [data.rows[index].text for index in candidates])
        labels.update(found.labels)
        order = np.argsort(margins(found.probs, multi_label=found.multi_label), kind="stable")
        # A text with no known word is more often noise than news.
        unsure = sorted(order, key=lambda row: not found.has_words[row])[: UNSURE_FOR_EACH * n]
        for row in unsure:
            names = [found.labels[column] for column in np.flatnonzero(found.best[row])]
            guesses[candidates[row]] = "|".join(names) * bool(found.has_words[row])
        candidates = list(guesses)
    limit = max(n, count_affordable([data.rows[index].text for index in candidates[:1000]]))
    candidates = rng.sample(candidates, min(len(candidates), limit))
    done = rng.sample(done, min(len(done), _MAX_LABELLED))
    texts = [data.rows[index].text for index in candidates] + done
    vectors = text_vectors(texts, teacher_of(nlp, teacher), lang or (nlp and nlp.lang) or "en", log)

    rows = []
    for place in choose_rows(vectors[: len(candidates)], vectors[len(candidates) :], n, seed):
        guess = {"model_guess": guesses[candidates[place]]} if guesses else {}
        rows.append(sheet_row(data, candidates[place], {"label": "", **guess}))
    if len(rows) < n:
        warn(f"Only {len(rows):,} rows are unlabelled and unlike each other and the labelled ones.")
    if output is not None and rows:
        with atomic_file(Path(output)) as path:
            write_table(rows, path, kind, {"label": sorted(labels)})
    return rows


def _sort_out(data: Dataset, known: list[Row], nlp: Language | None) -> tuple[list[int], list[str]]:
    """The first row of each text that is labelled nowhere, and the texts that are."""
    texts, done = [row.text for row in data.rows], [row.text for row in known]
    if nlp is not None:
        done += [
            texts[index] for index in np.flatnonzero(find_component(nlp).state.has_seen(texts))
        ]
    firsts = {text_hash(text): index for index, text in reversed(list(enumerate(texts)))}
    taken = set(map(text_hash, done))
    return sorted(index for key, index in firsts.items() if key not in taken), done


def margins(probs: Floats, *, multi_label: bool) -> Floats:
    """How far each text is from getting other labels."""
    if multi_label:
        return np.abs(probs - 0.5).min(1)
    second, first = np.sort(probs)[:, -2:].T
    return first - second


def choose_rows(vectors: Floats, labelled: Floats, n: int, seed: int) -> Ints:
    """Up to `n` of the `vectors`, none near another or near one of the `labelled` vectors.

    Those that stand for the most texts come first, so half a sheet is still worth having.
    """
    rows = np.arange(len(vectors))
    if len(labelled) and len(rows):
        rows = rows[nearest(vectors, labelled, 1)[1][:, 0] < _NEAR_DUPLICATE]
    chosen: list[int] = []
    while len(chosen) < n and len(rows):
        pool = vectors[rows]
        centres = cluster(pool, n - len(chosen), seed=seed)
        sizes = np.bincount(nearest(pool, centres, 1)[0][:, 0], minlength=len(centres))
        is_free = np.ones(len(rows), bool)
        for centre in centres[np.argsort(-sizes, kind="stable")]:
            if is_free.any():
                place = np.where(is_free, pool @ centre, -np.inf).argmax()
                chosen.append(rows[place])
                is_free &= pool @ pool[place] < _NEAR_DUPLICATE
                is_free[place] = False
        rows = rows[is_free]
    return np.array(chosen, dtype=np.int64)
