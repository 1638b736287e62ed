"""The public sets as rows, and draws of a few labels from them, for the other benchmarks."""

import random
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import spacy

import spacy_tmn
from spacy_tmn.data.public import PUBLIC_SETS, fetch
from spacy_tmn.data.splits import paper_split

Rows = list[dict[str, Any]]
BANKING77_TRAIN = 10_003


@cache
def read_set(name: str) -> tuple[Rows, Rows]:
    """Train and test. Banking77 keeps its own two files, as published few-label figures do."""
    public = PUBLIC_SETS[name]
    rows = [{"text": text.strip(), "labels": labels} for text, labels in public.read(fetch(name))]
    if name == "banking77":
        return rows[:BANKING77_TRAIN], rows[BANKING77_TRAIN:]
    if public.sizes:
        return rows[: public.sizes[0]], rows[sum(public.sizes) :]
    train, _, test = paper_split(len(rows))
    return [rows[n] for n in train], [rows[n] for n in test]


def draw(rows: Rows, k: int, seed: int) -> tuple[Rows, list[str]]:
    """`k` random rows a label, and the texts of the others."""
    counts: Counter[str] = Counter()
    labelled, others = [], []
    for row in random.Random(seed).sample(rows, len(rows)):
        if any(counts[label] < k for label in row["labels"]):
            labelled.append(row)
            counts.update(row["labels"])
        else:
            others.append(row["text"])
    return labelled, others


def labels_of(rows: Rows) -> list[str]:
    return sorted({label for row in rows for label in row["labels"]})


def train_on_all(labelled: Rows, unlabelled: list[str], **options: Any) -> Any:
    """The pipeline that `train` ends with, without the run before it that gives it a score."""
    rows = labelled + [{"text": text} for text in unlabelled]
    with tempfile.TemporaryDirectory() as name:
        lang, corpus = options.pop("lang", None), Path(name) / "corpus"
        spacy_tmn.convert(rows, corpus, lang=lang, dev_size=0, test_size=0, min_labels=0)
        return spacy.load(spacy_tmn.train(corpus, Path(name) / "out", **options))


def score(predicted: list[list[str]], rows: Rows) -> float:
    """Micro F1 in %, which is the accuracy where each text has one label."""
    pairs = [(set(given), set(row["labels"])) for given, row in zip(predicted, rows, strict=True)]
    return 200 * sum(len(a & b) for a, b in pairs) / sum(len(a) + len(b) for a, b in pairs)


def accuracy(nlp: Any, rows: Rows) -> float:
    found = spacy_tmn.load(nlp).predict(rows)
    if nlp.pipeline[-1][1].multi_label:
        return score(found.predicted_labels, rows)
    return score([[found.labels[column]] for column in np.argmax(found.probabilities, 1)], rows)
