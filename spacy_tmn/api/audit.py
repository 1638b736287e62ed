"""From a labelled file to its rows, with the probably wrong labels first."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..atomic import atomic_file, check_output
from ..batch.sheets import sheet_row
from ..batch.tables import choose_format, write_table
from ..data.corpus.rows import read_rows
from ..data.corpus.splits import assign_folds
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..errors import TMNError
from ..evaluation.gold import TRUE_FROM, gold_array
from ..explore.audit import out_of_fold, suspicion
from ..explore.vectors import text_vectors
from ..runtime.decisions import top_label
from ..teacher.lexical import LEXICAL_WEIGHT, lexical_vectors
from .objects import Data, takes_objects

_N_FOLDS = 10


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
