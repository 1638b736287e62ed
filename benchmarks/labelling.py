"""Play a data set's gold labels back through `spacy-tmn label`, and then train on the sheet.

    python benchmarks/labelling.py banking77 --seeds 0 1 2
    python benchmarks/labelling.py train.csv test.csv --no-train --seeds 0 1 2 3 4 5 6 7 8 9

The player answers eight rows at once and then waits for the model, as if it took them slowly.
"""

import argparse
import http.client
import json
import random
import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from draws import read_set
from tables import Table, best_labels, read_table, scores, texts_of, train_ours

import spacy_tmn
from spacy_tmn.data.writers import write_table
from spacy_tmn.tasks.guessing import Guesser

N_ANSWERS = 400
N_AT_ONCE = 8


@contextmanager
def serve(file: Path, sheet: Path, seed: int) -> Iterator[Any]:
    """Yields a function that calls one of the server's actions."""
    command = [
        sys.executable,
        "-m",
        "spacy_tmn",
        "label",
        file,
        sheet,
        "--no-browser",
        f"--seed={seed}",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        address = urlsplit(
            next(m[0] for line in process.stdout if (m := re.search(r"http\S+", line)))
        )

        def ask(action: str, **keywords: Any) -> dict[str, Any]:
            connection = http.client.HTTPConnection(address.netloc)
            connection.request("POST", f"/api/{action}?{address.query}", json.dumps(keywords))
            return json.load(connection.getresponse())

        try:
            yield ask
        finally:
            process.terminate()


def wait_for_model(ask: Any) -> float:
    start = time.perf_counter()
    while not ask("status")["fitted"]:
        time.sleep(0.1)
    return time.perf_counter() - start


def play(train: Table, file: Path, sheet: Path, seed: int) -> tuple[list[int], list[float]]:
    """The rows that were answered, and the interval that the page then showed."""
    start, rows, waits, fits = time.perf_counter(), [], [], []
    with serve(file, sheet, seed) as ask:
        wait_for_model(ask)
        ready = time.perf_counter() - start
        while len(rows) < N_ANSWERS:
            start = time.perf_counter()
            record = ask("next")["record"]
            waits.append(time.perf_counter() - start)
            rows.append(record["id"])
            answer = record | {"labels": [train[record["id"]]["label"]], "previous": None}
            status = ask("answer", answers=[answer])
            if not len(rows) % N_AT_ONCE:
                fits.append(wait_for_model(ask))
    slow = 1000 * np.quantile(waits, 0.95)
    print(f"ready in {ready:.1f} s, next record in {slow:.0f} ms (95%), refit in {max(fits):.1f} s")
    return rows, status["accuracy"]["interval"]


def page_accuracy(train: Table, rows: list[int], test: Table) -> float:
    """The test accuracy of the page's model, fitted again on the same answers."""
    texts = texts_of(train + test)
    guesser = Guesser(
        texts, range(len(train)), has_title="title" in train[0], teacher="auto", lang="en"
    )
    guesser.read(tested := range(len(train), len(texts)))
    guesses = guesser.guess({row: [train[row]["label"]] for row in rows}, {}, multi_label=False)
    return scores([guesses.best(text)[0] for text in tested], test)[0] / 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", help="A public set, or a train and a test table")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--no-train", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore", spacy_tmn.TMNWarning)
    if len(args.data) == 2:
        train, test = (read_table(Path(name)) for name in args.data)
    else:
        parts = read_set(args.data[0])
        train, test = (
            [{"body": r["text"], "label": r["labels"][0]} for r in part] for part in parts
        )
    for seed in args.seeds:
        with tempfile.TemporaryDirectory() as name:
            file, sheet, out = (Path(name) / part for part in ("in.csv", "sheet.csv", "out"))
            write_table(
                [{k: r[k] for k in ("title", "body") if k in r} for r in train], file, "csv"
            )
            rows, (low, high) = play(train, file, sheet, seed)
            true = page_accuracy(train, rows, test)
            print(f"seed {seed}: showed {low:.3f} to {high:.3f}, test {true:.3f}")
            if not args.no_train:
                ours = best_labels(spacy_tmn.train(sheet, out, unlabelled=file, seed=seed), test)
                shuffled = random.Random(seed).sample(train, len(train))
                drawn = best_labels(train_ours(shuffled, N_ANSWERS, out, seed=seed), test)
                found = (*scores(ours, test), *scores(drawn, test))
                print("the page {:.1f} / {:.1f}, random rows {:.1f} / {:.1f}".format(*found))
            sys.stdout.flush()


if __name__ == "__main__":
    main()
