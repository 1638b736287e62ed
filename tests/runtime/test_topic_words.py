import numpy as np
from scipy.sparse import csc_array

from spacy_tmn.runtime import topic_words
from spacy_tmn.runtime.topic_words import choose_words, rank_words


def test_common_words_are_ranked_down():
    log_phi, log_frequency = np.log([[0.4, 0.35, 0.25]]), np.log([0.9, 0.05, 0.05])
    assert rank_words(log_phi, log_frequency, 3).tolist() == [[1, 2, 0]]


def test_shown_words_occur_together_and_are_not_repeated(monkeypatch):
    monkeypatch.setattr(topic_words, "N_WORDS", 2)
    texts = [[0, 2, 3]] * 5 + [[4, 2, 5]] * 5 + [[1]] * 20
    incidence = csc_array([[float(word in text) for word in range(6)] for text in texts])
    assert choose_words(np.array([[0, 1, 2, 3], [4, 2, 1, 5]]), incidence) == [[0, 3], [4, 5]]
