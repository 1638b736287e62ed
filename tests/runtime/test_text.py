"""The many ways to write a word, and what a model makes of them."""

import unicodedata

import pytest
import spacy
from hypothesis import given, settings
from hypothesis import strategies as st

from spacy_tmn.runtime.text import Normalizer, clean_text
from spacy_tmn.runtime.tokens import tokenize
from tests.helpers import accuracy, assert_same, fit


def marked(rows, marks, form="{text} {mark}"):
    """The rows, each with one of two marks, which is its label."""
    return [
        {"text": form.format(text=row["text"], mark=marks[n % 2]), "label": marks[n % 2]}
        for n, row in enumerate(rows)
    ]


@pytest.mark.parametrize("form", ["{text} {mark}", "{text}{mark}{mark}"])
@pytest.mark.slow
def test_emoji_are_learned_as_words_are(form, sample_rows):
    rows = marked(sample_rows[:400], "😡😍", form)
    assert accuracy(fit(rows[:300], epochs=6), rows[300:]) > 0.97


def test_emoji_alone_train():
    faces, food = "😀😁😂😃😄😅😆😉😊😋😎😍", "🍎🍐🍊🍋🍌🍉🍇🍓🍒🍑🍍🍅"
    rows = [
        {"text": emoji[n % 12] + emoji[n // 12], "label": emoji[0]}
        for emoji in (faces, food)
        for n in range(60)
    ]
    assert fit(rows, epochs=5)("🍓🍌")._.predicted_labels == ["🍎"]


def test_case_can_be_kept(sample_rows):
    rows = marked(sample_rows[:400], ["US", "us"])
    assert accuracy(fit(rows[:300], epochs=6, initialize={"keep_case": True}), rows[300:]) > 0.95


@pytest.mark.parametrize(
    ("lang", "word", "others"),
    [
        ("fr", "café", [unicodedata.normalize("NFD", "café"), "CAFÉ", "ca\u200dfé", "ca\xadfé"]),
        ("en", "refill", ["reﬁll", "ｒｅｆｉｌｌ"]),
        ("de", "straße", ["STRASSE"]),
        ("tr", "ılık", ["ILIK"]),
        ("tr", "iade", ["İADE"]),
        ("el", "οδός", ["ΟΔΟΣ"]),
    ],
)
@pytest.mark.slow
def test_one_word_in_many_forms(lang, word, others, sample_rows):
    nlp = fit(marked(sample_rows[:100], [word, "other"]), nlp=spacy.blank(lang))
    assert nlp(word)._.topic_words
    assert_same(nlp.pipe(others), [nlp(word)] * len(others))


def test_html_changes_no_score(nlp, sample_rows):
    texts = [row["text"] for row in sample_rows[1100:]]
    wrapped = [f'<p class="a b">{text.replace(" ", "&nbsp;", 1)}<br/></p>' for text in texts]
    assert_same(nlp.pipe(wrapped), nlp.pipe(texts))


def test_models_of_format_1_only_lower_the_case():
    assert Normalizer(unicode=False)("ＣAFE\u0301") == "ｃafe\u0301"


@settings(max_examples=100, derandomize=True)
@given(st.text("ab <>/&;#é\u0301\u200d😀ﬁ", max_size=20))
def test_each_cleaned_character_has_an_origin(text):
    cleaned, origins = clean_text(text)
    assert len(origins) == len(cleaned)
    assert origins == sorted(origins)
    assert all(0 <= origin < len(text) for origin in origins)


@pytest.mark.parametrize("symbol", ["!", "=", "😀"])
def test_the_tokenizer_never_gets_a_long_run_of_symbols(symbol, nlp):
    pieces = []

    def tokenizer(text):
        pieces.append(text)
        return nlp.make_doc(text)

    text = f"great{symbol * 8000} parcel"
    assert tokenize(tokenizer, text).text == text
    assert max(map(len, pieces)) < 100
