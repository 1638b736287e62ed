from dataclasses import replace

import numpy as np

from spacy_tmn.display.metrics import describe_confusions, shown_columns
from spacy_tmn.evaluation.predictions import decide
from spacy_tmn.evaluation.scores import one_hot
from spacy_tmn.runtime.decisions import Outputs
from spacy_tmn.runtime.model import Model


def test_many_texts_and_labels_are_counted_in_full_and_quoted_in_part():
    n_texts, n_labels, rng = 20_000, 100, np.random.default_rng(0)
    true = rng.integers(n_labels, size=n_texts)
    chosen = (true + rng.integers(3, size=n_texts)) % n_labels
    logits, everywhere = 5.0 * one_hot(chosen, n_labels), np.ones(n_texts, dtype=bool)
    labels = [str(n) for n in range(n_labels)]
    model = Model(lexicon=None, network=None, labels=labels, multi_label=False, prior=[0.01] * 100)
    outputs = Outputs(logits, logits, everywhere, everywhere, logits[:, 0], logits[:, None])
    predictions = decide(["很长的标题" * 100] * n_texts, outputs, model)
    predictions = replace(predictions, gold=one_hot(true, n_labels).astype(float))

    found = describe_confusions(predictions)
    worst = found["pairs"][0][0]
    assert (len(shown_columns(predictions)), found["n_pairs"], found["labels"]) == (80, 200, [])
    assert worst["count"] == np.sum(
        (true == int(worst["true"])) & (chosen == int(worst["predicted"]))
    )
    assert sum(len(text.encode()) for (way,) in found["pairs"] for _, text, _ in way["texts"]) < 1e6
