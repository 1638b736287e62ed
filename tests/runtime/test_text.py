"""The many ways to write a word, and what a model makes of them."""

import html
import unicodedata

import numpy as np
import pytest
import spacy
from hypothesis import given, settings
from hypothesis import strategies as st

import spacy_tmn
from spacy_tmn.runtime.markup import _mask
from spacy_tmn.runtime.reader import tokenize
from spacy_tmn.runtime.text import clean, clean_with_origins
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
        ("ar", "إرجاع", ["ارجاع", "إرجـــاع", "إِرْجَاع"]),
        ("fa", "پیگیری", ["پيگيري"]),
        ("fa", "کارت", ["كارت"]),
    ],
)
@pytest.mark.slow
def test_one_word_in_many_forms(lang, word, others, sample_rows):
    nlp = fit(marked(sample_rows[:100], [word, "other"]), nlp=spacy.blank(lang))
    assert nlp(word)._.topic_words
    assert_same(nlp.pipe(others), [nlp(word)] * len(others))


PAGE = (
    "<!DOCTYPE html>\n<html><head><title>Mail</title><style>p > b {{ color: red }}</style></head>"
    '<body><script>if (a<b) track("<p>order")</script><!-- a <b>note</b> -->{}</body></html>'
)
WRAPPERS = {
    "tags": lambda text: f'<p class="a b">{text.replace(" ", "&nbsp;", 1)}<br/></p>',
    "page": PAGE.format,
    "escaped": lambda text: html.escape(PAGE.format(html.escape(text))),
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_html_changes_no_score(wrap, nlp, sample_rows):
    texts = [row["text"] for row in sample_rows[1100:]]
    wrapped, predictor = list(map(wrap, texts)), spacy_tmn.load(nlp)
    assert_same(nlp.pipe(wrapped), nlp.pipe(texts))
    found, expected = (predictor.predict(part).probabilities for part in (wrapped, texts))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_an_explanation_points_into_the_page(nlp):
    why = spacy_tmn.explain(nlp, text := PAGE.format(" I was charged twice "))
    counted = [token for token, share in zip(why.tokens, why.token_shares, strict=True) if share]
    assert why.text == text and "charged" in counted
    assert set(counted) <= {"I", "was", "charged", "twice"}


@pytest.mark.parametrize(
    ("page", "seen"),
    [
        ("un<b>believ</b>able<br>late<P>again", "unbelievable late again"),
        ('<img alt="a > b" title="<c>">late<td nowrap>again</td>', "late again"),
        ('<a href=""x"">late</a>', "late"),
        ('<div style="DISPLAY: none"><div>a</div>b</div>late<i hidden>c</i>', "late"),
        ("<div hidden='hidden'>never closed", "never closed"),
        ("<!--[if mso]><xml>96</xml><![endif]--><![if !x]>late<![endif]><o:p></o:p>", "late"),
        ("<?xml version='1.0'?><item><![CDATA[<p>late</p>]]></item>", "late"),
        ("<STYLE type=text/css>a{}</style >late", "late"),
        ("&amp;lt;p&amp;gt;late &amp;amp; lost", "late & lost"),
        ("<code>List&lt;String&gt;</code> I &lt;3 you", "List<String> I <3 you"),
    ],
)
def test_a_page_is_read_as_it_is_seen(page, seen):
    assert clean(page).split() == seen.split()


@pytest.mark.parametrize(
    "text",
    [
        "a < b and b > c",
        "if a<b and c>d",
        "I <3 you >_<",
        "List<String>, Map<K, V>, Box<B>, Set<Table> and vector<int>",
        "Jo <jo@example.com> wrote to <https://example.com/?a=b&copy=1>",
        "the <script> tag and <!-- break it > all <![x]>",
        "run tool <file name>, AT&T; R&D",
        "use `<div>` in\n```\n<style>a {}</style>\n```",
    ],
)
def test_other_texts_are_left_alone(text):
    assert clean(text) == text


@pytest.mark.parametrize(
    "part", ["<a ", '<a b="', "<!--", "<script>", "</", "<![", "<i hidden>", "`"]
)
def test_the_parser_is_never_left_searching_for_an_end(part):
    """Each such search reads all the rest of the text, which takes quadratic time."""
    assert "<" not in _mask(f">{part * 20_000}")


PARTS = [
    *"ab <>/&;#é\u0301\u200d😀ﬁ\n'`",
    "<p>",
    "</p>",
    "<p a=",
    "&lt;",
    "<!--",
    "-->",
    "<style>",
    "</style>",
]


@settings(max_examples=300, derandomize=True)
@given(st.lists(st.sampled_from(PARTS), max_size=20).map("".join))
def test_each_cleaned_character_has_an_origin(text):
    cleaned, origins = clean_with_origins(text)
    assert cleaned == clean(text)
    assert all(
        text[origin] == "b" for char, origin in zip(cleaned, origins, strict=True) if char == "b"
    )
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


@pytest.mark.parametrize("sentence", ["注文した荷物が届きません。", "荷物", "my parcel "])
def test_a_segmenter_with_a_limit_gets_pieces(sentence, nlp):
    def segmenter(text):
        if len(text.encode()) > 49_149:
            raise RuntimeError("Input is too long")
        return spacy.tokens.Doc(nlp.vocab, words=[text], spaces=[False])

    doc = tokenize(segmenter, text := sentence * 30_000)
    assert doc.text == text
    assert all(token.text.endswith(("。", "荷物", " ")) for token in doc)
    with pytest.raises(ZeroDivisionError):
        tokenize(lambda text: 1 / 0, text)
