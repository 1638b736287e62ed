"""A model's later months: a target for one label, labels that change, and a column as evidence.

    python benchmarks/production.py recall --seeds 0 1 2 3 4 5 6 7 8 9
    python benchmarks/production.py relabel --seeds 0 1 2
    python benchmarks/production.py features --files train.csv test.csv --column department

The first two draw 20 intents of Banking77 for each seed. The files are as for tables.py.
"""

import argparse
import json
import random
import tempfile
import warnings
from pathlib import Path
from typing import Any

from draws import Rows, draw, labels_of, read_set
from tables import best_labels, read_table, scores, train_ours

import spacy_tmn

N_INTENTS = 20
PRECISION, RECALL = 0.95, 0.9
ROWS_AN_INTENT = 30
N_NOISE_VALUES = 6


def draw_intents(seed: int) -> tuple[list[str], Rows, Rows]:
    """Draw some intents, in random order, with their rows of train and of test."""
    train, test = read_set("banking77")
    intents = random.Random(seed).sample(labels_of(train), N_INTENTS)
    train, test = ([row for row in rows if row["labels"][0] in intents] for rows in (train, test))
    return intents, train, test


def measure_recall(seed: int, folder: Path, options: dict[str, Any]) -> str:
    (urgent, *_), train, test = draw_intents(seed)
    model = spacy_tmn.train(train, folder, precision=PRECISION, recall={urgent: RECALL}, **options)
    found = spacy_tmn.evaluate(model, test)
    precision, recall = found["precision"], found["label_targets"][urgent]["recall"]
    verdict = "both hold" if precision >= PRECISION and recall >= RECALL else "missed"
    return (
        f"precision {precision:.1%}, coverage {found['coverage']:.1%}, "
        f"recall of {urgent} {recall:.1%}: {verdict}"
    )


def measure_relabelling(seed: int, folder: Path, options: dict[str, Any]) -> str:
    """Split one label, merge two and add one, with as many new rows as there were old ones."""
    (part, other_part, twin, other_twin, added, *_), train, test = draw_intents(seed)

    def relabel(rows: Rows, labels: list[str], name: str) -> Rows:
        return [row | {"labels": [name]} if row["labels"][0] in labels else row for row in rows]

    earlier = [row for row in draw(train, ROWS_AN_INTENT, seed)[0] if row["labels"] != [added]]
    earlier = relabel(earlier, [part, other_part], f"{part} or {other_part}")
    merged = f"{twin} or {other_twin}"
    later = relabel(draw(train, 2 * ROWS_AN_INTENT, seed)[0], [twin, other_twin], merged)
    test = relabel(test, [twin, other_twin], merged)

    old = spacy_tmn.train(earlier, folder / "old", **options)
    rename = {twin: merged, other_twin: merged}
    warm = spacy_tmn.train(later, folder / "warm", init_from=old, rename=rename, **options)
    fresh = spacy_tmn.train(later, folder / "fresh", **options)
    is_exact = sorted(spacy_tmn.load(warm).labels) == labels_of(later)
    of_warm, of_fresh = (spacy_tmn.evaluate(model, test)["accuracy"] for model in (warm, fresh))
    return f"--init-from {of_warm:.1%}, afresh {of_fresh:.1%}, exactly the new labels: {is_exact}"


def measure_features(seed: int, folder: Path, args: argparse.Namespace) -> str:
    """Train with the column, with a column of noise and with neither, on the same rows."""
    rng = random.Random(seed)
    train, test = map(read_table, args.files)
    rng.shuffle(train)
    for row in train + test:
        row["noise"] = f"value {rng.randrange(N_NOISE_VALUES)}"
    found = {}
    for column in (None, args.column, "noise"):
        options = args.options | {"seed": seed, "feature_columns": [column] if column else None}
        model = train_ours(train[: args.labels], args.labels, folder / str(column), **options)
        found[column or "text alone"] = best_labels(model, test)
        if column == args.column:
            without = [{key: cell for key, cell in row.items() if key != column} for row in test]
            found["missing at prediction"] = best_labels(model, without)
    return ", ".join(f"{name} {scores(labels, test)[0]:.1f}%" for name, labels in found.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["recall", "relabel", "features"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--options", type=json.loads, default={}, help="Keywords for `train`")
    parser.add_argument("--files", type=Path, nargs=2, help="Train and test, for features")
    parser.add_argument("--column", help="The feature column")
    parser.add_argument("--labels", type=int, default=600, help="Rows to train on, for features")
    args = parser.parse_args()
    warnings.simplefilter("ignore", spacy_tmn.TMNWarning)
    for seed in args.seeds:
        with tempfile.TemporaryDirectory() as name:
            if args.case == "features":
                line = measure_features(seed, Path(name), args)
            else:
                measure = measure_recall if args.case == "recall" else measure_relabelling
                line = measure(seed, Path(name), args.options | {"seed": seed})
        print(f"{args.case}, seed {seed}: {line}", flush=True)


if __name__ == "__main__":
    main()
