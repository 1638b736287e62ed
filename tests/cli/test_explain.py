import json

import pytest

import spacy_tmn
from spacy_tmn import TMNError
from tests.conftest import run_module
from tests.display.commands import run_command


def test_the_best_label_is_explained(model_dir):
    shown = run_command("explain", model_dir, "I was charged twice")
    assert shown.startswith("billing ")
    assert "charged" in shown.split("Word")[1]
    assert "The shares are exact." in shown


def test_any_label_as_json(model_dir):
    why = json.loads(run_command("explain", model_dir, "my card", "--label", "Account", "--json"))
    assert (why["label"], why["tokens"]) == ("account", ["my", "card"])


@pytest.mark.parametrize(
    ("text", "label", "message"),
    [("card", "nope", "The labels are"), ("caf\udce9", None, "UTF-8"), ("a" * 99, None, "a part")],
    ids=["label", "bytes", "length"],
)
def test_mistakes_name_the_remedy(nlp, text, label, message):
    nlp.max_length = 50
    with pytest.raises(TMNError, match=message):
        spacy_tmn.explain(nlp, text, label)


@pytest.mark.slow
def test_a_terminal_that_lacks_a_character_still_prints(model_dir):
    env = {"PYTHONIOENCODING": "cp1252"}
    assert "parcel" in run_module("spacy_tmn", "explain", model_dir, "parcel 😡", env=env).stdout
