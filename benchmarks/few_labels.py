"""The learning curve: accuracy from label names alone, and from a few labels a class.

    python benchmarks/few_labels.py banking77 --k 0 5 10 20 100 --output curve.jsonl
    python benchmarks/few_labels.py --plot curve.jsonl --output docs/few_labels.png

Each result is printed, and added to the output file. `setfit` needs the `peers` extra.
"""

import argparse
import itertools
import json
import statistics
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from draws import Rows, accuracy, draw, labels_of, read_set, score, train_on_all

import spacy_tmn
from spacy_tmn.compare.baselines.setfit import train_setfit
from spacy_tmn.pipeline.pretrained import ENGLISH_EMBEDDINGS
from spacy_tmn.training.teacher.encoder import CachedEncoder

SYSTEMS = {
    "tmn": "spacy_tmn, with unlabelled texts",
    "tmn-alone": "spacy_tmn, labels only",
    "tmn-untaught": "spacy_tmn, no teacher",
    "encoder": "--config encoder, labels only",
    "minilm": "MiniLM + logistic regression",
    "setfit": "SetFit",
}


def run(system: str, name: str, k: int, seed: int) -> float:
    train, test = read_set(name)
    labelled, others = draw(train, k, seed)
    if system in ("minilm", "setfit"):
        fit = minilm if system == "minilm" else setfit
        return score([[label] for label in fit(labelled, test, labels_of(train), seed)], test)
    nlp = train_on_all(
        labelled,
        others if system in ("tmn", "tmn-untaught") else [],
        config="encoder" if system == "encoder" else "default",
        teacher="none" if system == "tmn-untaught" else None,
        label_names=None if k else labels_of(train),
        seed=seed,
    )
    return accuracy(nlp, test)


def minilm(labelled: Rows, test: Rows, labels: list[str], seed: int) -> list[str]:
    """With no labelled row, the label whose name is nearest."""
    from sklearn.linear_model import LogisticRegression

    encode = CachedEncoder(ENGLISH_EMBEDDINGS)
    vectors = encode([row["text"] for row in test])
    if not labelled:
        names = encode([label.replace("_", " ") for label in labels])
        return np.array(labels)[(vectors @ names.T).argmax(1)].tolist()
    texts, targets = zip(*((row["text"], row["labels"][0]) for row in labelled), strict=True)
    return LogisticRegression(C=20, max_iter=1000).fit(encode(texts), targets).predict(vectors)


def setfit(labelled: Rows, test: Rows, labels: list[str], seed: int) -> list[str]:
    gold = np.array([[label in row["labels"] for label in labels] for row in labelled])
    texts = [row["text"] for row in labelled]
    model = train_setfit(ENGLISH_EMBEDDINGS, texts, gold, multi_label=False, seed=seed)
    return [labels[column] for column in model.predict([row["text"] for row in test])]


def plot(results: Path, output: Path) -> None:
    from matplotlib.figure import Figure

    scores = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for row in map(json.loads, results.read_text().splitlines()):
        scores[row["set"]][row["system"]][row["k"]].append(row["score"])
    figure = Figure(figsize=(4.2 * len(scores), 3.8), layout="constrained")
    for axes, (name, systems) in zip(
        figure.subplots(1, len(scores), squeeze=False)[0], scores.items(), strict=True
    ):
        ks = sorted({k for points in systems.values() for k in points})
        for colour, system in enumerate(SYSTEMS):
            if points := sorted(systems.get(system, {}).items()):
                means = [statistics.mean(values) for _, values in points]
                places = [ks.index(k) for k, _ in points]
                axes.plot(places, means, "o-", color=f"C{colour}", label=SYSTEMS[system])
        axes.set(title=name, xlabel="labels a class", ylabel="accuracy on test, %")
        axes.set_xticks(range(len(ks)), [str(k or "names") for k in ks])
        axes.grid(alpha=0.3)
        axes.legend(fontsize=8, loc="lower right")
    figure.savefig(output, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--k", type=int, nargs="+", default=[0, 5, 10, 20, 100])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=["tmn", "minilm"])
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--output", type=Path, default=Path("curve.jsonl"))
    args = parser.parse_args()
    if args.plot:
        return plot(args.plot, args.output)
    warnings.simplefilter("ignore", spacy_tmn.TMNWarning)
    with args.output.open("a") as file:
        for name, k, system in itertools.product(args.sets, args.k, args.systems):
            scores = [round(run(system, name, k, seed), 2) for seed in args.seeds]
            for seed, value in zip(args.seeds, scores, strict=True):
                row = {"set": name, "k": k, "system": system, "seed": seed, "score": value}
                print(json.dumps(row), file=file, flush=True)
            print(
                f"{name}, {k} a class, {system}: {statistics.mean(scores):.1f} {scores}", flush=True
            )


if __name__ == "__main__":
    main()
