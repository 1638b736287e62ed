import math
import random

import pytest

from spacy_tmn.evaluation.coherence import describe_problem, score_topics, topic_quality

TEXTS = [["Cat", "dog", "!"]] * 3 + [["cat", "the", "fish"]] + [["bank", "loan"]] * 4


def test_npmi_by_hand():
    quality = topic_quality([["cat", "dog"], ["bank", "loan"]], TEXTS)
    cat_dog = math.log((3 / 8) / (4 / 8 * 3 / 8)) / -math.log(3 / 8)
    assert quality["npmi_per_topic"] == pytest.approx([cat_dog, 1])
    assert (quality["diversity"], quality["n_missing_words"]) == (1, 0)


WORDS = [f"word{n}" for n in range(30)]


def random_texts(max_words):
    rng = random.Random(0)
    return [rng.choices(WORDS, range(1, 31), k=rng.randint(0, max_words)) for _ in range(300)]


def test_short_texts_score_as_in_gensim():
    gensim = pytest.importorskip("gensim")
    topics, texts = [WORDS[:10], WORDS[5:15], WORDS[20:]], random_texts(10)
    quality, dictionary = topic_quality(topics, texts), gensim.corpora.Dictionary(texts)
    for key, measure in [("npmi", "c_npmi"), ("c_v", "c_v")]:
        model = gensim.models.CoherenceModel(
            topics=topics, texts=texts, dictionary=dictionary, coherence=measure, processes=1
        )
        assert quality[key] == pytest.approx(model.get_coherence())


def test_a_long_text_counts_as_its_windows():
    texts = random_texts(40)
    windows = [text[at : at + 10] for text in texts for at in range(max(1, len(text) - 9))]
    whole, cut = (topic_quality([WORDS[20:]], part)["npmi"] for part in (texts, windows))
    assert whole == pytest.approx(cut)


def test_the_plain_ranking_is_scored_and_not_the_words_chosen_for_npmi(nlp, sample_rows):
    tmn, texts = nlp.get_pipe("textcat_tmn"), [row["text"] for row in sample_rows[:1100]]
    tokens = [[token.text for token in nlp.make_doc(text)] for text in texts]
    shown = topic_quality([topic["words"] for topic in tmn.get_topics()], tokens)
    ranked = topic_quality(tmn.get_ranked_words(), tokens)
    assert score_topics(tmn.classifier, tokens)["npmi"] == pytest.approx(ranked["npmi"], abs=1e-3)
    assert ranked["npmi"] < shown["npmi"] - 0.01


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
