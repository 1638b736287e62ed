import json
import re

import pytest

from spacy_tmn.data.options import HashtagRecipe
from spacy_tmn.data.rows import match_labels, read_rows
from spacy_tmn.errors import TMNError, TMNWarning


@pytest.fixture
def read_objects(write):
    return lambda *rows: read_rows(write("a.jsonl", "\n".join(map(json.dumps, rows))))


def test_the_summary_accounts_for_every_row(write):
    rows = "one,Sport\ntwo,sport \nthree,Sport\n\n,news\nONE,news\nfour,\ntext,label\n"
    dataset = read_rows(write("a.csv", "text,label\n" + rows))
    summary = dataset.summary
    assert dataset.labels == ["Sport", "news"]
    assert (summary.n_rows, summary.n_labelled, summary.n_unlabelled) == (8, 4, 1)
    assert summary.skipped == {"blank": 1, "no text": 1, "repeated header": 1}
    assert (summary.n_duplicates, summary.n_conflicts) == (1, 1)
    assert "'sport ' into 'Sport'" in str(summary)
    assert "no text: 1 (line 6)" in str(summary)
    assert dataset.rows[-1].cats == {}


def test_lists_of_true_labels_get_their_negatives(read_objects):
    dataset = read_objects(
        {"text": "one", "labels": ["a"]},
        {"text": "none", "labels": []},
        {"text": "unknown"},
        {"text": "two", "labels": ["a", "b"]},
    )
    assert dataset.multi_label
    expected = [{"a": 1, "b": 0}, {"a": 0, "b": 0}, {}, {"a": 1, "b": 1}]
    assert [row.cats for row in dataset.rows] == expected


def test_cats_stay_as_they_are(read_objects):
    cats = [{"a": 0.5, "b": 0.5}, {"c": 1.0}, {"a": 0.0}]
    dataset = read_objects(*({"text": "x", "cats": values} for values in cats))
    assert [row.cats for row in dataset.rows] == cats
    assert not dataset.multi_label


@pytest.mark.parametrize("value", [2, -1, "high", float("nan"), [1]])
def test_a_score_out_of_range_is_refused(value, read_objects):
    with pytest.raises(TMNError, match=r"line 2: .*from 0 to 1"):
        read_objects({"text": "x", "cats": {"a": 1}}, {"text": "y", "cats": {"a": value}})


def test_a_rejected_label_is_a_negative_example(read_objects):
    dataset = read_objects(
        {"text": "chosen", "accept": ["a"], "answer": "accept", "options": [{"id": "a"}]},
        {"text": "right", "label": "b", "answer": "accept"},
        {"text": "wrong", "label": "b", "answer": "reject"},
        {"text": "passed", "accept": [], "answer": "ignore"},
        {"text": "unfit", "accept": ["a"], "answer": "reject"},
    )
    assert [row.cats for row in dataset.rows] == [{"a": 1}, {"a": 0, "b": 1}, {"b": 0}]
    assert dataset.multi_label and dataset.summary.skipped.total() == 2


def test_cats_that_are_never_false_list_the_true_labels(read_objects):
    dataset = read_objects({"text": "x", "cats": {"a": 1, "b": 1}}, {"text": "y", "cats": {"a": 1}})
    assert dataset.rows[1].cats == {"a": 1, "b": 0}


@pytest.mark.parametrize("sign", ["#", " / ", "+", "&&", "、", "::"])
def test_any_sign_between_known_labels_is_named(sign, read_objects):
    with pytest.warns(TMNWarning, match=re.escape(f"--label-separator '{sign.strip()}'")):
        read_objects(*({"text": "x", "label": x} for x in ("a-1", "b", f"a-1{sign}b")))


def test_a_cell_is_split_only_on_request(write, read):
    path = write("a.csv", """text,label\none,a\ntwo,b\nboth,a; b\nlist,"['a', 'b']"\n""")
    with pytest.warns(TMNWarning, match="--label-separator"):
        assert read(path)[2] == ("both", "a; b")
    assert read(path, label_separator=";")[2:] == [("both", "a", "b"), ("list", "a", "b")]


def test_labels_take_a_models_spelling(read_objects):
    assert match_labels([" SPORT", "new"], ["Sport"]) == {" SPORT": "Sport", "new": "new"}
    dataset = read_objects({"text": "x", "label": "sport"}).respelled(["Sport"])
    assert (dataset.labels, dataset.rows[0].cats) == (["Sport"], {"Sport": 1.0})


def test_hashtags_become_labels_and_leave_the_text(write, read):
    tweets = [
        "sun in #LA #tbt #2016",
        "#LosAngeles traffic#la #tbt #2016",
        "#nyc pizza #tbt #2016",
        "#nyc to #la",
        "#nyc",
        "so #rare",
    ]
    recipe = HashtagRecipe(top=2, drop=("#TBT",), merge=(("la", "losangeles"),))
    assert read(write("a.txt", "\n".join(tweets)), hashtags=recipe) == [
        ("sun in #tbt #2016", "losangeles"),
        ("traffic #tbt #2016", "losangeles"),
        ("pizza #tbt #2016", "nyc"),
        ("so #rare",),
    ]


@pytest.mark.parametrize(("text", "tag"), [("#春晚#好看", "春晚"), ("#हिन्दी 好看", "हिन्दी")])
def test_hashtags_in_other_scripts(text, tag):
    recipe = HashtagRecipe()
    assert recipe.extract(text, recipe.choose([text])) == ("好看", [tag])
