import random

import numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from spacy_tmn.data.splits import DEV, TEST, TRAIN, paper_split, stratified_split

LABEL_SETS = [["a"], ["b"], ["c"], ["a", "d"], []]


def split(text_ids, set_ids, label_sets=LABEL_SETS, **settings):
    settings = {"dev_size": 0.16, "test_size": 0.2, "seed": 0, **settings}
    return stratified_split(numpy.array(text_ids), numpy.array(set_ids), label_sets, **settings)


def test_each_label_is_split_in_proportion():
    set_ids = numpy.repeat([0, 1, 2], [1000, 100, 1])
    sides = split(range(len(set_ids)), set_ids)
    counts = [numpy.bincount(sides[set_ids == n], minlength=3).tolist() for n in range(3)]
    assert counts == [[640, 160, 200], [64, 16, 20], [1, 0, 0]]


def test_many_small_labels_still_fill_dev_and_test():
    sides = split(range(300), numpy.arange(300) // 3, [[str(n)] for n in range(100)])
    assert abs((sides == DEV).sum() - 48) <= 1
    assert abs((sides == TEST).sum() - 60) <= 1


def test_the_seed_decides():
    first, again, other = (split(range(50), [0] * 50, seed=seed).tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_three_rows_are_enough_for_a_dev_row():
    assert sorted(split(range(3), [0, 0, 1])) == [TRAIN, TRAIN, DEV]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    rows=st.lists(st.tuples(st.integers(0, 25), st.integers(0, 4)), min_size=1, max_size=60),
    test_size=st.sampled_from([0, 0.2, 0.8]),
    seed=st.integers(),
)
def test_copies_stay_together_and_every_label_is_trained(rows, test_size, seed):
    text_ids, set_ids = map(numpy.array, zip(*rows, strict=True))
    sides = split(text_ids, set_ids, test_size=test_size, seed=seed)
    assert len(set(zip(text_ids, sides, strict=True))) == len(set(text_ids))
    trained = {label for n in set_ids[sides == TRAIN] for label in LABEL_SETS[n]}
    assert trained == {label for n in set_ids for label in LABEL_SETS[n]}
    assert test_size or TEST not in sides
    assert DEV in sides or len(set(text_ids)) <= len(trained) + 1


def test_the_public_split_is_a_plain_shuffle():
    rows = list(range(101))
    random.Random(0).shuffle(rows)
    assert [part.tolist() for part in paper_split(101)] == [rows[:64], rows[64:80], rows[80:]]
