"""Columns of categories as evidence for the label."""

import csv
import json
import random
import subprocess
import sys
import zipfile

import numpy as np
import pandas
import pytest
import spacy

import spacy_tmn
from spacy_tmn import TMNError, TMNWarning
from spacy_tmn.pipeline.component import load_model
from tests.conftest import write_jsonl
from tests.display.commands import run_command
from tests.helpers import PLAIN, make_examples

pytestmark = pytest.mark.filterwarnings("ignore::spacy_tmn.TMNWarning")
QUICK = {"embeddings": "none", "steps": 30}
COLUMNS = ["desk", "noise"]


@pytest.fixture(scope="module")
def rows(sample_rows):
    """Each desk has three labels or so. The noise says nothing."""
    rng, labels = random.Random(0), sorted({row["label"] for row in sample_rows})
    return [
        row | {"desk": f"Desk {labels.index(row['label']) % 3}", "noise": rng.randrange(4)}
        for row in sample_rows
    ]


@pytest.fixture(scope="module")
def model(rows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("features")
    return spacy_tmn.train(rows[:300], folder, feature_columns=COLUMNS, **QUICK)


def probabilities(model, rows, **changes):
    return spacy_tmn.load(model).predict([row | changes for row in rows]).probabilities


def with_features(nlp, row):
    doc = nlp.make_doc(row["text"])
    doc._.features = {name: row[name] for name in COLUMNS}
    return doc


def test_a_column_helps_and_noise_or_a_missing_value_changes_nothing(model, rows, tmp_path):
    test = rows[1100:]
    plain = spacy_tmn.train(rows[:300], tmp_path, **QUICK)
    found = spacy_tmn.evaluate(plain, test, against=model)["against"]
    assert found["other_accuracy"] > found["accuracy"] + 0.08

    of_texts = probabilities(plain, test)
    for value in (None, float("nan"), pandas.NA, "", "never seen"):
        assert np.allclose(probabilities(model, test, desk=value, noise=value), of_texts)
    assert np.abs(probabilities(model, test, desk=None) - of_texts).max() < 0.1
    texts = [row["text"] for row in test]
    assert np.allclose(spacy_tmn.load(model).predict(texts).probabilities, of_texts)
    with pytest.warns(TMNWarning, match="no column 'desk'"):
        missing = spacy_tmn.evaluate(model, [(row["text"], row["label"]) for row in test])
    assert missing["accuracy"] == found["accuracy"]


def test_every_route_reads_the_columns(model, rows, tmp_path):
    test, nlp = rows[1100:1200], spacy.load(model)
    expected = probabilities(model, test)
    frame = pandas.DataFrame(test).rename(columns={"desk": "DESK"}).astype({"noise": float})
    frame["DESK"] = frame["DESK"].str.upper()
    assert np.allclose(spacy_tmn.load(model).predict(frame).probabilities, expected)

    docs = list(nlp.pipe(with_features(nlp, row) for row in test))
    assert np.allclose([list(doc.cats.values()) for doc in docs], expected, atol=1e-5)
    (whole,) = nlp.pipeline[0][1].classify_spans([docs[0][:]])
    assert whole.cats == pytest.approx(docs[0].cats, abs=1e-5)

    frame.to_csv(tmp_path / "in.csv", index=False)
    run_command("predict", model, tmp_path / "in.csv", "--output", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        confidence = [float(row["predicted_confidence"]) for row in csv.DictReader(file)]
    assert np.allclose(confidence, expected.max(1), atol=1e-5)

    without = [{"text": row["text"]} for row in test]
    assert spacy_tmn.count(model, test)["labels"] != spacy_tmn.count(model, without)["labels"]
    assert ", desk +" in spacy_tmn.write_report(model, test, tmp_path / "r.html").read_text("utf-8")


def test_the_explanation_stays_exact(model, rows):
    row = rows[1100]
    flags = ["--feature", f"desk={row['desk']}", "--feature", f"noise={row['noise']}"]
    why = json.loads(run_command("explain", model, row["text"], *flags, "--json"))
    parts = [*why["token_shares"], *why["topic_shares"], *why["feature_shares"].values()]
    logits = np.log(probabilities(model, [row])[0])
    assert sum(parts) + why["bias"] == pytest.approx(why["logit"], abs=1e-3)
    assert why["logit"] == pytest.approx(logits.max() - logits.mean(), abs=1e-3)
    assert why["feature_shares"]["desk"] > 1 > abs(why["feature_shares"]["noise"])
    assert "desk +" in run_command("explain", model, row["text"], *flags)
    with pytest.raises(TMNError, match="no feature column 'deks'"):
        spacy_tmn.explain(model, row["text"], features={"deks": "1"})


@pytest.mark.slow
def test_an_exported_wheel_has_the_columns_and_the_targets(model, rows, tmp_path):
    nlp = spacy_tmn.calibrate(model, rows[300:700], recall={"billing": 0.97})
    zipfile.ZipFile(spacy_tmn.export(nlp, tmp_path, name="desks")).extractall(tmp_path)
    code = """
import json, sys, en_desks
rows, nlp = json.load(sys.stdin), en_desks.load()
docs = [nlp.make_doc(row["text"]) for row in rows]
for doc, row in zip(docs, rows):
    doc._.features = row
given = [doc._.predicted_labels for doc in nlp.pipe(docs)]
print(json.dumps([given, en_desks.predictor().predict(rows).predicted_labels]))
"""
    test = rows[1100:]
    run = [sys.executable, "-c", code]
    output = subprocess.check_output(run, input=json.dumps(test), text=True, cwd=tmp_path)
    assert json.loads(output) == [spacy_tmn.load(nlp).predict(test).predicted_labels] * 2


def test_the_estimator_takes_columns_and_targets(rows):
    frame = pandas.DataFrame(rows).rename(columns={"text": "message"})
    X, y = frame[["desk", "message"]], frame["label"]
    options = {"feature_columns": ["desk"], "recall": {"billing": 0.9}, "folds": 2}
    classifier = spacy_tmn.TMNClassifier(**options, **QUICK).fit(X[:300], y[:300])
    X, y = X[1100:], y[1100:]
    assert load_model(classifier.nlp_).text_columns == ["message"]
    assert classifier.score(X, y) > classifier.score(X[["message"]], y) + 0.05
    given = spacy_tmn.load(classifier.nlp_).predict(X).predicted_labels
    assert all(g in ([], [p]) for g, p in zip(given, classifier.predict(X), strict=True))


def test_the_component_learns_from_docs(rows):
    nlp = spacy.blank("en")
    tmn = nlp.add_pipe("textcat_tmn")
    nlp.config["initialize"]["components"]["textcat_tmn"] = PLAIN | {"feature_columns": ["desk"]}
    examples = make_examples(nlp, rows[:400])
    for example, row in zip(examples, rows, strict=False):
        example.reference._.features["desk"] = row["desk"]
    nlp.initialize(lambda: examples[:300])
    tmn.calibrate(examples[300:])
    desks = {row["label"]: row["desk"] for row in rows}
    docs = list(nlp.pipe(with_features(nlp, row) for row in rows[1100:1150]))
    assert all(desks[max(doc.cats, key=doc.cats.get)] == doc._.features["desk"] for doc in docs)


def test_a_converted_folder_and_several_labels_a_text(rows, multi_label_rows, tmp_path):
    table = [new | {"desk": row["desk"]} for new, row in zip(multi_label_rows, rows, strict=True)]
    corpus = tmp_path / "corpus"
    run_command(
        "convert",
        write_jsonl(tmp_path / "in.jsonl", table[:500]),
        corpus,
        "--feature-column",
        "desk",
    )
    model = spacy_tmn.train(corpus, tmp_path / "out", **QUICK)
    without = [{"text": row["text"], "labels": row["labels"]} for row in table[1100:]]
    scores = [spacy_tmn.evaluate(model, test)["micro_f1"] for test in (table[1100:], without)]
    assert scores[0] > scores[1]
    with pytest.warns(TMNWarning) as caught:
        spacy_tmn.evaluate(model, corpus / "test.spacy")
        spacy_tmn.evaluate(model, without)
    assert sum("no column 'desk'" in str(warning.message) for warning in caught) == 1
    with pytest.raises(TMNError, match="already converted"):
        spacy_tmn.train(corpus, tmp_path / "out", feature_columns=["noise"])


def test_init_from_keeps_the_evidence_through_a_rename(model, rows, tmp_path):
    few = [{"text": row["text"], "label": row["label"]} for row in rows[300:340]]
    again = spacy_tmn.train(few, tmp_path, init_from=model, rename={"billing": "money"}, steps=5)
    old, new = load_model(model), load_model(again)
    assert new.feature_columns == ("desk", "noise") and "money" in new.labels
    assert new.features[0].counts == old.features[0].counts


def test_a_value_of_one_text_is_not_saved(rows, tmp_path):
    text = "My name is on the invoice twice and I want that corrected today"
    copies = [text, text, f"Fwd: {text}", f"Please see below.\n> {text}", f"Any news?\n> {text}"]
    table = rows[:200] + [
        {"text": copy, "label": "billing", "desk": "Xq Clinic"} for copy in copies
    ]
    table += [row | {"desk": "4111 1111 1111 1111"} for row in rows[200:210]]
    model = spacy_tmn.train(table, tmp_path, feature_columns=["desk"], embeddings="none", steps=2)
    assert load_model(model).features[0].values == ["desk 0", "desk 1", "desk 2"]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (lambda number, row: f"T-{number}", "an id"),
        (lambda number, row: row["label"][::-1] if number else "other", "after the label is known"),
        (lambda number, row: "", "No labelled row has a value"),
    ],
)
def test_a_column_that_is_no_evidence_gets_a_question(cell, message, rows, tmp_path):
    table = [row | {"extra": cell(number, row)} for number, row in enumerate(rows[:300])]
    with pytest.raises(TMNError, match=message):
        spacy_tmn.train(table, tmp_path, feature_columns=["extra"], **QUICK)
    with pytest.raises(TMNError, match=r"no column 'extr'.*--feature-column"):
        spacy_tmn.train(table, tmp_path, feature_columns=["extr"], **QUICK)
