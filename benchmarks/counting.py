"""The error of `count` beside that of counting each text's top label, and how its ranges hold.

    python benchmarks/counting.py train.csv test.csv --by airline created --keep models

The files are as for tables.py. A model of train's first rows counts the whole test file, each
value of the columns `--by` (dates by their day), and draws of 1,000 rows in which each label is
commoner or rarer by a log-normal factor. The error is the share of the rows that are counted
under a wrong label. A width is that of the ranges of labels with a share of 5% or more.
"""

import argparse
import random
import warnings
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import spacy
from spacy.language import Language
from tables import Table, read_table, train_ours

import spacy_tmn

MODELS: dict[str, tuple[int | None, dict[str, Any]]] = {
    "all": (None, {}),
    "400": (400, {}),
    "readme": (400, {"precision": 0.9}),
    "weak": (400, {"embeddings": "none"}),
}
"""Each model's number of labelled rows, and its options. The other rows are given unlabelled."""
N_DRAWN = 1000
N_CHECKED = 100
LEAST_GROUP = 50
LARGE = 0.05

Part = tuple[Table, dict[str, Any]]
"""Some rows, and what `count` says of them."""


def load_model(name: str, train: Table, folder: Path) -> Language:
    """Load a model of `train` from the folder, after training it if it is not there."""
    n_labelled, options = MODELS[name]
    if not (folder / name).exists():
        if n_labelled:
            random.Random(0).shuffle(train := train.copy())
        train_ours(train, n_labelled or len(train), folder / name, **options)
    return spacy.load(folder / name / "model-best")


def score(title: str, parts: Iterable[Part]) -> None:
    """Print the mean errors of the parts' counts, and how often and how tightly ranges hold."""
    errors, held, widths = [], [], []
    for rows, found in parts:
        true, plain = (Counter(row[key] for row in rows) for key in ("label", "plain"))
        figures = found["labels"]
        estimates = Counter({label: figure["estimate"] for label, figure in figures.items()})
        errors.append([100 * (true - counts).total() / len(rows) for counts in (plain, estimates)])
        for label, figure in figures.items():
            low, high = figure["interval"]
            held.append(low <= true[label] <= high)
            if true[label] >= LARGE * len(rows):
                widths.append(100 * (high - low) / len(rows))
    of_plain, of_estimate = np.mean(errors, 0)
    width = f", {np.mean(widths):.1f} points wide" if widths else ""
    print(
        f"{title}: plain {of_plain:.1f}, estimate {of_estimate:.1f}; "
        f"ranges hold {np.mean(held):.0%}{width}",
        flush=True,
    )


def count_by(nlp: Language, rows: Table, column: str) -> list[Part]:
    groups = spacy_tmn.count(nlp, rows, by=column)["groups"]
    parts = [([row for row in rows if row[column] == key], part) for key, part in groups.items()]
    return [part for part in parts if len(part[0]) >= LEAST_GROUP]


def draw(rows: Table, spread: float, rng: random.Random) -> Table:
    factors = {label: rng.lognormvariate(0, spread) for label in sorted({r["label"] for r in rows})}
    return rng.choices(rows, [factors[row["label"]] for row in rows], k=N_DRAWN)


def tie(rows: Table, column: str, label: str, rng: random.Random) -> Table:
    """Leave rows out of each group until the `label` has the same share in all of them."""
    share, kept = np.mean([row["label"] == label for row in rows]), []
    for value in sorted({row[column] for row in rows}):
        own, others = (
            [row for row in rows if row[column] == value and (row["label"] == label) == has]
            for has in (True, False)
        )
        size = min(len(own) / share, len(others) / (1 - share))
        kept += rng.sample(own, int(size * share)) + rng.sample(others, int(size * (1 - share)))
    return kept


def compare_groups(title: str, nlp: Language, rows: Table, column: str) -> None:
    """Print how often the commonest labels are said to differ: on a tie, and as they are."""

    def differs(table: Table, label: str) -> bool:
        groups = spacy_tmn.count(nlp, table, by=column)["groups"].values()
        return any(group["labels"][label]["differs"] for group in groups)

    labels = [label for label, _ in Counter(row["label"] for row in rows).most_common(10)]
    on_tie = sum(differs(tie(rows, column, label, random.Random(0)), label) for label in labels)
    groups = spacy_tmn.count(nlp, rows, by=column)["groups"].values()
    real = sum(any(group["labels"][label]["differs"] for group in groups) for label in labels)
    print(f"{title}: of {len(labels)} labels {real} differ, and {on_tie} when tied", flush=True)


def run(name: str, nlp: Language, test: Table, columns: list[str], n_draws: int) -> None:
    found = spacy_tmn.load(nlp).predict(test)
    plain = (found.labels[column] for column in found.probabilities.argmax(1))
    rows = [row | {"plain": label} for row, label in zip(test, plain, strict=True)]
    score(f"{name}, whole", [(rows, spacy_tmn.count(nlp, rows))])
    for column in columns:
        rows = [row | {column: row[column][:10]} for row in rows]
        score(f"{name}, by {column}", count_by(nlp, rows, column))
    if columns:
        compare_groups(f"{name}, by {columns[0]}", nlp, rows, columns[0])
    for spread in (0.5, 1.0):
        draws = [draw(rows, spread, random.Random(seed)) for seed in range(n_draws)]
        score(f"{name}, shifted by {spread}", ((d, spacy_tmn.count(nlp, d)) for d in draws))
    checked = ((d, spacy_tmn.count(nlp, d, checked=d[:N_CHECKED])) for d in draws)
    score(f"{name}, shifted by {spread}, {N_CHECKED} checked", checked)


def parse_args(parser: argparse.ArgumentParser) -> tuple[argparse.Namespace, Table, Table]:
    """Add the flags that trends.py has too, and read them and the training and test rows."""
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path, nargs="?", help="By default, the rest of train")
    parser.add_argument("--keep", type=Path, required=True, help="A folder for the models")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["all", "readme", "weak"])
    parser.add_argument("--n-rows", type=int, default=3000, help="How many rows to train on")
    parser.add_argument("--shuffle", action="store_true", help="Take random rows, not the first")
    parser.add_argument("--other", type=Path, help="A table of texts on another subject")
    parser.add_argument("--n-draws", type=int, default=20)
    args = parser.parse_args()
    warnings.simplefilter("ignore", spacy_tmn.TMNWarning)
    rows = read_table(args.train)
    if args.shuffle:
        random.Random(0).shuffle(rows)
    return args, rows[: args.n_rows], read_table(args.test) if args.test else rows[args.n_rows :]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--by", nargs="+", default=[], help="Columns of groups")
    args, train, test = parse_args(parser)
    for name in args.models:
        nlp = load_model(name, train, args.keep)
        run(name, nlp, test, args.by, args.n_draws)
        if args.other:
            own = random.Random(0).sample(test, min(len(test), 2000))
            others = random.Random(0).sample(read_table(args.other), len(own) // 4)
            blank = dict.fromkeys(own[0], "")
            found = spacy_tmn.count(nlp, own + [blank | {"body": row["body"]} for row in others])
            print(f"{name}, {len(others)} others: {found['no_label']}, {found['notes'][:-1]}")


if __name__ == "__main__":
    main()
