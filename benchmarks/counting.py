"""The error of `count`, beside that of counting the predictions.

    python benchmarks/counting.py MODEL test.csv

Each draw takes 1,000 of the labelled rows, with each label commoner or rarer by a log-normal
factor. The error is the share of the rows that are counted under a wrong label.
"""

import argparse
from pathlib import Path

import numpy as np
import spacy

import spacy_tmn
from spacy_tmn.tasks.classify import read_for

N_ROWS = 1000
N_CHECKED = 100
RARE = 0.02


def main(model: Path, file: Path, n_draws: int) -> None:
    nlp, rng = spacy.load(model), np.random.default_rng(0)
    data = read_for(nlp, file, spacy_tmn.ReadOptions(), require_labels=True)
    rows = [{"text": row.text, "label": row.labels[0]} for row in data.rows]
    labels, true = np.unique([row["label"] for row in rows], return_inverse=True)
    for spread in (1.0, 0.0):
        errors, held, is_rare = [], [], []
        for _ in range(n_draws):
            chances = rng.lognormal(0, spread, len(labels))[true]
            drawn = rng.choice(len(rows), N_ROWS, p=chances / chances.sum())
            texts = [rows[n] for n in drawn]
            counts = np.bincount(true[drawn], minlength=len(labels))
            alone, both = (
                [found["labels"].get(label, found["no_label"]) for label in labels]
                for checked in (None, texts[:N_CHECKED])
                for found in [spacy_tmn.count(nlp, texts, checked=checked)]
            )
            columns = [(alone, "predicted"), (alone, "estimate"), (both, "estimate")]
            found = np.array([[row[key] for row in part] for part, key in columns])
            errors.append(100 * (counts - found).clip(0).sum(1) / N_ROWS)
            low, high = np.array([row["interval"] or (np.nan, np.nan) for row in both]).T
            held += ((low <= counts) & (counts <= high)).tolist()
            is_rare += (counts < RARE * N_ROWS).tolist()
        plain, estimate, checked = np.mean(errors, 0)
        print(
            f"{file.name}, spread {spread:g}: plain {plain:.1f}, estimate {estimate:.1f}, with "
            f"checked rows {checked:.1f}; intervals hold {np.mean(held):.1%}, and for rare labels "
            f"{np.mean(held, where=is_rare):.1%}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("file", type=Path)
    parser.add_argument("--n-draws", type=int, default=100)
    main(**vars(parser.parse_args()))
