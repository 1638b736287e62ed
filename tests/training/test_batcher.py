import random

import spacy
from hypothesis import given, settings
from hypothesis import strategies as st
from spacy.tokens import Doc
from spacy.training import Example

from spacy_tmn.data.corpus import SYNTHETIC
from spacy_tmn.pipeline.loop import make_batcher

VOCAB = spacy.blank("en").vocab


def example(length, labelled, word=None):
    doc = Doc(VOCAB, words=[word or str(random.random())] * length)
    doc.cats = {"a": 1.0} if labelled else {}
    return Example(doc, doc)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 60), min_size=1, max_size=40))
def test_each_text_comes_once_within_the_limits(lengths):
    random.seed(0)
    examples = [example(length, True) for length in lengths]
    batches = list(make_batcher(size=8, max_tokens=50)(examples))
    assert sorted(id(eg) for batch in batches for eg in batch) == sorted(map(id, examples))
    for batch in batches:
        assert len(batch) == 1 or (len(batch) <= 8 and len(batch) * max(map(len, batch)) <= 50)


def test_few_labelled_texts_are_repeated():
    examples = [example(5, index < 10) for index in range(970)]
    batches = list(make_batcher()(examples))
    assert [sum(bool(eg.reference.cats) for eg in batch) for batch in batches] == [32] * 10
    assert {id(eg) for batch in batches for eg in batch} == set(map(id, examples))


def test_an_epoch_takes_a_few_copies_of_a_text():
    examples = [example(2, True, "n/a") for _ in range(400)] + [example(2, True)]
    assert sum(map(len, make_batcher()(examples))) == 6


def test_distilled_texts_fill_half_of_an_epoch_at_most():
    examples = [example(5, True) for _ in range(500)]
    for added in examples[100:]:
        added.reference.user_data[SYNTHETIC] = True
    epoch = [eg for batch in make_batcher()(examples) for eg in batch]
    assert len(epoch) == 200
    assert set(map(id, examples[:100])) <= set(map(id, epoch))
