"""Starting with no labels: topics, the rows to label, and new kinds of text.

python benchmarks/no_labels.py topics | bertopic | suggest | trends SET

`bertopic` needs the `peers` extra.
"""

import argparse
import random
import tempfile
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence

import spacy
from draws import Rows, accuracy, labels_of, read_set, train_on_all

import spacy_tmn
from spacy_tmn.compare.baselines.encoders import find_topics
from spacy_tmn.evaluation.coherence import topic_quality
from spacy_tmn.pipeline.pretrained import ENGLISH_EMBEDDINGS
from spacy_tmn.training.teacher.encoder import CachedEncoder

N_TOPICS = 50
N_SHEETS = 5
N_NEW_TEXTS = 1500


def texts_of(rows: Rows) -> list[str]:
    return [row["text"] for row in rows]


def report_topics(words: list[list[str]], leading: Sequence[int], train: Rows, test: Rows) -> None:
    labels = defaultdict(Counter)
    for topic, row in zip(leading, test, strict=True):
        labels[topic][row["labels"][0]] += 1
    purity = 100 * sum(max(counts.values()) for counts in labels.values()) / len(test)
    tokens = ([token.text for token in doc] for doc in spacy.blank("en").pipe(texts_of(train)))
    quality = topic_quality(words, tokens)
    print(
        f"purity {purity:.1f}, NPMI {quality['npmi']:.3f}, diversity {quality['diversity']:.2f}",
        flush=True,
    )


def topics(name: str, seed: int) -> None:
    train, test = read_set(name)
    nlp = train_on_all([], texts_of(train), n_topics=N_TOPICS, seed=seed)
    words = nlp.get_pipe("textcat_tmn").get_ranked_words()
    report_topics(words, spacy_tmn.load(nlp).predict(test).topics.argmax(1), train, test)


def bertopic(name: str, seed: int) -> None:
    """Its defaults on the same encoder, without stop words, and merged down to 50 topics.

    Each test text goes to its nearest topic, so that none counts as an outlier.
    """
    (train, test), encode = read_set(name), CachedEncoder(ENGLISH_EMBEDDINGS)
    texts = texts_of(train)
    words, centres = find_topics(texts, encode(texts), stop_words="english", seed=seed)
    report_topics(words, (encode(texts_of(test)) @ centres.T).argmax(1), train, test)


def suggest(name: str, seed: int) -> None:
    """Five sheets, against as many random rows. Each model also has the other texts, unlabelled."""
    train, test = read_set(name)
    n, texts = max(40, 2 * len(labels_of(train))), texts_of(train)

    def fit(chosen: set[int]) -> spacy.Language:
        others = [text for row, text in enumerate(texts) if row not in chosen]
        return train_on_all([train[row] for row in sorted(chosen)], others, seed=seed)

    nlp, chosen = None, set()
    for _ in range(N_SHEETS):
        chosen |= {row["row"] - 1 for row in spacy_tmn.suggest(texts, n=n, model=nlp, seed=seed)}
        nlp = fit(chosen)
        n_labels = len(labels_of([train[row] for row in chosen]))
        print(
            f"{len(chosen)} suggested rows, {n_labels} labels: {accuracy(nlp, test):.1f}",
            flush=True,
        )
    drawn = random.Random(seed).sample(range(len(train)), len(chosen))
    n_labels = len(labels_of([train[row] for row in drawn[:n]]))
    right = accuracy(fit(set(drawn)), test)
    print(f"{len(drawn)} random rows, {n_labels} labels in the first {n}: {right:.1f}")


def trends(name: str, seed: int) -> None:
    """Four intents are left out of training. Each in turn makes up 5% of 1,500 new texts."""
    (train, test), rng = read_set(name), random.Random(seed)
    common = [label for label, n in Counter(row["labels"][0] for row in train).items() if n >= 75]
    left_out = rng.sample(common, 4)
    traffic = [row["text"] for row in test if row["labels"][0] not in left_out]
    with tempfile.TemporaryDirectory() as folder:
        nlp = spacy.load(
            spacy_tmn.train([r for r in train if r["labels"][0] not in left_out], folder)
        )
    for intent in left_out:
        rng.shuffle(traffic)
        own = rng.sample(
            [row["text"] for row in train if row["labels"] == [intent]], N_NEW_TEXTS // 20
        )
        cut = N_NEW_TEXTS - len(own)
        baseline = traffic[cut:][:N_NEW_TEXTS]
        groups = spacy_tmn.trends(nlp, traffic[:cut] + own, baseline=baseline)["emerging"]
        first = groups[0] if groups else {"texts": [], "words": [], "n_texts": 0}
        n_own = sum(text in own for text in first["texts"])
        print(
            f"{intent}: {n_own} of {len(first['texts'])} shown; {first['n_texts']} texts",
            flush=True,
        )
    alarms = 0
    for _ in range(20):
        rng.shuffle(traffic)
        alarms += bool(spacy_tmn.trends(nlp, traffic[::2], baseline=traffic[1::2])["emerging"])
    print(f"Two random halves give a group in {alarms} of 20 draws")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (topics, bertopic, suggest, trends)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore", spacy_tmn.TMNWarning)
    for name in args.sets:
        print(name, flush=True)
        checks[args.check](name, args.seed)
