"""The compiled kernel, against the plain Python that specifies it."""

import json
import os
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spacy_tmn
from spacy_tmn.runtime.kernel import SPECIFICATIONS
from spacy_tmn.runtime.reader import character_classes

kernel = pytest.importorskip("spacy_tmn.runtime._kernel", reason="It has not been compiled.")

PARTS = [
    *"aZé7٣²_-+.,:!?@/'’|>`#([)*ſİΣ語。ก😀\u0301\0\t\r\n\x1c\xa0 ",
    *[" ", " ", "\n", "\n> ", ". ", ": ", "n't", "'LL", "'s", "www.", "https://", "```", "a@b.c"],
    *["word ", "Word ", "1.5", "a line that is long enough to have been wrapped\n", "ab " * 60],
]
WORDS = {"word": 3, "a": 5, "é": 7, "語": 11, ".": 13, "?": 17}
texts = st.lists(
    st.lists(st.sampled_from(PARTS) | st.characters(codec="utf-8"), max_size=40).map("".join),
    max_size=4,
)
seeded = settings(max_examples=200, derandomize=True, deadline=None)


def assert_equal(name, *arguments):
    """Call both versions. A dict stands for an index."""
    expected = SPECIFICATIONS[name](*arguments)
    indexed = (kernel.make_index(a) if isinstance(a, dict) else a for a in arguments)
    found = getattr(kernel, name)(*indexed)
    if not isinstance(expected, tuple):
        found, expected = [found], [expected]
    for ours, theirs in zip(found, expected, strict=True):
        if isinstance(theirs, list):
            assert ours == theirs
        else:
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4, strict=True)


def assert_cuts_alike(texts):
    assert_equal("find_words", texts, WORDS, False, character_classes())
    assert_equal("find_words", texts, WORDS, True, character_classes())
    assert_equal("find_pieces", texts, WORDS, {"a": 1, "ab": 2, "b": 4, " ": 6, "z": 8})
    assert_equal("find_term_words", texts, WORDS)
    assert_equal("cut_passages", texts, WORDS, 1)
    for text in texts[:100]:
        assert_equal("find_shortened", text[:3], WORDS)


@seeded
@given(texts)
def test_any_text_is_cut_alike(texts):
    assert_cuts_alike(texts)


def test_texts_of_telling_parts_are_cut_alike():
    rng = random.Random(0)
    assert_cuts_alike(["".join(rng.choices(PARTS, k=rng.randrange(30))) for _ in range(5000)])


