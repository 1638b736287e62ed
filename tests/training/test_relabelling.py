"""Labels that are renamed, merged, split, added and retired, in training and in the gate."""

import numpy as np
import pytest
from typer.testing import CliRunner

import spacy_tmn
from spacy_tmn import TMNError
from spacy_tmn.cli import app
from spacy_tmn.pipeline.component import load_component
from tests.conftest import write_jsonl
from tests.display.commands import run_command

pytestmark = pytest.mark.filterwarnings("ignore::spacy_tmn.TMNWarning")
MERGED = "A: money & parcels ($)"
RENAME = {"billing": MERGED, "delivery": MERGED}
RENAME_FLAGS = [word for old in RENAME for word in ("--rename", f"{old}={MERGED}")]


def relabel(rows, names):
    return [row | {"label": names.get(row["label"], row["label"])} for row in rows]


@pytest.fixture(scope="module")
def merged_model(model_dir, sample_rows, tmp_path_factory):
    """It has gone on from `model_dir` with rows of which half still have the old names."""
    rows = relabel(sample_rows[:550], RENAME) + sample_rows[550:1100]
    folder = tmp_path_factory.mktemp("merged")
    return spacy_tmn.train(rows, folder, init_from=model_dir, rename=RENAME, steps=30)


def test_labels_are_split_merged_added_and_retired_at_once(
    nlp, sample_rows, held_out_file, tmp_path
):
    labels = set(load_component(nlp).labels) - set(RENAME)
    split, dropped, *kept = sorted(labels)
    targets = {"recall": {"billing": 0.8, dropped: 0.8}, "label_precision": {kept[0]: 0.7}}
    spacy_tmn.calibrate(nlp, held_out_file, tmp_path / "old", **targets)
    rows = [
        row | {"label": ["short", "long"][len(row["text"]) > 60]} if row["label"] == split else row
        for row in relabel(sample_rows[:1100], RENAME)
    ]
    rows += [{"text": f"my lawyer will sue you, case {n}", "label": "legal"} for n in range(12)]
    source = write_jsonl(tmp_path / "rows.jsonl", rows)
    flags = ["--init-from", tmp_path / "old", *RENAME_FLAGS, "--drop-label", dropped.upper()]
    shown = run_command("train", source, tmp_path / "new", *flags, "--steps", 10, "--folds", 2)

    tmn = load_component(tmp_path / "new")
    assert sorted(tmn.labels) == sorted([MERGED, *kept, "short", "long", "legal"])
    assert tmn.calibration.recall == {MERGED: 0.8}
    assert tmn.calibration.label_precision == {kept[0]: 0.7}
    assert f"Labels kept ({len(kept)}): {kept[0]!r}" in shown
    assert f"Labels renamed (2): 'billing' to {MERGED!r}" in shown
    assert "Labels added (3): 'legal', 'long', 'short'." in shown
    assert f"Labels retired (2): {split!r}, {dropped!r}." in shown
    n_dropped = sum(row["label"] == dropped for row in rows)
    assert f"{n_dropped} unlabelled texts" in shown


@pytest.mark.parametrize("names", [RENAME, {"billing": "delivery", "delivery": "billing"}])
def test_a_renamed_label_without_rows_keeps_what_it_knew(names, model_dir, sample_rows, tmp_path):
    rows = [row for row in sample_rows[:200] if row["label"] not in names]
    model = spacy_tmn.train(rows, tmp_path, init_from=model_dir, rename=names, steps=20)
    test = [row for row in sample_rows[1100:] if row["label"] in names]
    before = spacy_tmn.evaluate(model_dir, test)["accuracy"]
    assert spacy_tmn.evaluate(model, relabel(test, names))["accuracy"] > before - 0.15


def test_several_labels_a_text_are_merged(multi_label_model_dir, multi_label_rows, tmp_path):
    rows, test = multi_label_rows[:400], multi_label_rows[1100:]
    old = multi_label_model_dir
    model = spacy_tmn.train(rows, tmp_path, init_from=old, rename=RENAME, steps=20)
    found = spacy_tmn.evaluate(model, test, against=old, rename=RENAME)
    assert found["per_label"][MERGED]["f1"] > 0.7 and "billing" not in found["per_label"]
    assert found["against"]["other_labels"] == [] and found["against"]["n_texts"] == len(test)


