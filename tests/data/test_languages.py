import importlib.util
import pickle

import pytest
import spacy

from spacy_tmn.data.corpus.languages import blank_pipeline, tokenizer_config, warn_if_unsegmented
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
        warn_if_unsegmented([text], "en")
    warn_if_unsegmented([text], lang)
    warn_if_unsegmented([text, *["plain English"] * 9], "en")
