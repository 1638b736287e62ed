import json
import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import spacy_tmn
from spacy_tmn import TMNError
from spacy_tmn.data.rows import read_rows
from spacy_tmn.evaluation.intervals import share_interval
from spacy_tmn.evaluation.shares import adjust, combine, fit_biases
from spacy_tmn.pipeline.component import load_component
from spacy_tmn.runtime.decisions import probabilities
from tests.conftest import write_jsonl
from tests.display.commands import run_command


def simulate(shares, n, rng):
    """True classes, and the logits of a weak classifier that expects equal shares."""
    true = rng.choice(len(shares), n, p=shares)
    return true, 1.5 * (1.5 * np.eye(len(shares))[true] + rng.normal(size=(n, len(shares))))


def test_the_correction_finds_shares_that_counting_misses():
    rng, even, shares = np.random.default_rng(0), np.full(4, 0.25), [0.75, 0.2, 0.04, 0.01]
    true, logits = simulate(even, 2000, rng)
    flaw = np.array([0, 0, 0, 1.0])
    biases, source = fit_biases(logits + flaw, np.eye(4)[true], multi_label=False)
    true, logits = simulate(shares, 5000, rng)
    probs = probabilities(logits + flaw + biases, multi_label=False)
    found = adjust(probs, np.ones(5000), source, 5 * source).mean(0)
    assert found == pytest.approx(shares, abs=0.025)
    assert np.mean((logits + flaw).argmax(1) == 3) > 0.15


def test_intervals_hold_for_a_rare_class_that_the_model_misjudges():
    rng, held, even = np.random.default_rng(0), [], np.full(4, 0.25)
    for _ in range(100):
        true, logits = simulate([0.6, 0.3, 0.09, 0.01], 1000, rng)
        strata, checked = logits.argmax(1), np.zeros((4, 4))
        np.add.at(checked, (strata[:100], true[:100]), 1)
        probs = probabilities(2 * logits, multi_label=False)  # Too sure of itself.
        expected = np.eye(4)[strata].T @ adjust(probs, np.ones(1000), even, even)
        low, high = np.quantile(combine(expected, checked, rng)[1], [0.025, 0.975], 0)
        counts = np.bincount(true, minlength=4)
        held.append((low <= counts) & (counts <= high))
    assert np.mean(held) >= 0.85


@pytest.fixture(scope="module")
def rows(sample_rows):
    """Texts that the model has not seen, of which billing is far commoner than it was."""
    rows = sample_rows[1100:] + [r for r in sample_rows[1100:] if r["label"] == "billing"] * 6
    rows = random.Random(0).sample(rows, len(rows))
    return [r | {"shop": "=ab"[n % 3], "day": f"2026-0{1 + n % 2}-15"} for n, r in enumerate(rows)]


def estimates(part):
    return {label: row["estimate"] for label, row in part["labels"].items()}


def test_the_parts_add_up_to_the_whole(nlp, rows):
    found = spacy_tmn.count(nlp, rows, by="shop", date_column="day", period="month")
    given = Counter(
        x for labels in spacy_tmn.load(nlp).predict(rows).predicted_labels for x in labels
    )
    assert {label: row["predicted"] for label, row in found["labels"].items()} == given
    assert sum(estimates(found).values()) == pytest.approx(len(rows), abs=0.5)
    assert (set(found["groups"]), list(found["periods"])) == (set("=ab"), ["2026-01", "2026-02"])
    for parts in (found["groups"].values(), found["periods"].values()):
        assert sum(part["n_texts"] for part in parts) == found["n_texts"] == len(rows)
        for label, total in estimates(found).items():
            assert sum(estimates(part)[label] for part in parts) == pytest.approx(total, abs=0.3)
    true = sum(row["label"] == "billing" for row in rows)
    assert abs(estimates(found)["billing"] - true) < max(abs(given["billing"] - true), 5)


def test_spellings_of_one_value_are_one_group(nlp, rows):
    values = ["uk", "UK", " UK", "1", "1.0", 1, "1.5"]
    rows = [row | {"place": value} for row, value in zip(rows, values * 2, strict=False)]
    counted = spacy_tmn.count(nlp, rows + rows[1:2], by="place")["groups"]
    scored = spacy_tmn.evaluate(nlp, rows + rows[1:2], by="place")["by"]
    for groups in (counted, scored):
        sizes = {value: group["n_texts"] for value, group in groups.items()}
        assert sizes == {"UK": 7, "1": 6, "1.5": 2}


def test_rows_without_text_are_counted_apart(nlp, rows):
    empty = [rows[0] | {"text": text} for text in ("", "  ", None)]
    found = spacy_tmn.count(nlp, rows + empty, by="shop")
    assert (found["n_texts"], found["n_without_text"]) == (len(rows), 3)
    assert "3 more row(s) have no text" in " ".join(found["notes"])


def test_checked_rows_give_intervals_that_close_in_on_the_truth(nlp, rows):
    true = Counter(row["label"] for row in rows)
    some = spacy_tmn.count(nlp, rows, checked=rows[:100], by="shop")
    assert (
        sum(r["interval"][0] <= true[k] <= r["interval"][1] for k, r in some["labels"].items()) >= 7
    )
    more = spacy_tmn.count(nlp, rows, checked=rows[: 100 + some["rows_to_halve"]])
    wide, narrow = (sum(np.ptp(r["interval"]) for r in x["labels"].values()) for x in (some, more))
    assert narrow / wide == pytest.approx(0.5, abs=0.15)
    assert estimates(spacy_tmn.count(nlp, rows, checked=rows)) == true
    assert some["groups"]["a"]["labels"]["billing"]["interval"]


