"""Accuracy with few labels and much unlabelled text, with and without memory and self-training.

Of a converted corpus's train, 20 rows a label stay labelled, 20 more are dev, and the
rest lose their labels.

    python benchmarks/few_labels.py corpus/tagmynews --seeds 0 1 2
"""

import argparse
import json
import random
import statistics
import tempfile
from collections import Counter
from pathlib import Path

import spacy

import spacy_tmn
from spacy_tmn.data.corpus.folder import Corpus
from spacy_tmn.data.corpus.rows import read_rows

NO_MEMORY = {
    "components.textcat_tmn.model.memory": {"@architectures": "spacy_tmn.NoMemory.v1"},
    "components.textcat_tmn.model.topic_head": False,
    "components.textcat_tmn.topic_weight": 0.0,
}
NO_SELF_TRAINING = {"components.textcat_tmn.self_training_start": None}
VARIANTS = {
    "both": {},
    "memory": NO_SELF_TRAINING,
    "self-training": NO_MEMORY,
    "neither": NO_MEMORY | NO_SELF_TRAINING,
}


def write_files(corpus: Corpus, folder: Path, n_rows: int, seed: int) -> None:
    rows = read_rows(corpus.train, spacy_tmn.ReadOptions()).rows
    random.Random(seed).shuffle(rows)
    seen: Counter[str] = Counter()
    with (folder / "train.jsonl").open("w") as train, (folder / "dev.jsonl").open("w") as dev:
        for row in rows:
            (label,) = row.labels
            part = seen[label] // n_rows
            seen[label] += 1
            record = {"text": row.text, "label": label if part < 2 else None}
            print(json.dumps(record), file=dev if part == 1 else train)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Corpus.open)
    parser.add_argument("--rows", type=int, default=20)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    args = parser.parse_args()
    rows = read_rows(getattr(args.corpus, args.split), spacy_tmn.ReadOptions()).rows
    for variant in args.variants:
        scores = []
        for seed in args.seeds:
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                write_files(args.corpus, folder, args.rows, seed)
                model = spacy_tmn.train(
                    folder / "train.jsonl",
                    folder,
                    dev=folder / "dev.jsonl",
                    lang=args.corpus.lang,
                    overrides=VARIANTS[variant],
                    seed=seed,
                )
                pairs = zip(spacy.load(model).pipe(row.text for row in rows), rows, strict=True)
                right = [doc._.predicted_labels == list(row.labels) for doc, row in pairs]
                scores.append(round(100 * statistics.mean(right), 2))
        print(f"{variant}: {statistics.mean(scores):.1f} {scores}", flush=True)


if __name__ == "__main__":
    main()
