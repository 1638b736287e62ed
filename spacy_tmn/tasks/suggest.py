"""From a file to a sheet of the rows that are worth labelling."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from spacy.language import Language

from ..data.atomic import check_output
from ..data.corpus.label_names import read_label_names
from ..data.corpus.rows import Dataset, read_rows
from ..data.objects import Data, as_file, takes_objects
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..data.sheet import find_rows, new_row, read_sheet, start_sheet, update_sheet
from ..data.writers import choose_format
from ..errors import TMNError, warn
from ..pipeline.component import find_component
from ..pipeline.loading import load_pipeline
from ..pipeline.predictor import classify_texts
from ..runtime.labels import match_labels
from ..runtime.text import near_duplicate_hash
from .classify import options_for
from .guessing import MAX_LABELLED, UNSURE_FOR_EACH, Guesser, margins, sample_texts
from .vectors import teacher_of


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
    random: bool = False,
    gpu_id: int = -1,
    options: ReadOptions = DEFAULT_OPTIONS,
    log: Callable[[str], None] | None = None,
) -> list[dict[str, Any]]:
    """`n` unlabelled rows, with `row`, `text`, an empty `label`, `picked` and the input's columns.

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
    kind = choose_format(Path(output or ""))
    check_output(output, file, label_names, keeps_labels=True)
    if n < 1:
        raise TMNError(f"--n must be 1 or more, not {n}.")
    sheet = read_sheet(output, options)
    nlp = None if model is None else load_pipeline(model)
    options = replace(options, ignore_labels=ignore_labels or options.ignore_labels)
    data = read_rows(file, options_for(nlp, options), require_labels=False)
    if log:
        log(str(data.summary))
    with ExitStack() as stack:
        others = [read_rows(as_file(other, "sheet", stack)) for other in labelled]

    # The texts are numbered through all the tables. A sheet's empty rows are done too.
    tables = [data, *others, *filter(None, [sheet])]
    rows = [row for table in tables for row in table.rows]
    texts, n_waiting = [row.text for row in rows], len(sheet.rows) if sheet else 0
    done = [k for k, row in enumerate(rows) if row.cats or k >= len(rows) - n_waiting]
    rng, described = Random(seed), read_label_names(label_names) if label_names else {}
    if random:
        candidates = draw_rows(data, tables[1:], seed)[:n]
    else:
        done += np.flatnonzero(find_component(nlp).state.has_seen(texts)).tolist() if nlp else []
        taken = {near_duplicate_hash(texts[k]) for k in done}
        candidates = [
            k for k in range(len(data.rows)) if near_duplicate_hash(texts[k]) not in taken
        ]
    if not candidates:
        raise nothing_left(data)

    own = find_component(nlp).labels if nlp else ()
    spelled = match_labels([*own, *(k for row in rows for k in row.labels), *described], ())
    done = sorted(rng.sample(done, min(len(done), MAX_LABELLED)))
    answers = {k: [spelled[x] for x in rows[k].labels] for k in done if rows[k].cats and not own}
    guessed: dict[int, str] = {}
    if nlp is not None and own:
        guessed = _ask_model(nlp, texts, candidates, UNSURE_FOR_EACH * n)
        candidates = candidates if random else list(guessed)
    if answers or not random:
        candidates = candidates if random else sample_texts(texts, candidates, n)
        guesser = Guesser(
            texts,
            [*candidates, *done, *(sample_texts(texts, range(len(data.rows))) if random else ())],
            has_title=data.has_title,
            teacher=teacher_of(nlp, teacher),
            lang=lang or (nlp and nlp.lang) or "en",
            nlp=nlp,
            gpu_id=gpu_id,
            log=log,
        )
        names = {spelled[label]: text for label, text in described.items()}
        multi_label = any(table.multi_label for table in tables)
        guesses = guesser.fit(answers, names, multi_label=multi_label) if answers else None
        candidates = candidates if random else guesser.choose(candidates, done, guesses, n, seed)
        guessed = {k: guesses.best(k) for k in candidates} if guesses else guessed

    new = [
        new_row(data, k, "random" if random else "suggested", guessed.get(k)) for k in candidates
    ]
    if len(new) < n:
        unlike = "" if random else " and unlike each other and the labelled ones"
        warn(f"Only {len(new):,} rows are unlabelled{unlike}.")
    if output is not None and new and sheet is None:
        start_sheet(new, Path(output), kind, sorted(set(spelled.values())), data)
    elif output is not None and new:
        update_sheet(Path(output), kind, new)
        if log:
            log(f"Kept the {n_waiting:,} rows that {output} had")
    return new


def draw_rows(data: Dataset, sheets: Sequence[Dataset], seed: int) -> list[int]:
    """The unlabelled rows that no sheet has, in a random order.

    A copy of a sheet's text can come again, or texts that repeat would be drawn too seldom.
    """
    taken = {index for sheet in sheets for index in find_rows(sheet, data)}
    rows = Random(seed).sample(range(len(data.rows)), len(data.rows))
    return [k for k in rows if k not in taken and not data.rows[k].cats]


def nothing_left(data: Dataset) -> TMNError:
    source = data.summary.label_source if data.summary.n_labelled else ""
    return TMNError(
        f"{data.summary.name}: there is no unlabelled text left to suggest. {source}".strip()
    )


def _ask_model(nlp: Language, texts: Sequence[str], rows: list[int], n: int) -> dict[int, str]:
    """The pipeline's guesses for the `n` of these `rows` that it is least sure of."""
    found, guesses = classify_texts(nlp, [texts[row] for row in rows]), {}
    order = np.argsort(margins(found.probs, multi_label=found.multi_label), kind="stable")
    # Texts with no known word come last, since most of them are noise.
    for place in sorted(order, key=lambda place: not found.has_words[place])[:n]:
        names = [found.labels[column] for column in np.flatnonzero(found.best[place])]
        guesses[rows[place]] = "|".join(names) * bool(found.has_words[place])
    return guesses
