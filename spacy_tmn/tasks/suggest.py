"""From a file to a sheet of the rows that are worth labelling."""

import random
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from spacy.language import Language

from ..data.atomic import check_output
from ..data.corpus.label_names import read_label_names
from ..data.corpus.rows import Dataset, read_rows
from ..data.corpus.store import Row
from ..data.objects import Data, as_file, takes_objects
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..data.sheet import add_rows, read_sheet, sheet_row
from ..data.writers import choose_format, write_table
from ..errors import TMNError, warn
from ..pipeline.component import find_component
from ..pipeline.loading import load_pipeline
from ..pipeline.predictor import classify_texts
from ..runtime.labels import match_labels
from ..runtime.text import text_hash
from ..runtime.vectors import Floats, Ints, nearest
from ..training.plan import count_affordable
from ..training.teacher.graph import cluster
from .vectors import read_contents, teacher_of, text_vectors

_MAX_LABELLED = 5000
"""How many labelled texts the candidates are compared with, to find near-duplicates."""
UNSURE_FOR_EACH = 10
"""With a model, the choice is among this many unsure texts for each one that is wanted."""
_NEAR_DUPLICATE = 0.92
"""Two texts whose vectors have at least this cosine count as near-duplicates."""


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
    ignore_labels: bool = False,
    options: ReadOptions = DEFAULT_OPTIONS,
    log: Callable[[str], None] | None = None,
) -> list[dict[str, Any]]:
    """`n` unlabelled rows, each with `row`, `text`, an empty `label` and the input's columns.

    Args:
        file: The texts, with or without labels.
        output: A .xlsx, .csv, .jsonl or .parquet file. If it exists, all of it is kept, its
            labels count as known, and the new rows are appended.
        model: A pipeline. Rows that it is unsure of are preferred, and its guess is added.
        labelled: Other sheets. Their labelled texts are not suggested again.
        label_names: A file of labels for the drop-down list, besides those already in use.
        lang: The texts' language, by default the model's or English.
        teacher: A sentence encoder, "auto", or "none" to go by words with no download.
        seed: For all random choices.
        ignore_labels: Read every row of `file` as unlabelled.
        options: How to read `file`.
        log: Called with messages.
    """
    kind = choose_format(Path(output or ""))
    check_output(output, file, label_names, keeps_labels=True)
    if n < 1:
        raise TMNError(f"--n must be 1 or more, not {n}.")
    sheet = read_sheet(output, options)
    nlp = None if model is None else load_pipeline(model)
    options = replace(options, ignore_labels=ignore_labels or options.ignore_labels)
    data = read_rows(file, options, require_labels=False)
    if log:
        log(str(data.summary))
    with ExitStack() as stack:
        others = [read_rows(as_file(other, "sheet", stack)) for other in labelled]
    known = [row for table in (data, *others) for row in table.rows if row.cats]
    known += sheet.rows if sheet else []  # Its empty rows too: they are waiting for a label.
    candidates, done = _sort_out(data, known, nlp)
    if not candidates:
        source = data.summary.label_source if data.summary.n_labelled else ""
        raise TMNError(
            f"{data.summary.name}: there is no unlabelled text left to suggest. {source}".strip()
        )

    rng, guesses = random.Random(seed), {}
    labels = [label for row in known for label in row.labels]
    labels += read_label_names(label_names) if label_names else ()
    if nlp is not None and find_component(nlp).labels:
        found = classify_texts(nlp, [data.rows[index].text for index in candidates])
        labels = [*found.labels, *labels]
        order = np.argsort(margins(found.probs, multi_label=found.multi_label), kind="stable")
        # Texts with no known word come last, since most of them are noise.
        unsure = sorted(order, key=lambda row: not found.has_words[row])[: UNSURE_FOR_EACH * n]
        for row in unsure:
            names = [found.labels[column] for column in np.flatnonzero(found.best[row])]
            guesses[candidates[row]] = "|".join(names) * bool(found.has_words[row])
        candidates = list(guesses)
    limit = max(n, count_affordable([data.rows[index].text for index in candidates[:1000]]))
    candidates = rng.sample(candidates, min(len(candidates), limit))
    done = rng.sample(done, min(len(done), _MAX_LABELLED))
    texts = [data.rows[index].text for index in candidates] + done
    texts = read_contents(texts, len(data.text_columns) > 1, nlp)
    vectors = text_vectors(texts, teacher_of(nlp, teacher), lang or (nlp and nlp.lang) or "en", log)

    rows = []
    for place in choose_rows(vectors[: len(candidates)], vectors[len(candidates) :], n, seed):
        guess = {"model_guess": guesses[candidates[place]]} if guesses else {}
        rows.append(sheet_row(data, candidates[place], {"label": "", **guess}))
    if len(rows) < n:
        warn(f"Only {len(rows):,} rows are unlabelled and unlike each other and the labelled ones.")
    if output is not None and rows:
        if sheet is None:
            choices = sorted(set(match_labels(labels, ()).values()))
            write_table(rows, Path(output), kind, {"label": choices})
        else:
            add_rows(rows, Path(output), kind)
            if log:
                log(f"Kept the {len(sheet.rows):,} rows that {output} had")
    return rows


def _sort_out(data: Dataset, known: list[Row], nlp: Language | None) -> tuple[list[int], list[str]]:
    """The candidates, as the index of each new text's first row, and the texts that are done.

    A text is done if it is among the `known` rows, or the pipeline `nlp` was trained on it.
    """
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

    The centres of the largest clusters come first, in case only part of the sheet is filled in.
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
