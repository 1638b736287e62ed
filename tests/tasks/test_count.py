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
from spacy_tmn.evaluation.shares import Tally, combine, compare_parts, correct, fit_biases, margins
from spacy_tmn.pipeline.component import load_component
from spacy_tmn.runtime.decisions import Calibration, probabilities
from tests.conftest import write_jsonl
from tests.display.commands import run_command


def simulate(shares, n, rng):
    """True classes, and the logits of a weak classifier that expects equal shares."""
    true = rng.choice(len(shares), n, p=shares)
    return true, 1.5 * (1.5 * np.eye(len(shares))[true] + rng.normal(size=(n, len(shares))))


def tally_of(probs, top=None):
    """One row for each text."""
    top = np.eye(probs.shape[1])[probs.argmax(1)] if top is None else top
    one, none = np.ones((len(probs), 1)), np.zeros((len(probs), 1))
    return Tally(one, *[none] * 4, top, top, probs, probs * (1 - probs), probs * top, none)


def errors(shares, bias, rng):
    """The plain count's and the estimate's errors, if the logits are off by `bias`."""
    true, logits = simulate(shares, 2000, rng)
    tally = tally_of(probabilities(logits + bias, multi_label=False)).total()
    estimate = correct(tally, np.full(4, 0.25), 400, multi_label=False)
    counts = np.bincount(true, minlength=4)
    return [np.abs(found - counts).sum() / 2 / len(true) for found in (tally.top, estimate)]


def test_biases_undo_a_flaw_that_held_out_texts_show():
    true, logits = simulate(np.full(4, 0.25), 2000, np.random.default_rng(0))
    biases, source = fit_biases(logits + np.eye(4)[3], np.eye(4)[true], multi_label=False)
    assert biases[3] - biases[:3].mean() == pytest.approx(-1, abs=0.2)
    assert source == pytest.approx(0.25, abs=0.03)


def test_a_strong_shift_is_partly_corrected():
    plain, estimate = errors([0.75, 0.2, 0.04, 0.01], 0, np.random.default_rng(0))
    assert estimate < 0.85 * plain


def test_a_bias_is_not_taken_for_a_shift_and_multiplied():
    rng = np.random.default_rng(0)
    found = np.array([errors(np.full(4, 0.25), rng.normal(0, 0.3, 4), rng) for _ in range(30)])
    assert found[:, 1].mean() < found[:, 0].mean() + 0.01


def test_ranges_hold_under_shifts_and_biases():
    rng, held, even = np.random.default_rng(0), [], np.full(4, 0.25)
    for _ in range(50):
        true, logits = simulate(rng.dirichlet([8] * 4), 500, rng)
        probs = probabilities(logits + rng.normal(0, 0.3, 4), multi_label=False)
        tally = tally_of(probs).total()
        error = correct(tally, even, 400, multi_label=False) - np.bincount(true, minlength=4)
        held.append(np.abs(error) <= margins(tally, even, 400))
        assert margins(tally, even, 400).mean() < 0.12 * 500
    assert np.mean(held) >= 0.85


def test_intervals_hold_for_a_rare_class_that_the_model_misjudges():
    rng, held = np.random.default_rng(0), []
    for _ in range(100):
        true, logits = simulate([0.6, 0.3, 0.09, 0.01], 1000, rng)
        each = tally_of(probabilities(2 * logits, multi_label=False))  # Too sure of itself.
        checked = tally_of(np.eye(4)[true], each.top)[:100].total()
        estimate = correct(each.total(), np.full(4, 0.25), 400, multi_label=False)
        low, high = combine(estimate, each.total(), checked, 4)[1]
        counts = np.bincount(true, minlength=4)
        held.append((low <= counts) & (counts <= high))
    assert np.mean(held) >= 0.9


def test_groups_differ_only_by_more_than_chance_and_bias():
    rng = np.random.default_rng(0)

    def verdicts(*groups):
        tallies = []
        for shares in groups:
            logits = simulate(shares, 2000, rng)[1] + rng.normal(0, 0.25, 4)
            tallies.append(tally_of(probabilities(logits, multi_label=False)).total())
        tally = Tally.join(tallies)
        counts = correct(tally, np.full(4, 0.25), 400, multi_label=False)
        return compare_parts(counts, counts, counts, tally)

    even = [0.25] * 4
    assert np.mean([verdicts(even, even, even).any(0) for _ in range(30)]) <= 0.05
    assert verdicts(even, even, [0.7, 0.1, 0.1, 0.1])[2, 0] == 1
    assert not verdicts(even).any()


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
    n_labelled = len(rows) - found["no_label"]["estimate"]
    assert sum(estimates(found).values()) == pytest.approx(n_labelled, abs=0.5)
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


