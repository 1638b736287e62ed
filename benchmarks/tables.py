"""Accuracy and macro F1 on any table, beside the scripts that a user would write.

    python benchmarks/tables.py train.csv test.csv --labels all 200 names --seeds 0 1 2

Each file has the columns `body` and `label`, and may have `title`. Train is shuffled. With a
number of labels, its first rows keep theirs and the others are given without. With "names",
there are only the labels' names and unlabelled rows. With --skew, rows of the other labels are left
out of both files until the commonest label has three quarters of them.
"""

import argparse
import csv
import gzip
import itertools
import json
import random
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import hstack
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score
from sklearn.svm import LinearSVC

import spacy_tmn
from spacy_tmn.pipeline.pretrained import ENGLISH_EMBEDDINGS
from spacy_tmn.training.teacher.encoder import CachedEncoder

Table = list[dict[str, str]]
OURS: dict[str, dict[str, Any]] = {
    "default": {},
    "encoder": {"config": "encoder"},
    "tuned": {"tune_teacher": True},
    "tuned-encoder": {"config": "encoder", "tune_teacher": True},
}
PEERS = ("svm", "minilm", "both")


def read_table(path: Path) -> Table:
    csv.field_size_limit(sys.maxsize)
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="") as file:
        return list(csv.DictReader(file))


def skew(rows: Table, label: str) -> Table:
    common = [row for row in rows if row["label"] == label]
    others = [row for row in rows if row["label"] != label]
    return common + random.Random(0).sample(others, len(common) // 3)


def texts_of(rows: Table) -> list[str]:
    return [f"{row.get('title', '')}\n{row['body']}".strip() for row in rows]


def run_peer(system: str, train: Table, n_labelled: int, test: Table) -> list[str]:
    """With no labelled row, every peer gives the label whose name is nearest."""
    texts, encode = texts_of(train[:n_labelled] + test), CachedEncoder(ENGLISH_EMBEDDINGS)
    if not n_labelled:
        labels = np.unique([row["label"] for row in train])
        names = encode([label.replace("_", " ").replace(".", " ") for label in labels])
        return labels[(encode(texts) @ names.T).argmax(1)].tolist()
    tfidf = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2)
    if system == "minilm":
        matrix, model = encode(texts), LogisticRegression(C=20, max_iter=1000)
    else:
        matrix, model = tfidf.fit(texts_of(train)).transform(texts), LinearSVC()
    if system == "both":
        matrix = hstack([matrix, encode(texts)], "csr")
    model.fit(matrix[:n_labelled], [row["label"] for row in train[:n_labelled]])
    return model.predict(matrix[n_labelled:]).tolist()


def train_ours(train: Table, n_labelled: int, folder: Path, **options: Any) -> Path:
    rows = train[:n_labelled] + [row | {"label": ""} for row in train[n_labelled:]]
    columns = tuple(column for column in ("title", "body") if column in train[0])
    return spacy_tmn.train(
        rows,
        folder,
        label_names=None if n_labelled else sorted({row["label"] for row in train}),
        options=spacy_tmn.ReadOptions(text_columns=columns, label_column="label"),
        **options,
    )


def best_labels(model: Path, test: Table) -> list[str]:
    found = spacy_tmn.load(model).predict(test)
    return [found.labels[column] for column in found.probabilities.argmax(1)]


def scores(predicted: list[str], test: Table) -> tuple[float, float]:
    gold = [row["label"] for row in test]
    macro = f1_score(gold, predicted, labels=sorted(set(gold)), average="macro", zero_division=0)
    return 100 * accuracy_score(gold, predicted), 100 * macro


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--labels", nargs="+", default=["all"], help='"all", "names" or a number')
    parser.add_argument(
        "--systems", nargs="+", choices=[*OURS, *PEERS], default=["default", *PEERS]
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--options", type=json.loads, default={}, help="Keywords for `train`")
    parser.add_argument("--skew", action="store_true")
    parser.add_argument("--keep", type=Path, help="A folder in which to keep the models")
    args = parser.parse_args()
    warnings.simplefilter("ignore", spacy_tmn.TMNWarning)
    whole, test = read_table(args.train), read_table(args.test)
    if args.skew:
        commonest = statistics.mode(row["label"] for row in whole)
        whole, test = skew(whole, commonest), skew(test, commonest)
    for amount, system in itertools.product(args.labels, args.systems):
        n_labelled, found = int({"all": len(whole), "names": 0}.get(amount, amount)), []
        start = time.process_time()
        for seed in args.seeds:
            random.Random(seed).shuffle(train := whole.copy())
            with tempfile.TemporaryDirectory() as name:
                if system in PEERS:
                    predicted = run_peer(system, train, n_labelled, test)
                else:
                    folder = (args.keep or Path(name)) / f"{amount}-{system}-{seed}"
                    options = OURS[system] | args.options
                    model = train_ours(train, n_labelled, folder, seed=seed, **options)
                    predicted = best_labels(model, test)
            found.append(scores(predicted, test))
        (accuracy, macro), seconds = np.mean(found, 0), (time.process_time() - start) / len(found)
        title = f"{args.train.name}, {amount}, {system}"
        print(f"{title}: {accuracy:.1f} / {macro:.1f}, {seconds:.0f} CPU s", flush=True)


if __name__ == "__main__":
    main()
