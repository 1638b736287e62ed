import json
import sys

import pytest
from typer.testing import CliRunner

from spacy_tmn import TMNError, measure_speed
from spacy_tmn.cli import app


@pytest.mark.slow
def test_the_command_times_each_system(model_dir, corpus, tmp_path):
    names = ["tokenizer", "spacy-bow", "svm-tfidf", "fasttext", "tmn"]
    args = ["speed", model_dir, corpus.folder, "--systems", ",".join(names), "--repeats=1"]
    args += ["--n-texts=30", "--batch-size=8", "--output", tmp_path / "speed.json"]
    result = CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)
    rows = json.loads((tmp_path / "speed.json").read_text())["systems"]
    assert list(rows) == names
    assert set(names) <= set(result.stdout.split())
    for row in rows.values():
        assert row["n_texts"] == 30
        assert {"call_ms", "load_seconds", "repeated_vs_tmn"} <= set(row)
        ratio = row["new_texts_per_second"] / rows["tmn"]["new_texts_per_second"]
        assert row["new_vs_tmn"] == pytest.approx(ratio)
    size = sum(path.stat().st_size for path in model_dir.rglob("*") if path.is_file())
    assert rows["tmn"]["disk_mb"] == size / 1e6


@pytest.mark.slow
def test_an_uninstalled_peer_is_reported(model_dir, corpus, monkeypatch):
    monkeypatch.setitem(sys.modules, "fasttext", None)
    report = measure_speed(model_dir, corpus.folder, systems="fasttext,svm-tfidf", repeats=1)
    assert list(report["systems"]) == ["svm-tfidf"]
    assert "[compare]" in report["failures"]["fasttext"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"systems": "cnn"}, "no system 'cnn'"),
        ({"repeats": 0}, "1 or more"),
        ({"output": "rows.json"}, "would replace"),
        ({}, "Cannot load the pipeline"),
    ],
)
def test_mistakes_are_named(tmp_path, settings, message):
    with pytest.raises(TMNError, match=message):
        measure_speed(tmp_path / "missing", "rows.json", **settings)
