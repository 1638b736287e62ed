"""The learning curve: accuracy from label names alone, and from a few labels a class.

    python benchmarks/few_labels.py banking77 --k 0 5 10 20 100 --output curve.jsonl
    python benchmarks/few_labels.py --plot curve.jsonl --output curve.png

Each result is printed, and added to the output file. `setfit` needs the `peers` extra.
"""

import argparse
import itertools
import json
import random
import statistics
import time
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from distractions import as_varied_email
from draws import Rows, accuracy, draw, labels_of, read_set, score, train_on_all

import spacy_tmn
from spacy_tmn.compare.baselines.encoders import train_setfit
from spacy_tmn.pipeline.pretrained import ENGLISH_EMBEDDINGS
from spacy_tmn.training.teacher.encoder import CachedEncoder

SYSTEMS = {
    "tmn": "spacy_tmn, with unlabelled texts",
    "tmn-alone": "spacy_tmn, labels only",
    "tmn-untaught": "spacy_tmn, no teacher",
    "tmn-tuned": "--tune-teacher, with unlabelled texts",
    "encoder": "--config encoder, labels only",
    "encoder-tuned": "--config encoder --tune-teacher, labels only",
    "spreading": "MiniLM + label spreading, with unlabelled texts",
    "minilm": "MiniLM + logistic regression",
    "setfit": "SetFit",
}


def run(system: str, name: str, k: int, seed: int, as_emails: bool) -> float:
    (train, test), rng = read_set(name), random.Random(seed)
    if as_emails:
        train, test = (
            [r | {"text": as_varied_email(r["text"], rng)} for r in x] for x in (train, test)
        )
    labelled, others = draw(train, k, seed)
    if fit := {"minilm": minilm, "spreading": spreading, "setfit": setfit}.get(system):
        # As ours do, the peers get each label's name as one more labelled text.
        labelled += [{"text": x.replace("_", " "), "labels": [x]} for x in labels_of(train)]
        return score([[label] for label in fit(labelled, others, test, seed)], test)
    nlp = train_on_all(
        labelled,
        others if system in ("tmn", "tmn-untaught", "tmn-tuned") else [],
        config="encoder" if system.startswith("encoder") else "default",
        tune_teacher=system.endswith("-tuned"),
        teacher="none" if system == "tmn-untaught" else None,
        label_names=None if k else labels_of(train),
        seed=seed,
    )
    if as_emails:
        print(*(" ".join(topic["words"]) for topic in spacy_tmn.describe_topics(nlp)), sep="\n")
    return accuracy(nlp, test)


def minilm(labelled: Rows, others: list[str], test: Rows, seed: int) -> list[str]:
    """With only the names, the label whose name is nearest."""
    from sklearn.linear_model import LogisticRegression

    encode, targets = CachedEncoder(ENGLISH_EMBEDDINGS), [row["labels"][0] for row in labelled]
    known, vectors = (encode([row["text"] for row in rows]) for rows in (labelled, test))
    if len(set(targets)) == len(targets):
        return np.array(targets)[(vectors @ known.T).argmax(1)].tolist()
    return LogisticRegression(C=20, max_iter=1000).fit(known, targets).predict(vectors)


def spreading(labelled: Rows, others: list[str], test: Rows, seed: int) -> list[str]:
    """Labels spread over the neighbour graph, and `minilm` then learns from all the texts."""
    from sklearn.semi_supervised import LabelSpreading

    labels, texts = labels_of(labelled), [row["text"] for row in labelled] + others
    targets = [labels.index(row["labels"][0]) for row in labelled] + [-1] * len(others)
    model = LabelSpreading(kernel="knn", n_neighbors=10, alpha=0.8)
    found = model.fit(CachedEncoder(ENGLISH_EMBEDDINGS)(texts), targets).transduction_
    rows = [{"text": text, "labels": [labels[n]]} for text, n in zip(texts, found, strict=True)]
    return minilm(rows, [], test, seed)


def setfit(labelled: Rows, others: list[str], test: Rows, seed: int) -> list[str]:
    labels = labels_of(labelled)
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
    parser.add_argument("--emails", action="store_true", help="Wrap every text as an e-mail")
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--output", type=Path, default=Path("curve.jsonl"))
    args = parser.parse_args()
    if args.plot:
        return plot(args.plot, args.output)
    warnings.simplefilter("ignore", spacy_tmn.TMNWarning)
    with args.output.open("a") as file:
        for name, k, system in itertools.product(args.sets, args.k, args.systems):
            start = time.process_time()
            scores = [round(run(system, name, k, seed, args.emails), 2) for seed in args.seeds]
            seconds = (time.process_time() - start) / len(scores)
            for seed, value in zip(args.seeds, scores, strict=True):
                row = {"set": name, "k": k, "system": system, "seed": seed, "score": value}
                print(json.dumps(row), file=file, flush=True)
            found = f"{statistics.mean(scores):.1f} {scores}, {seconds:.0f} CPU s"
            print(f"{name}, {k} a class, {system}: {found}", flush=True)


if __name__ == "__main__":
    main()
