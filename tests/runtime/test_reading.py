"""Which passages of a ticket are read, with a trained model's evidence and without."""

import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import spacy
from rich.console import Console
from spacy.lang.en import STOP_WORDS

import spacy_tmn
from spacy_tmn.display.explanation import passages_read
from spacy_tmn.pipeline.component import load_model
from spacy_tmn.runtime.boilerplate import Boilerplate
from tests.conftest import train_once
from tests.helpers import MODELS, fit

CHAT = " ".join(
    f"On day {n} it rained in the hills, and the goats stayed indoors." for n in range(200)
)
HEADER = "---- Forwarded message ----\nFrom: a@example.com\nDate: Monday\nTo: b@example.com\n"
LAYOUTS = {
    "quoted": "Please see below.\n\nOn Monday, Ann wrote:\n> {text}",
    "forwarded": f"FYI\n\n{HEADER}\n{{text}}",
    "postscript": "Hello,\nIt rained in the hills.\nKind regards,\nAnn Roux\nP.S. {text}",
    "after small talk": f"{CHAT} {{text}}",
    "before small talk": f"{{text}}\n{CHAT}",
    "above another request": "{text}\n\nOn Monday, Ann wrote:\n> {other}",
    "above an earlier mail": f"{{text}}\n\n{HEADER}\n{{other}}",
    "form": "Name: Ann Roux\nCountry: UK\nPhone: 555 0100\nMessage: {text}",
    "table": "<table><tr><td>Country</td><td>UK</td></tr><tr><td>{text}</td></tr></table>",
}
ENGLISH = Boilerplate(stop_words=frozenset(STOP_WORDS))


@pytest.fixture(scope="module")
def nlp(shared_dir, sample_rows):
    """A model that has trained for long enough for its network to tell passages apart."""
    return spacy.load(train_once(shared_dir / "reading", sample_rows[:1100], steps=400))


def lay_out(layout, rows):
    others = [*rows[1:], rows[0]]
    pairs = zip(rows, others, strict=True)
    return [LAYOUTS[layout].format(text=row["text"], other=other["text"]) for row, other in pairs]


def accuracy(model, texts, rows):
    best = np.array(model.labels)[model.predict(texts).probabilities.argmax(1)]
    return np.mean(best == [row["label"] for row in rows])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_request_is_found_wherever_it_stands(layout, nlp, sample_rows):
    model, rows = load_model(nlp), sample_rows[1100:1200]
    alone = accuracy(model, [row["text"] for row in rows], rows)
    assert accuracy(model, lay_out(layout, rows), rows) > alone - 0.15 > 0.6


@pytest.mark.parametrize("layout", ["forwarded", "quoted", "form"])
def test_a_pipeline_of_format_3_reads_by_evidence(layout):
    model = load_model(Path(__file__).parent.parent / "saved" / "v3")
    row = {"text": "I forgot my password and cannot log in to my account"}
    assert model.predict(lay_out(layout, [row])).predicted_labels == [["account"]]


def test_every_route_and_network_reads_alike(nlp, sample_rows):
    texts = [text for layout in LAYOUTS for text in lay_out(layout, sample_rows[1100:1103])]
    expected = spacy_tmn.load(nlp).predict(texts).probabilities
    in_torch = spacy.load(nlp.path, config={"components.textcat_tmn.model.use_table": False})
    for pipeline in (nlp, in_torch):
        found = [list(doc.cats.values()) for doc in pipeline.pipe(texts)]
        np.testing.assert_allclose(found, expected, atol=2e-3)
    lstm = load_model(fit(sample_rows[:600], epochs=4, config={"model": MODELS["attention"]}))
    assert "password" in lstm.read([f"{CHAT} I forgot the password of my account"])[0]


