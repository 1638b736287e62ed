"""Accuracy of the three ways to train: the command, a loop of `nlp.update`, and `spacy train`.

    python benchmarks/routes.py banking77 --seeds 0 1 2
    python benchmarks/routes.py train.csv test.csv --seeds 0 1 2

From Banking77 it draws ten rows for each of 20 intents, and from a table 300 rows. `spacy train`
runs on the config that `spacy init config` writes, and needs a dev file, so it gets further rows.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import spacy
from draws import Rows, accuracy, draw, labels_of, read_set
from spacy.training import Example
from spacy.util import fix_random_seed, minibatch
from tables import read_table, texts_of

import spacy_tmn

N_INTENTS, N_A_LABEL, N_ROWS = 20, 10, 300


def draw_rows(sources: list[str], seed: int) -> tuple[Rows, Rows, Rows]:
    """Draw train, dev and test."""
    rng = random.Random(seed)
    if len(sources) == 1:
        train, test = read_set(sources[0])
        chosen = rng.sample(labels_of(train), N_INTENTS)
        train, test = (
            [row for row in rows if row["labels"][0] in chosen] for rows in (train, test)
        )
        drawn = draw(train, N_A_LABEL, seed)[0]
        return drawn, draw([row for row in train if row not in drawn], N_A_LABEL, seed)[0], test
    train, test = (
        [{"text": texts_of([row])[0], "labels": [row["label"]]} for row in read_table(Path(source))]
        for source in sources
    )
    rng.shuffle(train)
    return train[:N_ROWS], train[N_ROWS : 2 * N_ROWS], test


def by_command(train: Rows, dev: Rows, folder: Path, args: Any, seed: int) -> Any:
    return spacy.load(spacy_tmn.train(train, folder / "out", seed=seed))


def by_loop(train: Rows, dev: Rows, folder: Path, args: Any, seed: int) -> Any:
    """Train by the loop of docs/api.md."""
    fix_random_seed(seed)
    nlp = spacy.blank("en")
    nlp.add_pipe("textcat_tmn")
    examples = [
        Example.from_dict(nlp.make_doc(row["text"]), {"cats": {row["labels"][0]: 1.0}})
        for row in train
    ]
    optimizer = nlp.initialize(lambda: examples)
    for _ in range(args.epochs):
        random.shuffle(examples)
        for batch in minibatch(examples, 32):
            nlp.update(batch, sgd=optimizer, drop=0.4)
    return nlp


def by_spacy_train(train: Rows, dev: Rows, folder: Path, args: Any, seed: int) -> Any:
    corpus = spacy_tmn.convert(train, folder / "corpus", dev=dev, test_size=0)
    config, output = folder / "config.cfg", folder / "out"
    paths = ["--paths.train", corpus.train, "--paths.dev", corpus.dev]
    for command in (
        ["init", "config", config, "--pipeline", "textcat_tmn"],
        ["train", config, "--output", output, *paths, "--system.seed", seed],
    ):
        words = [sys.executable, "-m", "spacy", *map(str, command)]
        subprocess.run(words, check=True, capture_output=True)
    return spacy.load(output / "model-best")


ROUTES = {"command": by_command, "loop": by_loop, "spacy-train": by_spacy_train}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", help="A public set's name, or two tables")
    parser.add_argument("--routes", nargs="+", choices=ROUTES, default=list(ROUTES))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--epochs", type=int, default=30, help="Of the loop")
    args = parser.parse_args()
    warnings.simplefilter("ignore", spacy_tmn.TMNWarning)
    for route in args.routes:
        found = []
        for seed in args.seeds:
            train, dev, test = draw_rows(args.sources, seed)
            with tempfile.TemporaryDirectory() as name:
                found.append(accuracy(ROUTES[route](train, dev, Path(name), args, seed), test))
        print(f"{route}: {np.mean(found):.1f} ({np.round(found, 1).tolist()})", flush=True)


if __name__ == "__main__":
    main()
