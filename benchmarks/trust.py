"""Whether the stated figures hold: intervals, abstention, novelty, the audit, and a new label.

python benchmarks/trust.py folds | audit | new-label | left-out | out-of-scope MODEL
"""

import argparse
import json
import random
import string
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import spacy
from draws import Rows, accuracy, draw, labels_of, read_set
from sklearn.metrics import roc_auc_score

import spacy_tmn
from spacy_tmn.data.public import fetch

PRECISION = 0.95


def with_intents(rows: Rows, intents: list[str]) -> Rows:
    return [row for row in rows if row["labels"][0] in intents]


def routing(model: Path, test: Rows, rng: random.Random) -> list[float]:
    """The precision and the coverage on test, and the share of letter strings that get a label."""
    predictor = spacy_tmn.load(model)
    given = predictor.predict(test).predicted_labels
    right = [labels == row["labels"] for labels, row in zip(given, test, strict=True) if labels]
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 9))) for _ in range(2000)]
    noise = [" ".join(rng.sample(words, rng.randint(1, 8))) for _ in range(500)]
    routed = np.mean(list(map(bool, predictor.predict(noise).predicted_labels)))
    return [np.mean(right), len(right) / len(test), routed]


def folds(args: argparse.Namespace, folder: Path) -> None:
    """10 labels for each of 12 to 20 Banking77 intents, with --folds 5 --precision 0.95."""
    train, test = read_set("banking77")
    for seed in args.seeds:
        rng = random.Random(seed)
        intents = rng.sample(labels_of(train), rng.randint(12, 20))
        rows, own = draw(with_intents(train, intents), 10, seed)[0], with_intents(test, intents)
        model = spacy_tmn.train(rows, folder, folds=5, precision=PRECISION, seed=seed)
        low, high = json.loads((folder / "metrics.json").read_text())["accuracy_interval"]
        found = [low, accuracy(spacy.load(model), own) / 100, high, *routing(model, own, rng)]
        if seed < args.n_resumed:
            more = draw(with_intents(train, intents), 12, seed)[0]
            found += routing(spacy_tmn.train(more, folder, init_from=model, seed=seed), own, rng)
        print(
            seed,
            len(intents),
            "low, test, high; precision, coverage, noise:",
            np.round(found, 3),
            flush=True,
        )


def audit(args: argparse.Namespace, folder: Path) -> None:
    """150 of 3,000 Banking77 labels flipped."""
    train, _ = read_set("banking77")
    for seed in args.seeds:
        rng = random.Random(seed)
        rows, labels, start = rng.sample(train, 3000), labels_of(train), time.perf_counter()
        for n in range(150):
            rows[n] = rows[n] | {
                "labels": [rng.choice([k for k in labels if k not in rows[n]["labels"]])]
            }
        found = np.mean([row["row"] <= 150 for row in spacy_tmn.audit(rows)[:150]])
        print(f"{found:.1%} of the flips in the top 150, in {time.perf_counter() - start:.0f} s")


def new_label(args: argparse.Namespace, folder: Path) -> None:
    """12 Banking77 intents at 8 labels each with unlabelled rows, and then a 13th."""
    train, test = read_set("banking77")
    for seed in args.seeds:
        intents = random.Random(seed).sample(labels_of(train), 13)
        rows, others = draw(with_intents(train, intents), 8, seed)
        old = spacy_tmn.train(with_intents(rows, intents[:12]), folder / "old", unlabelled=others)
        for title, options in [("from the start", {}), ("--init-from", {"init_from": old})]:
            start = time.perf_counter()
            nlp = spacy.load(spacy_tmn.train(rows, folder / "new", unlabelled=others, **options))
            seconds = time.perf_counter() - start
            new, everything = (
                accuracy(nlp, with_intents(test, part)) for part in (intents[12:], intents)
            )
            print(
                f"{title}: {new:.1f} of the new intent, {everything:.1f} of all, {seconds:.0f} s",
                flush=True,
            )


def report_novelty(model: Path, known: list[str], unknown: list[str]) -> None:
    found = spacy_tmn.load(model).predict(known + unknown)
    is_unknown = np.arange(len(found)) >= len(known)
    novelty, top = (
        roc_auc_score(is_unknown, s) for s in (found.novelty, -found.probabilities.max(1))
    )
    print(f"AUROC of novelty {novelty:.3f}, of the top probability {top:.3f}")


def left_out(args: argparse.Namespace, folder: Path) -> None:
    """A quarter of Banking77's intents left out of training."""
    train, test = read_set("banking77")
    for seed in args.seeds:
        intents = random.Random(seed).sample(labels_of(train), 77)
        model = spacy_tmn.train(with_intents(train, intents[19:]), folder)
        texts = (
            [row["text"] for row in with_intents(test, p)] for p in (intents[19:], intents[:19])
        )
        report_novelty(model, *texts)


def out_of_scope(args: argparse.Namespace, folder: Path) -> None:
    """CLINC150's out-of-scope test queries, for a model trained on that set."""
    splits = json.loads((fetch("clinc150") / "data_full.json").read_text())
    report_novelty(args.model, *([text for text, _ in splits[key]] for key in ("test", "oos_test")))


if __name__ == "__main__":
    checks = {
        f.__name__.replace("_", "-"): f for f in (folds, audit, new_label, left_out, out_of_scope)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    parser.add_argument("model", nargs="?", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument(
        "--n-resumed", type=int, default=3, help="draws that go on with --init-from"
    )
    args = parser.parse_args()
    warnings.simplefilter("ignore", spacy_tmn.TMNWarning)
    with tempfile.TemporaryDirectory() as name:
        checks[args.check](args, Path(name))
