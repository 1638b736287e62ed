import json

import pytest
from spacy.language import Language
from spacy.training import Example

import spacy_tmn
from spacy_tmn import TMNError, TMNWarning
from spacy_tmn.data.rows import read_rows
from tests.conftest import SAMPLE, write_jsonl
from tests.display.commands import run_command


def test_the_scores_are_shown_and_written(model_dir, held_out_file, tmp_path):
    output = tmp_path / "metrics.json"
    shown = run_command("evaluate", model_dir, held_out_file, "-o", output, "--reference", SAMPLE)
    metrics = json.loads(output.read_text())
    assert f"{metrics['accuracy']:.1%}" in shown
    assert f"{metrics['topics']['npmi']:.3f}" in shown
    assert metrics["topics"]["n_reference_texts"] > metrics["n_texts"] == 220
    assert metrics["topics"]["n_missing_words"] == 0
    n_confused = sum(cell["count"] for cell in metrics["confusions"])
    assert n_confused == round(220 * (1 - metrics["accuracy"]))


@pytest.mark.parametrize(
    ("pipeline", "rows"), [("nlp", "sample_rows"), ("multi_label_nlp", "multi_label_rows")]
)
def test_the_scores_agree_with_spacys(request, tmp_path, pipeline, rows):
    nlp = request.getfixturevalue(pipeline)
    file = write_jsonl(tmp_path / "test.jsonl", request.getfixturevalue(rows)[1100:])
    examples = [
        Example.from_dict(nlp.make_doc(row.text), {"cats": row.cats})
        for row in read_rows(file).rows
    ]
    ours, spacys = spacy_tmn.evaluate(nlp, file), nlp.evaluate(examples)
    assert ours["accuracy"] == pytest.approx(spacys["cats_accuracy"])
    assert ours["micro_f1"] == pytest.approx(spacys["cats_micro_f"])
    assert ours["macro_f1"] == pytest.approx(spacys["cats_macro_f"])


def test_new_labels_are_missed_and_unlabelled_rows_left_out(nlp, tmp_path):
    file = tmp_path / "tickets.csv"
    file.write_text("text,label\nI was charged twice,Billing\nmy card,legal\nmy parcel,\n")
    with pytest.warns(TMNWarning, match="count as missed: legal"):
        metrics = spacy_tmn.evaluate(nlp, file)
    assert (metrics["n_texts"], metrics["accuracy"]) == (2, 0.5)
    assert metrics["per_label"]["legal"]["recall"] == 0


def test_components_before_ours_are_run(nlp, held_out_file):
    seen = []
    Language.component("note_docs", func=lambda doc: seen.append(doc.text) or doc)
    nlp.add_pipe("note_docs", first=True)
    assert spacy_tmn.evaluate(nlp, held_out_file)["n_texts"] == len(seen)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"text": "my card"}, "no row has a label"),
        ({"text": "my card", "label": "sport"}, "are not the model's"),
        ({"text": "my card", "labels": ["billing", "account"]}, "--multi-label"),
    ],
)
def test_a_file_that_does_not_fit_leaves_no_output(nlp, tmp_path, row, message):
    file = write_jsonl(tmp_path / "test.jsonl", [row])
    with pytest.raises(TMNError, match=message):
        spacy_tmn.evaluate(nlp, file, output=tmp_path / "metrics.json")
    assert list(tmp_path.iterdir()) == [file]


def test_the_input_is_not_overwritten(model_dir, held_out_file):
    with pytest.raises(TMNError, match="would replace the input"):
        spacy_tmn.evaluate(model_dir, held_out_file, output=held_out_file)


def test_hashtags_are_the_models_and_every_row_is_accounted_for(nlp, tmp_path):
    texts = ["charged twice #billing #fun", "late #fun", "late parcel #delivery #billing"]
    file = write_jsonl(tmp_path / "tweets.jsonl", [{"text": text} for text in texts])
    options = spacy_tmn.ReadOptions(hashtags=spacy_tmn.HashtagRecipe(top=1))
    with pytest.warns(spacy_tmn.TMNWarning, match="1 labelled, 1 unlabelled and 1 skipped"):
        assert spacy_tmn.evaluate(nlp, file, options=options)["n_texts"] == 1