@pytest.mark.slow
def test_spacys_loop_renames_too(model_dir, sample_rows, tmp_path):
    names, overrides = {"billing": "A: b", "delivery": "A: b"}, {"training.patience": 100}
    model = spacy_tmn.train(
        sample_rows[1100:],
        tmp_path,
        init_from=model_dir,
        rename=names,
        steps=5,
        overrides=overrides,
    )
    labels = load_component(model).labels
    assert "A: b" in labels and not set(names) & set(labels)


def test_old_names_are_no_errors_of_the_older_model(merged_model, model_dir, sample_rows, tmp_path):
    test = relabel(sample_rows[1100:], RENAME)
    old = spacy_tmn.load(model_dir).predict(test)
    best = [RENAME.get(old.labels[n], old.labels[n]) for n in old.probabilities.argmax(1)]
    expected = np.mean([label == row["label"] for label, row in zip(best, test, strict=True)])
    for rows in (test, sample_rows[1100:]):
        found = spacy_tmn.evaluate(merged_model, rows, against=model_dir, rename=RENAME)["against"]
        assert (found["n_texts"], found["other_accuracy"]) == (len(test), expected)

    found = spacy_tmn.evaluate(merged_model, test, against=model_dir)["against"]
    assert found["n_left_out"] == sum(row["label"] == MERGED for row in test)
    assert abs(found["difference"]) < 0.05
    file = write_jsonl(tmp_path / "test.jsonl", test)
    command = ["evaluate", merged_model, file, "--against", model_dir]
    assert "the labels that both have" in run_command(*command)
    assert "the labels that both have" not in run_command(*command, *RENAME_FLAGS)


def test_the_gate_stops_only_a_worse_model(model_dir, held_out_file, sample_rows, tmp_path):
    weak = spacy_tmn.train(sample_rows[:60], tmp_path, embeddings="none", steps=5)
    for new, old, status in [(weak, model_dir, 3), (model_dir, weak, 0), (weak, weak, 0)]:
        words = ["evaluate", new, held_out_file, "--against", old, "--fail-if-worse"]
        result = CliRunner().invoke(app, list(map(str, [*words, "-o", tmp_path / "scores.json"])))
        assert result.exit_code == status and "Wrote" in result.output


def test_coherence_is_shown_on_request_or_for_topics_alone(
    model_dir, topic_model_dir, held_out_file
):
    command = ["evaluate", model_dir, held_out_file]
    assert "NPMI" not in run_command(*command)
    assert "NPMI" in run_command(*command, "--reference", held_out_file)
    assert "NPMI" in run_command("evaluate", topic_model_dir, held_out_file)
    assert "npmi" in spacy_tmn.evaluate(model_dir, held_out_file)["topics"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--rename", "biling=money"], "'biling', which is not a label"),
        (["--drop-label", "biling"], "'biling', which is not a label"),
        (["--rename", "billing"], "such as refunds=billing"),
        (["--rename", "billing=money", "--drop-label", "billing"], "Either give 'billing'"),
    ],
)
def test_a_wrong_change_is_refused(flags, message, model_dir, held_out_file, tmp_path):
    with pytest.raises(TMNError, match=message):
        run_command("train", held_out_file, tmp_path, "--init-from", model_dir, *flags)
    with pytest.raises(TMNError, match=message):
        run_command("evaluate", model_dir, held_out_file, "--against", model_dir, *flags)


def test_a_change_needs_an_older_model(model_dir, held_out_file, tmp_path):
    with pytest.raises(TMNError, match="--init-from"):
        run_command("train", held_out_file, tmp_path, *RENAME_FLAGS)
    for flags in (RENAME_FLAGS, ["--fail-if-worse"]):
        with pytest.raises(TMNError, match="--against"):
            run_command("evaluate", model_dir, held_out_file, *flags)
