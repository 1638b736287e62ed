import math

import pytest

from spacy_tmn.evaluation.coherence import describe_problem, topic_quality

TEXTS = [["Cat", "dog", "!"]] * 3 + [["cat", "the", "fish"]] + [["bank", "loan"]] * 4


def test_npmi_by_hand():
    quality = topic_quality([["cat", "dog"], ["bank", "loan"]], TEXTS)
    cat_dog = math.log((3 / 8) / (4 / 8 * 3 / 8)) / -math.log(3 / 8)
    assert quality["npmi_per_topic"] == pytest.approx([cat_dog, 1])
    assert (quality["diversity"], quality["n_missing_words"]) == (1, 0)


def test_a_missing_word_scores_worse_than_an_unrelated_one():
    unrelated = topic_quality([["bank", "loan", "dog"]], TEXTS)
    missing = topic_quality([["bank", "loan", "zebra"]], TEXTS)
    assert missing["npmi"] == pytest.approx(-1 / 3)
    assert missing["npmi"] < unrelated["npmi"]
    assert missing["c_v"] == pytest.approx(2 / 3)
    assert missing["n_missing_words"] == 1


@pytest.mark.parametrize("reference", [[], [[]], TEXTS])
def test_a_reference_without_the_words_gives_the_worst_scores(reference):
    quality = topic_quality([["yak", "zebra"]], reference)
    assert (quality["npmi"], quality["c_v"], quality["n_missing_words"]) == (-1, 0, 2)


def test_a_phrase_is_one_word_and_earns_nothing_from_its_parts():
    texts = [["Super", "Bowl", "win"]] * 3 + [["soup", "bowl"]] * 3
    topics = [["super bowl", "win"], ["super bowl", "bowl"]]
    together, apart = topic_quality(topics, texts)["npmi_per_topic"]
    assert together == pytest.approx(1)
    assert apart < -0.9


def test_words_that_are_in_every_text_give_finite_scores():
    quality = topic_quality([["cat", "dog"]], [["cat", "dog"]] * 3)
    assert math.isfinite(quality["npmi"] + quality["c_v"])


def test_collapsed_and_duplicate_topics_are_told_apart():
    assert describe_problem([list("abcd"), list("efgh")]) is None
    assert "0 and 2" in describe_problem([list("abcd"), list("efgh"), list("abcx")])
    assert "collapsed" in describe_problem([list("abcd")] * 3)