def test_an_explanation_shows_what_was_read_and_stays_exact(nlp):
    why = spacy_tmn.explain(nlp, f"FYI &amp; thanks\n\n{HEADER}\n<b>I forgot my password</b>")
    read = [token for token, is_read in zip(why.tokens, why.is_read, strict=True) if is_read]
    assert why.label == "account" and "forgot" in read and "FYI" not in read
    assert not any(np.array(why.token_shares)[~np.array(why.is_read)])
    total = sum(why.token_shares) + sum(why.topic_shares) + why.bias
    assert total == pytest.approx(why.logit, abs=1e-4)
    with (console := Console(width=200)).capture() as shown:
        console.print(why)
    assert "read only" in shown.get() and "read only" in why._repr_html_()
    assert "read only" not in spacy_tmn.explain(nlp, "I forgot my password")._repr_html_()


def test_a_long_passage_without_spaces_is_still_quoted(nlp):
    why = spacy_tmn.explain(nlp, "my password")
    why = replace(why, tokens=["密码" * 100, "谢谢"], spaces=[False] * 2, is_read=[True, False])
    assert "密码密码" in passages_read(why)


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["forwarded", "form", "above another request"])
def test_training_finds_the_requests_too(layout, sample_rows, tmp_path):
    tickets, said = lay_out(layout, sample_rows[:700]), []
    rows = [row | {"text": text} for row, text in zip(sample_rows, tickets, strict=False)]
    overrides = {"initialize.components.textcat_tmn.use_terms": False}
    path = spacy_tmn.train(
        rows, tmp_path, embeddings="none", steps=100, overrides=overrides, log=said.append
    )
    model, test = load_model(path), sample_rows[1100:]
    assert accuracy(model, lay_out(layout, test), test) > 0.6
    assert not {"fyi", "forwarded", "roux", "wrote"} & set(model.lexicon.topic_words)
    assert layout != "form" or "quoted" not in "".join(said)
    assert json.loads((tmp_path / "metrics.json").read_text())["accuracy"] > 0.6


def test_a_form_with_addresses_is_no_earlier_mail():
    form = "----\nEmail: a@example.com\nCopy: b@example.com\nMessage: The parcel is lost\nAge: 3\n"
    assert "quoted replies" not in ENGLISH.count([form])
    with_title = Boilerplate(has_title=True)
    assert "parcel is lost" in with_title.blank([f"New request from the web form\n{form}"])[0]


def test_a_common_short_text_is_no_boilerplate_and_nothing_is_emptied(sample_rows):
    texts = [f"{row['text']}\nKind regards, the night shift" for row in sample_rows[:50]]
    found = ENGLISH.learn([*texts, *(f"Where is my order\n{n}" for n in range(50))])
    assert found.blank(texts[:1]) == [sample_rows[0]["text"]]
    whole = ["Where is my order\nPlease tell me", "Kind regards, the night shift", "> a\n> b"]
    assert found.blank(whole) == whole


def test_a_wrapped_sentence_is_read_whole(nlp):
    text = "Hello,\nI forgot the password of my account and I cannot log\nin on either of them"
    assert load_model(nlp).read([text])[0].split() == text.split()[1:]


@pytest.mark.parametrize("with_model", [False, True])
def test_blanking_moves_no_character_and_leaves_something(with_model, nlp):
    rng, judge = random.Random(0), load_model(nlp).judge if with_model else None
    parts = ["> ", "\n", "\r\n", "----", "```", "word ", "a/b.c ", ". ", "From: a@b\n", "語。", "|"]
    texts = ["".join(rng.choices(parts, k=rng.randrange(30))) for _ in range(500)]
    found = Boilerplate(has_title=True).learn(texts)
    contents = found.blank(texts, 40, judge)
    for text, content in zip(texts, contents, strict=True):
        assert all(new in (old, " ") for old, new in zip(text, content, strict=False))
        assert content.strip() or not text.strip()
        assert "".join(run for run, _ in found.mark(text)) == text
    assert contents[:20] == [found.blank([text], 40, judge)[0] for text in texts[:20]]


def test_a_slip_is_read_as_the_training_word_and_a_real_word_is_not(nlp):
    model = load_model(nlp)
    for slip in ("parcle", "parcell", "parcl", "parcwl"):
        assert nlp(slip).cats == nlp(slip.upper()).cats
        assert nlp(slip)._.predicted_labels == nlp("parcel")._.predicted_labels != []
    assert [model.lexicon.recognize(word) for word in ("charge", "pcrale")] == ["charge", "pcrale"]
