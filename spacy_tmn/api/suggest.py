"""From a file to a sheet of the rows that are worth labelling."""

import random
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from spacy.language import Language

from ..atomic import atomic_file, check_output
from ..batch.sheets import sheet_row
from ..batch.tables import choose_format, write_table
from ..data.corpus.label_names import read_label_names
from ..data.corpus.rows import Dataset, read_rows
from ..data.corpus.store import Row
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..errors import TMNError, warn
from ..explore.suggest import UNSURE_FOR_EACH, choose_rows, margins
from ..explore.vectors import teacher_of, text_vectors
from ..pipeline.classify import classify_texts
from ..pipeline.component import find_component
from ..pipeline.loading import load_pipeline
from ..pipeline.teaching import count_affordable
from ..runtime.fingerprints import text_hash
from .objects import Data, as_file, takes_objects

_MAX_LABELLED = 5000
"""How many labelled texts the candidates are compared with, to find near-duplicates."""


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
