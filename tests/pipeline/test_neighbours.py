"""The component beside others, and under spaCy's other tools."""

import pytest
import spacy
from spacy.cli.find_threshold import find_threshold
from spacy.tokens import DocBin

import spacy_tmn
from spacy_tmn import TMNError, TMNWarning
from spacy_tmn.pipeline.component import load_component
from spacy_tmn.runtime.decisions import Calibration
from tests.display.commands import run_command
from tests.helpers import accuracy, assert_same, make_examples

TEXT = "I was charged twice, please refund my card"
MULTI = "textcat_tmn_multilabel"


def with_both_labels(rows):
    kinds = ("question" if "?" in row["text"] else "statement" for row in rows)
    pairs = zip(rows, kinds, strict=True)
    return [{"text": row["text"], "cats": {row["label"]: 1.0, kind: 1.0}} for row, kind in pairs]


def test_a_second_component_gets_its_name_as_a_prefix(pair_dir, nlp):
    pair = spacy.load(pair_dir)
    doc = pair(TEXT)
    assert doc._.topics == pytest.approx(nlp(TEXT)._.topics)
    assert doc._.predicted_labels == ["billing"]
    assert doc._.kind_predicted_labels == ["statement"]
    assert doc._.kind_topics != doc._.topics
    summary = pair.analyze_pipes()["summary"]
    assert "doc._.topics" in summary["textcat_tmn"]["assigns"]
    assert "doc._.kind_topics" in summary["kind"]["assigns"]
    assert "doc._.topics" not in summary["kind"]["assigns"]


def test_a_command_is_told_which_component_by_its_folder(pair_dir, held_out_file, model_dir):
    with pytest.raises(TMNError, match="MODEL/textcat_tmn"):
        spacy_tmn.evaluate(pair_dir, held_out_file)
    first = spacy_tmn.evaluate(pair_dir / "textcat_tmn", held_out_file)
    assert first["accuracy"] == spacy_tmn.evaluate(model_dir, held_out_file)["accuracy"]
    assert run_command("explain", pair_dir / "kind", TEXT).startswith("statement")


@pytest.mark.parametrize("other", ["kind", "textcat"])
def test_each_component_is_scored_on_its_own_labels(other, pair_dir, nlp, sample_rows):
    rows, pair = sample_rows[1100:], spacy.load(pair_dir)
    if other == "textcat":
        pair.remove_pipe("kind")
        textcat = pair.add_pipe("textcat", first=True)
        kinds = [{"text": TEXT, "cats": {"question": 0.0, "statement": 1.0}}]
        textcat.initialize(lambda: make_examples(pair, kinds))
    examples = make_examples(pair, with_both_labels(rows))
    for example in examples:
        example.predicted = pair(example.predicted)
    scores = pair.get_pipe("textcat_tmn").score(examples)
    assert scores["cats_accuracy"] == pytest.approx(accuracy(nlp, rows), abs=0.01)
    assert set(scores["cats_f_per_type"]) == set(load_component(nlp).labels)
    if other == "kind":
        scores = pair.evaluate(examples)
        assert set(scores["cats_f_per_type"]) == {"question", "statement"}
        assert scores["cats_accuracy"] > 0.7


def test_a_component_without_gold_labels_leaves_the_others_score(pair_dir, nlp, sample_rows):
    pair, rows = spacy.load(pair_dir), sample_rows[1100:]
    scores = pair.evaluate(make_examples(pair, rows))
    assert scores["cats_accuracy"] == pytest.approx(accuracy(nlp, rows), abs=0.01)


def test_rehearsal_is_not_offered(nlp, sample_rows):
    before = nlp(TEXT)
    with pytest.warns(TMNWarning, match="does not offer rehearsal"):
        nlp.rehearse(make_examples(nlp, sample_rows[:8]), sgd=nlp.resume_training())
    assert_same([nlp(TEXT)], [before])


def test_find_threshold(model_dir, multi_label_nlp, multi_label_rows, tmp_path):
    tmn, data = load_component(multi_label_nlp), tmp_path / "dev.spacy"
    rows = [
        {"text": row["text"], "cats": {label: label in row["labels"] for label in tmn.labels}}
        for row in multi_label_rows[1100:]
    ]
    DocBin(docs=[example.reference for example in make_examples(tmn.nlp, rows)]).to_disk(data)
    tmn.calibration = Calibration()
    tmn.nlp.to_disk(tmp_path / "model")
    best, score, scores = find_threshold(
        tmp_path / "model", data, MULTI, "threshold", "cats_micro_f", n_trials=5
    )
    assert 0 < best < 1
    assert score > 0.6 > max(scores[0], scores[1])
    with pytest.raises(TMNError, match="calibrate --precision"):
        find_threshold(model_dir, data, "textcat_tmn", "threshold", "cats_micro_f", n_trials=2)


def test_spans_get_the_extensions(nlp):
    doc = nlp("I was charged twice on my invoice. The courier lost my parcel.")
    spans, own = [doc[:8], doc[8:]], doc._.topics
    assert spans[0]._.topics is None
    load_component(nlp).classify_spans(spans)
    assert [span._.predicted_labels for span in spans] == [["billing"], ["delivery"]]
    assert doc[8:]._.topics == pytest.approx(nlp(spans[1].text)._.topics, abs=1e-5)
    assert doc._.topics == own


def test_the_components_calibrate_is_the_commands(nlp, model_dir, sample_rows):
    tmn, rows = load_component(nlp), sample_rows[1100:]
    tmn.calibrate(make_examples(nlp, with_both_labels(rows)), precision=0.9)
    by_command = spacy_tmn.calibrate(model_dir, rows, precision=0.9)
    assert tmn.calibration == load_component(by_command).calibration
    assert tmn.calibration.min_confidence > 0
