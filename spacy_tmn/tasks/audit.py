"""From a labelled file to its rows, with the probably wrong labels first."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..data.atomic import check_output
from ..data.corpus.rows import read_rows, refuse_ids
from ..data.corpus.splits import assign_folds
from ..data.objects import Data, takes_objects
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..data.sheet import find_edit, sheet_row
from ..data.writers import choose_format, write_table
from ..errors import TMNError
from ..runtime.decisions import probabilities, top_label
from ..runtime.labels import TRUE_FROM, gold_array
from ..runtime.vectors import Floats, Ints
from ..training.teacher.probe import fit_probe
from ..training.teacher.self_training import C
from .vectors import TextSpace

_N_FOLDS = 10
_MAX_RARE_LABELS = 100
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
    gpu_id: int = -1,
    options: ReadOptions = DEFAULT_OPTIONS,
    log: Callable[[str], None] | None = None,
) -> list[dict[str, Any]]:
    """Every labelled row with `suggested_label` and `suspicion`, the most suspect first.

    Args:
        file: The labelled texts.
        output: A .csv, .jsonl, .xlsx or .parquet file. One that has been corrected is refused.
        lang: The texts' language, which chooses the encoder.
        multi_label: By default, whether any row has several labels.
        teacher: A sentence encoder, "auto", or "none" to go by words with no download.
        seed: For the folds.
        gpu_id: Where the encoder runs: a GPU's number, or -1 for the CPU.
        options: How to read `file`.
        log: Called with messages.
    """
    kind = choose_format(Path(output or ""))
    check_output(output, file, keeps_labels=True)
    data = read_rows(file, options, several_hashtags=bool(multi_label))
    refuse_ids(data.labels, data.summary, _MAX_RARE_LABELS)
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

    def cell(chosen: Any) -> str | list[str]:
        names = [data.labels[column] for column in np.flatnonzero(chosen)]
        is_listed = multi_label and kind in ("jsonl", "parquet")
        return names if is_listed else (options.label_separator or "|").join(names)

    blank = {"suggested_label": "", "suspicion": 0.0}
    rows = [
        sheet_row(data, i, {"label": cell(g == 1), **blank})
        for i, g in zip(indices.tolist(), gold, strict=True)
    ]
    if output is not None and (edit := find_edit(Path(output), rows, options)):
        raise TMNError(
            f"{output} has {edit}, which would be lost. Name another output, or delete it."
        )

    space = TextSpace(
        texts, has_title=data.has_title, teacher=teacher, lang=lang, gpu_id=gpu_id, log=log
    )
    probs = out_of_fold(space.vectors, gold, folds, multi_label=multi_label)
    scores = suspicion(probs, gold, multi_label=multi_label)
    suggested = probs >= TRUE_FROM if multi_label else top_label(probs)
    for row, chosen, score in zip(rows, suggested, scores.tolist(), strict=True):
        row.update(suggested_label=cell(chosen), suspicion=round(score, 4))
    rows = [rows[place] for place in np.argsort(-scores, kind="stable")]
    if output is not None:
        write_table(rows, Path(output), kind, {} if multi_label else {"label": data.labels})
    return rows


def out_of_fold(vectors: Floats, gold: Floats, folds: Ints, *, multi_label: bool) -> Floats:
    """Each text's (texts, labels) probabilities, by a probe fitted on the other folds.

    Wrong labels mislead the probe too, so a second round gives the suspects less weight.
    """
    probs, weights = np.full(gold.shape, 0.5, np.float32), np.ones(len(gold), np.float32)
    centre = vectors.mean(0)
    for _ in range(2):
        for fold in np.unique(folds):
            rest = folds != fold
            probe = fit_probe(
                vectors[rest], centre, gold[rest], weights[rest], c=C, multi_label=multi_label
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
