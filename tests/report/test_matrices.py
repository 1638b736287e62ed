import numpy as np

from spacy_tmn.evaluation.predictions import Predictions
from spacy_tmn.evaluation.scores import one_hot
from spacy_tmn.report.matrices import confusion_matrix, shown_columns


def test_many_texts_and_labels_are_counted_in_full_and_quoted_in_part():
    n_texts, n_labels, rng = 20_000, 100, np.random.default_rng(0)
    true = rng.integers(n_labels, size=n_texts)
    best = one_hot((true + rng.integers(5, size=n_texts)) % n_labels, n_labels)
    probs, everywhere = best * rng.random((n_texts, 1)), np.ones(n_texts, dtype=bool)
    predictions = Predictions(
        texts=["很长的标题" * 100] * n_texts,
        labels=[f"label {n:02}" for n in range(n_labels)],
        multi_label=False,
        logits=probs,
        probs=probs,
        gold=one_hot(true, n_labels).astype(float),
        best=best,
        given=best,
        topics=probs,
        has_words=everywhere,
        has_topic_words=everywhere,
    )
    columns = shown_columns(predictions)
    cells = confusion_matrix(predictions, columns)["cells"]
    assert len(columns) == 80
    assert cells[0, 0].count == best[true == columns[0], columns[0]].sum()
    assert all(cell.texts for cell in cells.values())
    assert sum(len(text.encode()) for cell in cells.values() for text, _ in cell.texts) < 1e6