def test_of_a_sheet_only_the_random_rows_count(nlp, rows):
    wrong = [row | {"label": "billing", "picked": "suggested"} for row in rows[80:200]]
    sheet = [row | {"picked": "random"} for row in rows[:80]] + wrong
    assert spacy_tmn.count(nlp, rows, checked=sheet) == spacy_tmn.count(
        nlp, rows, checked=rows[:80]
    )


def is_plain(found, reason):
    rows = found["labels"].values()
    return reason in " ".join(found["notes"]) and all(
        row["estimate"] == row["predicted"] and row["interval"] is None for row in rows
    )


def test_a_sample_that_is_plainly_not_random_gets_plain_counts(nlp, rows, sample_rows):
    unsure = np.argsort(spacy_tmn.load(nlp).predict(rows).probabilities.max(1))[:60]
    for checked, reason in [
        ([row for row in rows if row["label"] != "billing"][:80], "other labels"),
        ([rows[n] for n in unsure], "random sample would"),
        (sample_rows[:100], "are in the file"),
        ([row | {"picked": "searched"} for row in rows], "picked at random"),
    ]:
        assert is_plain(spacy_tmn.count(nlp, rows, checked=checked), reason)


@pytest.mark.parametrize(("n_held_out", "reason"), [(0, "older release"), (30, "only 30")])
def test_a_model_with_little_evidence_gets_plain_counts(nlp, rows, n_held_out, reason):
    tmn = load_component(nlp)
    tmn.calibration = replace(tmn.calibration, n_held_out=n_held_out)
    assert is_plain(spacy_tmn.count(nlp, rows), reason)


def test_rows_that_were_trained_on_do_not_narrow_the_intervals(nlp, sample_rows):
    found = spacy_tmn.count(nlp, sample_rows, checked=sample_rows[:100])
    assert "trained on them" in found["notes"][-1]
    alone = share_interval(sum(row["label"] == "billing" for row in sample_rows[:100]), 100)
    assert np.ptp(found["labels"]["billing"]["interval"]) > 0.8 * len(sample_rows) * np.ptp(alone)


def test_texts_that_fit_no_label_are_counted_apart(nlp, rows):
    found = spacy_tmn.count(
        nlp,
        [row["text"] for row in rows]
        + ["lentil soup needs garlic, cumin, thyme"] * 150
        + ["zzxqv"] * 10,
    )
    assert found["no_label"]["estimate"] == pytest.approx(160, abs=30)


def test_a_sample_stands_for_a_large_file(nlp, rows, monkeypatch):
    whole = spacy_tmn.count(nlp, rows * 5, by="shop")
    monkeypatch.setattr("spacy_tmn.tasks.count.run._SAMPLE_SIZE", 300)
    sampled = spacy_tmn.count(nlp, rows * 5, by="shop")
    assert estimates(sampled) == pytest.approx(estimates(whole), abs=0.02 * 5 * len(rows))


def test_several_labels_a_text(multi_label_nlp, multi_label_rows):
    rows = multi_label_rows[1100:]
    true = Counter(label for row in rows for label in row["labels"])
    found = spacy_tmn.count(multi_label_nlp, rows)["labels"]
    corrected, plain = (
        sum(abs(found[k][key] - true[k]) for k in true) for key in ("estimate", "predicted")
    )
    assert corrected < max(plain, 0.15 * true.total())
    assert estimates(spacy_tmn.count(multi_label_nlp, rows, checked=rows, by="labels")) == true


def test_parents_are_the_sums_of_their_labels(nlp, rows):
    state = load_component(nlp).classifier
    state.parents = {label: "AB"[n % 2] for n, label in enumerate(state.labels)}
    found = spacy_tmn.count(nlp, rows, checked=rows[:100])
    of_a, parent = [found["labels"][label] for label in state.labels[::2]], found["parents"]["A"]
    assert parent["predicted"] == sum(row["predicted"] for row in of_a)
    assert parent["estimate"] == pytest.approx(sum(row["estimate"] for row in of_a), abs=0.3)


def test_every_output_and_the_mistakes(model_dir, nlp, rows, tmp_path):
    file = write_jsonl(tmp_path / "in.jsonl", rows)
    printed = run_command("count", model_dir, file, "--by", "shop", "-o", tmp_path / "c.json")
    found = json.loads((tmp_path / "c.json").read_text())
    assert f"{found['labels']['billing']['estimate']:.0f}" in printed and "assumes" in printed
    for _ in range(2):
        spacy_tmn.count(nlp, file, tmp_path / "c.xlsx", by="shop")
    table = read_rows(
        tmp_path / "c.xlsx", spacy_tmn.ReadOptions(text_columns=("name",)), require_labels=False
    )
    assert {record.fields["value"] for record in table.records} == {"All texts", *"=ab"}
    with pytest.raises(TMNError, match="no column 'city'"):
        spacy_tmn.count(nlp, file, by="city")
    with pytest.raises(TMNError, match="over 1,000 values"):
        spacy_tmn.count(nlp, [{"text": "late", "id": n} for n in range(1001)], by="id")