@pytest.mark.parametrize("seed", range(30))
def test_any_rows_are_scored_alike(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(0, 20, rng.integers(5))
    rows, width = rng.integers(0, 9, lengths.sum()), rng.integers(1, 40)
    table, idf = rng.normal(size=(9, width)).astype("f"), rng.uniform(1, 3, 9).astype("f")
    assert_equal("softmax", table)
    assert_equal("sum_rows", table, rows - 1, lengths)
    assert_equal("sum_rows", (9 * table).astype(np.int8), rows, lengths, idf / 100)
    terms = {key: term for term, key in enumerate(rng.permutation(40)[:9].tolist())}
    assert_equal("score_terms", rows, lengths, terms, 9, seed % 3, idf, table)


def random_network(rng):
    """Make the arguments of a `Scorer`, and those of a call."""

    def floats(*shape):
        return rng.normal(size=shape).astype(np.float32)

    lengths, windows = rng.integers(0, 20, rng.integers(5)), rng.integers(1, 5, rng.integers(1, 4))
    n_filters, width, n_hidden, n_topics = rng.integers(1, 40, 4)
    n_labels, n_columns = rng.choice([0, 2, 5]), width + n_hidden + n_topics
    weights = [
        windows,
        rng.integers(-30000, 30000, (6, n_columns), np.int16),
        floats(n_columns) / 1e4,
        floats(n_hidden),
        floats(n_hidden, n_topics),
        floats(n_topics),
        floats(n_topics),
        floats(n_labels, len(windows) * n_filters + n_topics) / 1e4,
        floats(n_labels),
    ]
    products = rng.integers(-8000, 8000, (9, windows.sum(), n_filters), np.int16)
    rows, topic_ids = rng.integers(0, 9, lengths.sum()), rng.integers(-1, 6, lengths.sum())
    return weights, [products, np.abs(floats(9, 2 * n_labels + 3)), rows, topic_ids, lengths]


@pytest.mark.parametrize("seed", range(30))
def test_any_network_scores_alike(seed, monkeypatch):
    monkeypatch.setattr("spacy_tmn.runtime.network._SEGMENT_WORDS", 7)
    weights, texts = random_network(np.random.default_rng(seed))
    found = kernel.Scorer(*weights, seed % 2)(*texts)
    for ours, theirs in zip(
        found, SPECIFICATIONS["Scorer"](*weights, seed % 2)(*texts), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-4, strict=True)


def damage(array, rng):
    """Cut an array short, or give it numbers that are out of range."""
    if rng.random() < 0.5:
        return np.ascontiguousarray(array[tuple(slice(rng.integers(n + 1)) for n in array.shape)])
    return rng.choice([-(2**62), -1, 0, 1, 99, 2**62], array.shape).astype(array.dtype)


def test_a_damaged_network_is_refused_or_read_within_its_bounds():
    rng, n_refused = np.random.default_rng(0), 0
    for _ in range(300):
        weights, texts = random_network(rng)
        arrays = [weights, texts][rng.integers(2)]
        place = rng.integers(len(arrays))
        arrays[place] = damage(arrays[place], rng)
        try:
            assert len(kernel.Scorer(*weights, False)(*texts)[0]) == len(texts[-1])
        except (ValueError, IndexError, OverflowError, ZeroDivisionError):
            n_refused += 1
    assert 100 < n_refused < 300


ONE, TABLE = np.ones(1, np.int64), np.ones((2, 4), np.float32)


@pytest.mark.parametrize(
    "call",
    [
        lambda: kernel.sum_rows(TABLE, 2 * ONE, ONE),
        lambda: kernel.sum_rows(TABLE, ONE, 2 * ONE),
        lambda: kernel.sum_rows(TABLE, ONE, -ONE),
        lambda: kernel.sum_rows(TABLE, ONE, ONE, TABLE[0]),
        lambda: kernel.score_terms(ONE, ONE, kernel.make_index({1: 3}), 2, 0, TABLE[0], TABLE),
        lambda: kernel.find_words(["a"], kernel.make_index({}), True, np.zeros(128, np.uint8)),
        lambda: kernel.find_words(["a"], None, True, character_classes()),
        lambda: kernel.find_words([b"a"], kernel.make_index({}), True, character_classes()),
        lambda: kernel.cut_passages(["a"], None, 0),
    ],
)
def test_sizes_that_do_not_fit_are_refused(call):
    with pytest.raises((ValueError, IndexError, TypeError)):
        call()


def test_an_index_can_be_pickled():
    index = pickle.loads(pickle.dumps(kernel.make_index(WORDS)))
    ids, _, new = kernel.find_words(["a word too"], index, True, character_classes())
    assert (ids.tolist(), new) == ([5, 3, -1], ["too"])


WITHOUT_KERNEL = """
import json, sys, spacy_tmn
assert not spacy_tmn.runtime.kernel.IS_COMPILED
print(spacy_tmn.load(sys.argv[1]).predict(json.load(sys.stdin)).probabilities.tolist())
"""


@pytest.mark.slow
def test_a_model_answers_alike_without_the_kernel(model_dir, sample_rows):
    texts = [row["text"] for row in sample_rows[1100:]]
    texts += ["", "FYI\n> " + texts[0], "<p>parcle</p> Straße 😀", " ".join(texts)]
    printed = subprocess.check_output(
        [sys.executable, "-c", WITHOUT_KERNEL, model_dir],
        input=json.dumps(texts).encode(),
        env=os.environ | {"SPACY_TMN_KERNEL": "python"},
    )
    expected = spacy_tmn.load(model_dir).predict(texts).probabilities
    np.testing.assert_allclose(json.loads(printed), expected, atol=1e-4)