def test_a_sample_that_is_plainly_not_random_is_not_used(nlp, rows, sample_rows):
    unsure = np.argsort(spacy_tmn.load(nlp).predict(rows).probabilities.max(1))[:60]
    unchecked = spacy_tmn.count(nlp, rows)
    for checked, reason in [
        ([row for row in rows if row["label"] != "billing"][:80], "other labels"),
        ([rows[n] for n in unsure], "random sample would"),
        (sample_rows[:100], "are in the file"),
        ([row | {"picked": "searched"} for row in rows], "picked at random"),
    ]:
        found = spacy_tmn.count(nlp, rows, checked=checked)
        assert reason in found["notes"][0] and found["labels"] == unchecked["labels"]


def test_every_figure_has_a_range_without_checked_rows(nlp, rows):
    found = spacy_tmn.count(nlp, rows, by="shop", date_column="day", period="month")
    for part in (found, *found["groups"].values(), *found["periods"].values()):
        for figure in (*part["labels"].values(), part["no_label"]):
            low, high = figure["interval"]
            assert 0 <= low <= figure["estimate"] <= high <= part["n_texts"]
    true = Counter(row["label"] for row in rows)
    held = [r["interval"][0] <= true[k] <= r["interval"][1] for k, r in found["labels"].items()]
    assert sum(held) >= 6 and found["unfamiliar"] is None


def test_a_model_that_knows_nothing_of_its_errors_gets_plain_counts(nlp, rows):
    load_component(nlp).calibration = Calibration()
    found = spacy_tmn.count(nlp, rows, by="shop")
    assert "older release" in found["notes"][0]
    for part in (found, *found["groups"].values()):
        assert all(row["estimate"] == row["predicted"] for row in part["labels"].values())
    assert np.ptp(found["labels"]["billing"]["interval"]) > 0


def test_a_model_that_abstains_still_counts_every_text(nlp, rows):
    before = spacy_tmn.count(nlp, rows)
    tmn = load_component(nlp)
    tmn.calibration = replace(tmn.calibration, min_confidence=0.99)
    found = spacy_tmn.count(nlp, rows)
    assert found["no_label"]["predicted"] > 30 and estimates(found) == estimates(before)


def test_only_a_group_with_another_share_is_said_to_differ(nlp, sample_rows):
    rows = [row | {"shop": "ab"[n % 2]} for n, row in enumerate(sample_rows[1100:])]
    groups = spacy_tmn.count(nlp, rows, by="shop")["groups"]
    assert not any(row["differs"] for part in groups.values() for row in part["labels"].values())
    rows += [row | {"shop": "b"} for row in rows if row["label"] == "billing"] * 4
    groups = spacy_tmn.count(nlp, rows, by="shop")["groups"]
    assert [groups[shop]["labels"]["billing"]["differs"] for shop in "ab"] == ["lower", "higher"]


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


def test_a_foreign_subject_is_named_and_widens_the_ranges(nlp, rows):
    rng, words = random.Random(0), ["soup", "garlic", "cumin", "thyme", "lentil", "oven"]
    recipes = [f"{' '.join(rng.sample(words, 3))} order" for _ in range(100)]
    found = spacy_tmn.count(nlp, [row["text"] for row in rows] + recipes)
    assert "fit no label" in found["notes"][0]
    assert len(set(found["unfamiliar"]["words"]) & set(words)) >= 5
    assert set(found["unfamiliar"]["texts"]) & set(recipes)
    low, high = found["no_label"]["interval"]
    assert low <= 100 <= high


def test_topic_words_are_ranked_by_count_as_finding_foreign_words_assumes(nlp, sample_rows):
    counts = Counter(word for row in sample_rows[:1100] for word in row["text"].lower().split())
    ranked = [counts[word] for word in load_component(nlp).classifier.lexicon.topic_words]
    assert min(ranked[:5]) > max(ranked[-100:])


def test_a_large_file_is_counted_exactly_from_the_disk(nlp, rows, monkeypatch):
    whole = spacy_tmn.count(nlp, rows * 5, by="shop")
    monkeypatch.setattr("spacy_tmn.tasks.count.run._SAMPLE_SIZE", 300)
    monkeypatch.setattr("spacy_tmn.tasks.count.traffic._BYTES_IN_MEMORY", 1000)
    assert spacy_tmn.count(nlp, rows * 5, by="shop") == whole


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
