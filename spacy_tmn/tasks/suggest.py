"""From a file to a sheet of the rows that are worth labelling."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from ..data.atomic import check_output
from ..data.labels import read_label_names
from ..data.objects import Data, as_file, takes_objects
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..data.rows import Dataset, read_rows
from ..data.sheet import Picked, Sheet, find_rows, new_row, with_label_options
from ..data.store import Row
from ..data.writers import choose_format
from ..errors import TMNError, warn
from ..evaluation.predictions import classify_texts
from ..pipeline.component import Source, load_model
from ..runtime.labels import match_labels
from ..runtime.model import Model
from ..runtime.text import near_duplicate_hash
from .classify import options_for
from .guessing import MAX_LABELLED, Guesser, Guesses, sample_texts
from .vectors import teacher_of


@takes_objects("file", "label_names")
def suggest(
    file: Data,
    output: str | Path | None = None,
    *,
    n: int = 100,
    model: Source | Model | None = None,
    labelled: Sequence[Data] = (),
    label_names: Data = None,
    lang: str | None = None,
    teacher: str = "auto",
    seed: int = 0,
    ignore_labels: bool = False,
    random: bool = False,
    gpu_id: int = -1,
    options: ReadOptions = DEFAULT_OPTIONS,
    log: Callable[[str], None] | None = None,
) -> list[dict[str, Any]]:
    """Choose `n` rows to label, each with `row`, `text`, `label`, `picked` and its own columns.

    Args:
        file: The texts, with or without labels.
        output: A .xlsx, .csv, .jsonl or .parquet file. If it exists, all of it is kept, its
            labels are learned from, and the new rows are appended, each with a `model_guess`.
        model: A pipeline. Rows that it is unsure of are preferred, and its guess is added.
        labelled: Other sheets to learn from. Their labelled texts are not suggested again.
        label_names: A file of labels for the drop-down list, besides those already in use.
        lang: The texts' language, by default the model's or English.
        teacher: A sentence encoder, "auto", or "none" to go by words with no download.
        seed: For all random choices.
        ignore_labels: Read every row of `file` as unlabelled.
        random: Draw the rows uniformly, so that they stand for the whole file.
        gpu_id: Where the encoder runs: a GPU's number, or -1 for the CPU.
        options: How to read `file`.
        log: Called with messages.
    """
    choose_format(Path(output or ""))
    check_output(output, file, label_names, keeps_labels=True)
    if n < 1:
        raise TMNError(f"--n must be 1 or more, not {n}.")
    model = None if model is None else load_model(model)
    options = replace(options, ignore_labels=ignore_labels or options.ignore_labels)
    data = read_rows(file, options_for(model, options), require_labels=False)
    if log:
        log(str(data.summary))
    descriptions = read_label_names(label_names) if label_names else {}
    sheet = None if output is None else Sheet(Path(output), data, options)
    with ExitStack() as stack:
        sheet_options = with_label_options(DEFAULT_OPTIONS, options)
        sheets = [read_rows(as_file(other, "sheet", stack), sheet_options) for other in labelled]
    own_rows = sheet.table.rows if sheet and sheet.table else []
    if sheet and sheet.table:
        sheets.append(sheet.table)

    # The texts are numbered through all the tables. The output's empty rows are done too.
    rows = [row for table in (data, *sheets) for row in table.rows]
    texts = [row.text for row in rows]
    done = [k for k, row in enumerate(rows) if row.cats or k >= len(rows) - len(own_rows)]
    if random:
        candidates = draw_rows(data, sheets, seed)[:n]
    else:
        done += _seen_in_training(model, texts)
        taken = {near_duplicate_hash(texts[k]) for k in done}
        candidates = [
            k for k in range(len(data.rows)) if near_duplicate_hash(texts[k]) not in taken
        ]
    if not candidates:
        raise nothing_left(data)
    done = sorted(Random(seed).sample(done, min(len(done), MAX_LABELLED)))

    def read_texts(pool: Sequence[int]) -> Guesser:
        return Guesser(
            texts,
            [*pool, *done],
            has_title=data.has_title,
            teacher=teacher_of(model, teacher),
            lang=lang or (model and model.reader.lang) or "en",
            model=model,
            gpu_id=gpu_id,
            log=log,
        )

    guesses = _ask_model(model, rows, [*candidates, *done])
    row_labels = (label for row in rows for label in row.labels)
    spelled = match_labels([*(guesses.labels if guesses else ()), *row_labels, *descriptions], ())
    answers = {k: [spelled[label] for label in rows[k].labels] for k in done if rows[k].cats}
    guesser = None
    if not (random or guesses):
        candidates = sample_texts(texts, candidates, n)
    if answers and not guesses:
        # A few random rows are too few to learn the file's words from.
        background = sample_texts(texts, range(len(data.rows))) if random else []
        guesser = read_texts([*candidates, *background])
        names = {spelled[label]: text for label, text in descriptions.items()}
        multi_label = any(table.multi_label for table in (data, *sheets))
        guesses = guesser.guess(answers, names, multi_label=multi_label)
    if not random:
        candidates = guesses.shortlist(candidates, done, n) if guesses else candidates
        candidates = (guesser or read_texts(candidates)).choose(candidates, done, n, seed)

    picked: Picked = "random" if random else "suggested"
    new = {
        k: new_row(data, k, picked, "|".join(guesses.best(k)) if guesses else None)
        for k in candidates
    }
    if sheet:
        candidates = sheet.add(new, sorted(set(spelled.values())))
    if log and own_rows:
        log(f"Kept the {len(own_rows):,} rows that {output} had")
    if log and sheet and not random and sheet.missing_input_labels():
        log(f"The labels that {file} has are not in {output}. `spacy-tmn label` adds them.")
    if len(candidates) < n:
        unlike = "" if random else " and unlike each other and the labelled ones"
        warn(f"Only {len(candidates):,} rows are unlabelled{unlike}.")
    return [new[k] for k in candidates]


def draw_rows(data: Dataset, sheets: Sequence[Dataset], seed: int) -> list[int]:
    """Shuffle the unlabelled rows that no sheet has.

    A copy of a sheet's text can come again, or texts that repeat would be drawn too seldom.
    """
    taken = {index for sheet in sheets for index in find_rows(sheet, data)}
    rows = Random(seed).sample(range(len(data.rows)), len(data.rows))
    return [k for k in rows if k not in taken and not data.rows[k].cats]


def nothing_left(data: Dataset) -> TMNError:
    """Make the error for a file in which no row is left to label."""
    source = data.summary.label_source if data.summary.n_labelled else ""
    return TMNError(
        f"{data.summary.name}: there is no unlabelled text left to suggest. {source}".strip()
    )


def _seen_in_training(model: Model | None, texts: Sequence[str]) -> list[int]:
    if model is None:
        return []
    return np.flatnonzero(model.has_seen(texts)).tolist()


def _ask_model(model: Model | None, table: Sequence[Row], rows: Sequence[int]) -> Guesses | None:
    """Let a pipeline that has labels guess at these `rows`, except those with no known word."""
    if model is None or not model.labels:
        return None
    found = classify_texts(
        model, [table[row].text for row in rows], [table[row].features for row in rows]
    )
    places = {row: place for place, row in enumerate(rows) if found.has_words[place]}
    return Guesses(list(found.labels), found.probs, found.best, places, found.multi_label)
