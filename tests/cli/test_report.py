import pytest

import spacy_tmn
from spacy_tmn import TMNError
from spacy_tmn.pipeline.component import load_component
from spacy_tmn.runtime.decisions import Calibration
from tests.conftest import write_jsonl
from tests.display.commands import run_command


def test_the_command_writes_one_file(model_dir, held_out_file, tmp_path):
    output = tmp_path / "report.html"
    flags = ("--output", output, "--title", "May tickets", "--explain", "a parcel of mine")
    run_command("report", model_dir, held_out_file, *flags)
    page = output.read_text(encoding="utf-8")
    assert list(tmp_path.iterdir()) == [output]
    assert "<h1>May tickets</h1>" in page
    assert "a parcel of mine" in page
    assert str(held_out_file.parent) not in page


def test_a_model_that_gives_no_label_still_gets_a_report(multi_label_nlp, tmp_path):
    load_component(multi_label_nlp).calibration = Calibration(thresholds=(1.0,) * 8)
    file = write_jsonl(tmp_path / "one.jsonl", [{"text": "zzxq", "label": "billing"}])
    page = spacy_tmn.write_report(multi_label_nlp, file, tmp_path / "report.html").read_text(
        "utf-8"
    )
    assert "chose no label" in page


def test_a_failure_keeps_the_old_report(nlp, tmp_path):
    file, output = write_jsonl(tmp_path / "bare.jsonl", [{"text": ""}]), tmp_path / "report.html"
    output.write_text("old")
    with pytest.raises(TMNError, match="no row with text"):
        spacy_tmn.write_report(nlp, file, output)
    assert output.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == [file, output]
