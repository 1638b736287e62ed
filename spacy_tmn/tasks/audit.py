"""From a labelled file to its rows, with the probably wrong labels first."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..data.atomic import atomic_file, check_output
from ..data.corpus.rows import read_rows
from ..data.corpus.splits import assign_folds
from ..data.objects import Data, takes_objects
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..data.writers import choose_format, sheet_row, write_table
from ..errors import TMNError
from ..runtime.decisions import probabilities, top_label
from ..runtime.labels import TRUE_FROM, gold_array
from ..runtime.vectors import Floats, Ints
from ..training.teacher.lexical import LEXICAL_WEIGHT, lexical_vectors
from ..training.teacher.probe import fit_probe
from .vectors import text_vectors

_N_FOLDS = 10
_C = 10.0
_DOUBTED_WEIGHT = 0.1
"""In the second round, the weight of a row whose label the first round found very unlikely."""


@takes_objects("file")
def audit(
    file: Data,
    output: str | Path | None = None,
    *,
    lang: str = "en",
    multi_label: bool | None = None,
    teacher: str = "auto",
    seed: int = 0,
    options: ReadOptions = DEFAULT_OPTIONS,
    log: Callable[[str], None] | None = None,
) -> list[dict[str, Any]]:
    """Every labelled row with `suggested_label` and `suspicion`, the most suspect first.

    Args:
        output: A .csv, .jsonl, .xlsx or .parquet file to write the rows to.
        lang: The texts' language, which chooses the encoder.
        multi_label: By default, whether any row has several labels.
        teacher: A sentence encoder, "auto", or "none" to go by words with no download.
        seed: For the folds.
        log: Called with messages.
    """
    kind = choose_format(Path(output or ""))
    check_output(output, file)
    data = read_rows(file, options, several_hashtags=bool(multi_label))
    if multi_label is False and data.multi_label:
        raise TMNError(f"{data.summary.name}: some rows have several labels. Use --multi-label.")
    multi_label = bool(multi_label or data.multi_label)
    gold = gold_array([row.cats for row in data.rows], data.labels, multi_label=multi_label)
    indices = np.flatnonzero(~np.isnan(gold).all(1))
    texts, gold = [data.rows[index].text for index in indices], gold[indices]
    folds = assign_folds(texts, gold == 1, _N_FOLDS, seed)
    if len(data.labels) < 2 - multi_label or len(set(folds)) <= 2:
        raise TMNError(f"{data.summary.name}: an audit needs two labels and three texts. Add rows.")
    if log:
        log(str(data.summary))

    vectors = lexical_vectors(texts)
    if teacher.lower() != "none":
        vectors = np.hstack([text_vectors(texts, teacher, lang, log), LEXICAL_WEIGHT * vectors])
    probs = out_of_fold(vectors, gold, folds, multi_label=multi_label)
    scores = suspicion(probs, gold, multi_label=multi_label)
    suggested = probs >= TRUE_FROM if multi_label else top_label(probs)

    def cell(chosen: Any) -> str | list[str]:
        names = [data.labels[column] for column in np.flatnonzero(chosen)]
        is_listed = multi_label and kind in ("jsonl", "parquet")
        return names if is_listed else (options.label_separator or "|").join(names)

    rows = []
    for place in np.argsort(-scores, kind="stable"):
        ours = {"label": cell(gold[place] == 1), "suggested_label": cell(suggested[place])}
        rows.append(
            sheet_row(data, indices[place], ours | {"suspicion": round(float(scores[place]), 4)})
        )
    if output is not None:
        with atomic_file(Path(output)) as path:
            write_table(rows, path, kind, {} if multi_label else {"label": data.labels})
    return rows


def out_of_fold(vectors: Floats, gold: Floats, folds: Ints, *, multi_label: bool) -> Floats:
    """Each text's (texts, labels) probabilities, by a probe fitted on the other folds.

    Wrong labels mislead the probe too, so a second round trusts the suspects less.
    """
    probs, weights = np.full(gold.shape, 0.5, np.float32), np.ones(len(gold), np.float32)
    centre = vectors.mean(0)
    for _ in range(2):
        for fold in np.unique(folds):
            rest = folds != fold
            probe = fit_probe(
                vectors[rest], centre, gold[rest], weights[rest], c=_C, multi_label=multi_label
            )
            probs[~rest] = probabilities(probe(vectors[~rest]), multi_label=multi_label)
        # A row keeps its full weight while its label is as likely as the likeliest answer.
        likeliest = 0.5 if multi_label else probs.max(1)
        weights = ((1 - suspicion(probs, gold, multi_label=multi_label)) / likeliest).clip(
            _DOUBTED_WEIGHT, 1
        )
    return probs


def suspicion(probs: Floats, gold: Floats, *, multi_label: bool) -> Floats:
    """The probability that the given label is wrong, or that the most doubtful of several is."""
    if multi_label:
        return np.nan_to_num(np.abs(probs - gold)).max(1)
    return 1 - (probs * gold).sum(1)
