import numpy as np
import spacy
from hypothesis import given, settings
from hypothesis import strategies as st

from spacy_tmn.runtime.lexicon import PhraseIndex
from spacy_tmn.runtime.reader import Reader
from spacy_tmn.training.vocabulary import TokenizedCorpus, VocabularyRules, choose_vocabulary
from tests.helpers import assert_same, fit, rows_with


def test_topic_words_are_real_words_of_any_script_in_enough_texts():
    texts = ["The Refund 42 x a1 股 हिन्दी"] * 3 + ["rare rare rare"]
    corpus = TokenizedCorpus.from_texts((text.lower().split() for text in texts), Reader())
    rules = VocabularyRules({"the"}, 3, 100, 100, False)
    words, topic_words = choose_vocabulary(corpus, rules, extending=True)
    assert topic_words == ["refund", "हिन्दी", "股"]
    assert set(words) == {*topic_words, "the", "42", "x", "a1", "rare"}


def test_caps(sample_rows):
    nlp = fit(sample_rows[:300], initialize={"max_words": 70, "max_topic_words": 40})
    lexicon = nlp.get_pipe("textcat_tmn").classifier.lexicon
    assert (len(lexicon.words), len(lexicon.topic_words)) == (70, 40)
    assert "delivery" in lexicon.topic_words


def test_pieces_of_contractions_are_no_topic_words(sample_rows):
    rows = rows_with("won't ive cancelled dont", 5)
    nlp = fit(sample_rows[:300] + rows, epochs=0)
    topics = nlp.get_pipe("textcat_tmn").get_topics(n_words=10_000)
    assert {"wo", "ve", "nt", "cancelled"} & set(topics[0]["words"]) == {"cancelled"}


def test_phrases_become_topic_words(sample_rows, tmp_path):
    rows = rows_with("Super Bowl", 30, "sport")
    nlp = fit(sample_rows[:300] + rows, epochs=3, initialize={"phrases": True})
    assert "super bowl" in nlp("the Super Bowl")._.topic_words[0]["words"]
    nlp.to_disk(tmp_path)
    texts = ["super", "bowl", "super bowl"]
    assert_same(nlp.pipe(texts), map(spacy.load(tmp_path), texts))


@settings(max_examples=100, derandomize=True)
@given(st.lists(st.lists(st.sampled_from("abc"), max_size=6), max_size=4))
def test_phrases_join_from_the_left_and_never_across_texts(texts):
    ids = {"a": 0, "b": 1, "a b": 2, "b b": 3}
    expected = []
    for text in texts:
        rest = list(text)
        while rest:
            size = 2 if len(rest) > 1 and " ".join(rest[:2]) in ids else 1
            expected += [ids.get(" ".join(rest[:size]), -1), -1][:size]
            rest = rest[size:]
    flat = np.array([ids.get(word, -1) for text in texts for word in text], dtype=int)
    assert PhraseIndex(ids).join(flat, np.array([len(t) for t in texts])).tolist() == expected
