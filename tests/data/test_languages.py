import importlib.util
import pickle
from collections import Counter

import pytest
import spacy

from spacy_tmn.data.languages import (
    blank_pipeline,
    choose_language,
    stop_words_for,
    stop_words_of,
    tokenizer_config,
)
from spacy_tmn.errors import TMNError, TMNWarning


def test_chinese_is_quietly_cut_into_words_after_saving_and_pickling(tmp_path, caplog):
    blank_pipeline("zh").to_disk(tmp_path)
    nlp = pickle.loads(pickle.dumps(spacy.load(tmp_path)))
    assert [token.text for token in nlp("我喜欢北京")] == ["我", "喜欢", "北京"]
    assert not [record for record in caplog.records if record.name == "jieba"]


def test_korean_needs_no_other_package():
    assert len(blank_pipeline("ko")("카드를 잃어버렸어요")) == 2


@pytest.mark.parametrize("lang", ["qq", "", "punctuation"])
def test_an_unknown_language_is_refused(lang):
    with pytest.raises(TMNError, match="--lang"):
        tokenizer_config(lang)


@pytest.mark.skipif(bool(importlib.util.find_spec("pythainlp")), reason="It is installed.")
def test_a_missing_segmenter_is_named():
    with pytest.raises(TMNError, match="PyThaiNLP"):
        blank_pipeline("th")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("text", "lang"), [("股市今天大涨", "zh"), ("注文番号はどこですか", "ja"), ("สวัสดีครับ", "th")]
)
def test_text_without_spaces_names_its_language(text, lang):
    with pytest.warns(TMNWarning, match=f"--lang {lang}"):
        choose_language([text], "en")
    assert choose_language([text], lang) == choose_language([text], None) == lang
    assert choose_language([text, *["plain English"] * 9], None) == "en"


GERMAN = (
    "ich habe die rechnung noch nicht bekommen und das paket ist auch nicht da aber es war doch "
    "für den montag mit der post an uns auf dem weg wann kann ich von ihnen eine antwort haben"
)


def find_stop_words(lang, texts):
    counts = Counter(word for text in texts for word in text.lower().split())
    return stop_words_for(spacy.util.get_lang_class(lang).Defaults, counts)


@pytest.mark.parametrize("lang", ["en", "de", "xx"])
def test_mixed_texts_get_the_stop_words_of_both_languages(lang, sample_rows):
    found = find_stop_words(lang, [row["text"] for row in sample_rows[:300]] + [GERMAN] * 100)
    assert {"the", "my", "die", "ich", "nicht", "wurde"} <= found
    assert found.isdisjoint({"parcel", "rechnung", "paket", "het", "les"})


def test_english_words_that_are_stop_words_elsewhere_are_kept(sample_rows):
    texts = [row["text"] for row in sample_rows] + ["men die in the war"] * 900
    assert find_stop_words("en", texts) == stop_words_of(spacy.blank("en").Defaults)
    found = find_stop_words("en", texts + [GERMAN] * 30)
    assert "und" in found and found.isdisjoint({"die", "war"})
    assert find_stop_words("xx", []) == set()
