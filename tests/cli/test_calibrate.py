import shutil

import pytest
import spacy

import spacy_tmn
from spacy_tmn import TMNError, TMNWarning
from spacy_tmn.pipeline.component import load_component
from spacy_tmn.runtime.decisions import Calibration
from tests.conftest import write_jsonl
from tests.display.commands import run_command


def test_a_saved_pipeline_abstains_to_reach_the_precision(
    model_dir, held_out_file, sample_rows, tmp_path
):
    model = shutil.copytree(model_dir, tmp_path / "model")
    (model / "README.md").write_text("mine")
    shown = run_command("calibrate", model, held_out_file, "--output", model, "--precision", 0.93)
    assert "Abstaining below" in shown
    assert (model / "README.md").read_text() == "mine"
    assert [path.name for path in tmp_path.iterdir()] == ["model"]

    nlp, rows = spacy.load(model), sample_rows[1100:]
    decisions = [doc._.predicted_labels for doc in nlp.pipe(row["text"] for row in rows)]
    right = [given == [row["label"]] for given, row in zip(decisions, rows, strict=True) if given]
    metrics = spacy_tmn.evaluate(nlp, held_out_file)
    assert metrics["coverage"] == len(right) / len(rows) < 1
    assert metrics["precision"] == sum(right) / len(right) >= metrics["target_precision"] == 0.93


def test_calibrating_again_changes_nothing_but_the_target(nlp, held_out_file):
    tmn = load_component(nlp)
    spacy_tmn.calibrate(nlp, held_out_file, precision=0.9)
    first = tmn.calibration
    spacy_tmn.calibrate(nlp, held_out_file)
    assert tmn.calibration == first and first.temperature != 1 and first.blend != (1, 1)
    spacy_tmn.calibrate(nlp, held_out_file, precision=0)
    assert tmn.calibration.min_confidence == 0 < first.min_confidence


@pytest.mark.slow
def test_multi_label_f1_holds(multi_label_nlp, multi_label_rows, tmp_path):
    dev = write_jsonl(tmp_path / "dev.jsonl", multi_label_rows[1100:])
    load_component(multi_label_nlp).calibration = Calibration()
    before = spacy_tmn.evaluate(multi_label_nlp, dev)["micro_f1"]
    spacy_tmn.calibrate(multi_label_nlp, dev, tmp_path / "out")
    assert spacy_tmn.evaluate(tmp_path / "out", dev)["micro_f1"] >= before - 0.01 > 0.3


def test_a_tiny_dev_warns_and_stays_near_the_defaults(nlp, sample_rows, tmp_path):
    dev = write_jsonl(tmp_path / "dev.jsonl", sample_rows[-4:])
    with pytest.warns(TMNWarning, match="Dev is small"), pytest.warns(match="cannot be shown"):
        spacy_tmn.calibrate(nlp, dev, precision=0.95)
    calibration = load_component(nlp).calibration
    assert 0.7 < calibration.temperature < 1.2
    assert 0.2 < calibration.min_confidence < 1


def test_a_dev_without_known_words_warns(nlp, tmp_path):
    dev = write_jsonl(tmp_path / "dev.jsonl", [{"text": "zzxq", "label": "billing"}])
    before = load_component(nlp).calibration
    with pytest.warns(TMNWarning, match="not calibrated"):
        spacy_tmn.calibrate(nlp, dev)
    assert load_component(nlp).calibration == before


@pytest.mark.parametrize("precision", [-0.5, 1, 95, float("nan")])
def test_a_precision_is_a_share(precision):
    with pytest.raises(TMNError, match=r"such as 0\.95"):
        spacy_tmn.calibrate("model", "dev.csv", precision=precision)


def test_a_folder_of_other_files_is_not_replaced(nlp, held_out_file, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(TMNError, match="no pipeline"):
        spacy_tmn.calibrate(nlp, held_out_file, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
