"""Check that a model's explanations, topic mixtures and confidence hold up.

    python benchmarks/explanations.py MODEL CORPUS [--split dev]

CORPUS is a folder made by `spacy-tmn convert`, with one label a text. The scores are on its
test split. With --split dev, each half of dev is scored with what the other half fitted.
"""

import argparse
import random
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from spacy.language import Language
from spacy.tokens import Doc

from spacy_tmn.data.options import DEFAULT_OPTIONS
from spacy_tmn.evaluation.calibration import fit_min_confidence, fit_temperature
from spacy_tmn.evaluation.predictions import Array
from spacy_tmn.evaluation.scores import abstention_scores, calibration_error, one_hot
from spacy_tmn.pipeline.component import load_component
from spacy_tmn.pipeline.loading import load_pipeline
from spacy_tmn.runtime.decisions import probabilities
from spacy_tmn.tasks.classify import classify_file

PRECISION = 0.95
N_DELETIONS = 1000


def deletion_drops(nlp: Language, texts: list[str]) -> Array:
    """The label's mean loss of probability without its top word, and without a random word."""
    tmn, rng = load_component(nlp), random.Random(0)
    drops = []
    for doc in nlp.pipe(rng.sample(texts, min(N_DELETIONS, len(texts)))):
        content = [token.i for token in doc if token.is_alpha and not token.is_stop]
        if len(content) < 2:
            continue
        why = tmn.explain(doc)
        places = int(np.argmax(why.token_shares)), rng.choice(content)
        shorter = (Doc(doc.vocab, [t.text for t in doc if t.i != place]) for place in places)
        drops.append([why.probability - cut.cats[why.label] for cut in nlp.pipe(shorter)])
    return np.mean(drops, axis=0)


def calibrated_scores(logits: Array, gold: Array, folds: list[tuple[Array, Array]]) -> str:
    """Fit on the first rows of each fold, as `spacy-tmn calibrate` does, and score the second."""
    best = one_hot(logits.argmax(1), logits.shape[1])
    probs, given = np.zeros(logits.shape), np.zeros_like(best)
    for fit, held in folds:
        temperature = fit_temperature(logits[fit], gold[fit], multi_label=False)
        scaled = probabilities(logits / temperature, multi_label=False)
        cut, _ = fit_min_confidence(scaled[fit], gold[fit], best[fit], PRECISION)
        probs[held], given[held] = scaled[held], best[held] & (scaled[held] >= cut)
    rows = np.concatenate([held for _, held in folds])
    reached = abstention_scores(gold[rows], given[rows])
    return (
        f"accuracy {gold[rows][best[rows]].mean():.1%}, "
        f"ECE {calibration_error(probs[rows], gold[rows], best[rows]):.3f}; asking for "
        f"{PRECISION:.0%}: precision {reached['precision']:.1%}, coverage {reached['coverage']:.1%}"
    )


def main(model: str, corpus: Path, split: str) -> None:
    nlp = load_pipeline(model)
    train, *held_out = (
        classify_file(nlp, corpus / f"{name}.spacy", DEFAULT_OPTIONS)
        for name in dict.fromkeys(["train", "dev", split])
    )
    scored, train_labels = held_out[-1], train.gold.argmax(1)

    top, other = deletion_drops(nlp, scored.texts)
    print(f"Deleting a word: top {top:.3f}, random {other:.3f}, ratio {top / other:.1f}")

    svm = make_pipeline(StandardScaler(), LinearSVC(random_state=0)).fit(train.topics, train_labels)
    print(f"SVM on theta: accuracy {svm.score(scored.topics, scored.gold.argmax(1)):.1%}")

    gold = np.concatenate([part.gold for part in held_out])
    rows, n_dev = np.arange(len(gold)), len(held_out[0].texts)
    halves = [(rows[::2], rows[1::2]), (rows[1::2], rows[::2])]
    folds = halves if split == "dev" else [(rows[:n_dev], rows[n_dev:])]
    logits = np.concatenate([part.logits for part in held_out])
    print(f"TMN: {calibrated_scores(logits, gold, folds)}")

    tfidf = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    baseline = make_pipeline(tfidf, LinearSVC(random_state=0)).fit(train.texts, train_labels)
    margins = baseline.decision_function([text for part in held_out for text in part.texts])
    print(f"TF-IDF + SVM: {calibrated_scores(margins, gold, folds)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    main(**vars(parser.parse_args()))
