import json
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
import spacy
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console

from spacy_tmn.pipeline.component import load_component
from spacy_tmn.runtime.decisions import Calibration
from tests.helpers import MODELS, fit

WORDS = ["parcel", "refund", "Password", "charged", "broken", "the", "my", "zzxq", "?", "\n", "好"]


@pytest.fixture(scope="module", params=["model_dir", "multi_label_model_dir"])
def calibrated(request):
    nlp = spacy.load(request.getfixturevalue(request.param))
    load_component(nlp).calibration = Calibration(temperature=0.7)
    return nlp


@pytest.fixture(scope="module")
def explanation(model_dir):
    nlp = spacy.load(model_dir)
    return load_component(nlp).explain(nlp("I was charged twice for my parcel"))


def in_terminal(explanation):
    console = Console(force_terminal=True, color_system="truecolor", no_color=False, width=200)
    with console.capture() as capture:
        console.print(explanation)
    return capture.get()


@settings(max_examples=30, derandomize=True, deadline=None)
@given(words=st.lists(st.sampled_from(WORDS), max_size=25), column=st.integers(0, 7))
def test_the_shares_add_up_to_the_logit_of_the_cats(calibrated, words, column):
    tmn, doc = load_component(calibrated), calibrated(" ".join(words))
    why = tmn.explain(doc, tmn.labels[column])
    probs = np.array([doc.cats[label] for label in tmn.labels])
    logits = np.log(probs) - (np.log1p(-probs) if tmn.multi_label else np.log(probs).mean())
    total = why.bias + sum(why.token_shares) + sum(why.topic_shares)
    assert total == pytest.approx(logits[column], abs=1e-4)
    assert why.logit == pytest.approx(total, abs=1e-4)
    assert why.probability == pytest.approx(probs[column])
    assert why._repr_html_() and in_terminal(why)


def test_the_telling_word_has_the_largest_share(explanation):
    assert (explanation.label, explanation.method) == ("billing", "exact")
    assert explanation.top_tokens(1)[0][0] == "charged"
    assert np.shape(explanation.hops) == (3, 7, len(explanation.theta))
    assert json.loads(json.dumps(explanation.to_dict()))["tokens"] == explanation.tokens


def test_a_terminal_gets_colour_and_no_control_sequence_of_the_users(explanation):
    odd = "[red]\x1b[2J"
    shown = in_terminal(replace(explanation, label=odd, tokens=[odd] * 7))
    assert "48;2;80;150;255" in shown
    assert "[red]\\x1b[2J" in shown
    assert "\x1b[2J" not in shown


def test_a_notebook_gets_no_markup_of_the_users(explanation):
    odd, tags = '"><img src=x>', set()
    names = [odd] * len(explanation.theta)
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.feed(replace(explanation, label=odd, tokens=[odd] * 7, topic_names=names)._repr_html_())
    assert "table" in tags
    assert "img" not in tags


def test_other_networks_are_shown_with_their_method(explanation):
    other = replace(explanation, hops=[], method="gradient x input")
    assert "estimates (gradient x input)" in other._repr_html_()
    assert "estimates (gradient x input)" in in_terminal(other)


@pytest.mark.parametrize("name", ["attention", "paper", "paper lstm"])
def test_the_estimates_of_other_networks_find_the_telling_word(name, sample_rows):
    rows = [
        {"text": f"{row['text']} {word}", "label": word}
        for row, word in zip(sample_rows[:200], ["apple", "pear"] * 100, strict=True)
    ]
    nlp = fit(rows, epochs=6, config={"model": MODELS[name]})
    doc = nlp("my parcel is late pear")
    why = load_component(nlp).explain(doc)
    assert (why.label, why.method) == ("pear", "gradient x input")
    assert why.top_tokens(1)[0][0] == "pear"
    assert why.logit == pytest.approx(np.log(doc.cats["pear"] / doc.cats["apple"]) / 2, abs=1e-4)
