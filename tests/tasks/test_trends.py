import datetime
import json
import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import spacy
from typer.testing import CliRunner

import spacy_tmn
from spacy_tmn import TMNError, TMNWarning
from spacy_tmn.cli import app
from spacy_tmn.pipeline.component import load_component
from spacy_tmn.runtime.text import fingerprints
from spacy_tmn.runtime.vectors import unit
from spacy_tmn.tasks.trends.groups import Emerging, find_emerging, is_rise_of_label
from tests.conftest import write_jsonl
from tests.display.commands import run_command


def recalls(n):
    rng = random.Random(0)
    words = ["battery", "fire", "recall", "smoke", "overheating", "hazard", "notice"]
    return [" ".join(rng.sample(words, 5)) for _ in range(n)]


@pytest.fixture(scope="module")
def texts(sample_rows):
    return [row["text"] for row in sample_rows[1100:]]


def test_the_order_of_day_and_month_is_shown_or_asked_for(nlp):
    def periods(*dates, **options):
        rows = [{"text": "late parcel", "when": date} for date in dates]
        found = spacy_tmn.trends(nlp, rows, date_column="when", period="month", **options)
        return [period["period"] for period in found["periods"]]

    assert periods("01/02/2024", "25/03/2024") == ["2024-02", "2024-03"]
    assert periods("01/02/2024", "03/25/2024") == ["2024-01", "2024-03"]
    with pytest.raises(TMNError, match=r"'01/02/2024' in line 1.*--date-order"):
        periods("01/02/2024", "03/04/2024")
    with pytest.warns(TMNWarning, match="1 row"):
        assert periods("01/02/2024", "", "03/04/2024", date_order="day-first") == [
            "2024-02",
            "2024-04",
        ]
    with pytest.raises(TMNError, match="in one order"):
        periods("25/03/2024", "03/25/2024")
    with pytest.raises(TMNError, match="'soon' in line 2 is no date"):
        periods("25/03/2024", "soon")
    with pytest.raises(TMNError, match="column 'when' is empty"):
        periods("", "")
    months = [f"2026-0{month}-1{day}" for month in range(1, 7) for day in range(8)]
    for strays in (["1970-01-01"] * 9, ["2062-03-01"], ["0001-01-01", "2025-01-10"]):
        with pytest.warns(TMNWarning, match=f"{len(strays)} row.*'{strays[0]}' in line 49"):
            assert len(periods(*months, *strays)) == 6
    assert len(periods(*months[:8], *["2024-01-01"] * 8)) == 2


def test_chance_alone_gives_no_group():
    rng = np.random.default_rng(0)
    vectors = unit(np.eye(30)[rng.integers(20, size=600)] + 0.1 * rng.normal(size=(600, 30)))
    found = [
        [*find_emerging(vectors, rng.integers(4, size=600), np.arange(1, 4))] for _ in range(20)
    ]
    assert sum(map(bool, found)) <= 1


@pytest.mark.parametrize("n_new, n_groups", [(15, 0), (25, 1)])
def test_every_neighbourhood_that_is_tried_counts_against_a_group(n_new, n_groups):
    """Among 600 texts, one run of 15 heads is no surprise, and one of 25 is."""
    rng = np.random.default_rng(0)
    cluster = np.arange(600) // 25
    vectors = np.eye(30)[cluster] + 0.01 * rng.normal(size=(600, 30))
    vectors[n_new:25, -1] += 0.5
    is_new = np.where(cluster == 0, np.arange(600) < n_new, np.arange(600) % 2 == 0)
    assert len([*find_emerging(unit(vectors), is_new.astype(int), np.array([1]))]) == n_groups


def test_a_new_kind_of_text_emerges_against_a_baseline(model_dir, texts, tmp_path):
    old, new = (
        write_jsonl(tmp_path / name, [{"text": text} for text in part])
        for name, part in [("old.jsonl", texts[::2]), ("new.jsonl", texts[1::2] + recalls(30))]
    )
    printed = run_command("trends", model_dir, new, "--baseline", old, "-o", tmp_path / "t.json")
    (group,) = json.loads((tmp_path / "t.json").read_text())["emerging"]
    assert 25 <= group["n_texts"] <= 45
    assert set(group["texts"]) <= set(recalls(30))
    assert "recall" in group["words"] + printed.split()
    assert spacy_tmn.trends(model_dir, texts[1::2], baseline=old)["emerging"] == []


def test_a_label_that_rises_is_a_change_and_no_new_group(nlp, sample_rows, texts):
    billing = [row["text"] for row in sample_rows[:1100] if row["label"] == "billing"]
    rows = [{"text": text, "date": f"2024-0{1 + n % 2}-15"} for n, text in enumerate(texts)]
    rows += [{"text": text, "date": "2024-02-20"} for text in billing]
    found = spacy_tmn.trends(nlp, rows, date_column="date", period="month")
    assert found["emerging"] == []
    assert (found["changes"][0]["name"], found["since"]) == ("billing", "2024-02")
    assert sum(period["n_texts"] for period in found["periods"]) == len(rows)


def test_a_sample_stands_for_a_large_file(nlp, texts, monkeypatch):
    monkeypatch.setattr("spacy_tmn.tasks.trends.run._SAMPLE_SIZE", 300)
    found = spacy_tmn.trends(nlp, texts * 3 + recalls(200), baseline=texts * 3)
    assert found["emerging"][0]["n_texts"] == pytest.approx(200, rel=0.3)


def findings(found):
    return found["changes"] + found["emerging"] + found["passages"]


def test_a_baseline_that_was_trained_on_raises_no_alarm(nlp, topic_model_dir, sample_rows, texts):
    tmn = load_component(nlp)
    tmn.calibration = replace(tmn.calibration, min_confidence=0.9)
    for model in (nlp, topic_model_dir):
        found = spacy_tmn.trends(model, texts, baseline=sample_rows[:1100])
        assert findings(found) == [] and "trained on 1,100" in " ".join(found["notes"])


def test_a_rise_is_found_against_a_baseline_that_was_trained_on(nlp, sample_rows, texts):
    billing = [row["text"] for row in sample_rows[1100:] if row["label"] == "billing"]
    found = spacy_tmn.trends(nlp, texts + billing * 3, baseline=sample_rows[:1100])
    assert found["changes"][0]["name"] == "billing"


def test_a_model_recognises_its_unlabelled_texts(topic_model_dir, sample_rows):
    state = load_component(spacy.load(topic_model_dir)).classifier
    is_known = np.isin(fingerprints(row["text"] for row in sample_rows), state.unlabelled)
    assert is_known[:1100].all() and not is_known[1100:].any()


def dated(texts, days):
    return [{"text": text, "date": days[n % len(days)]} for n, text in enumerate(texts)]


def test_a_new_kind_of_text_is_no_rise_of_the_label_that_it_lands_on(nlp, texts):
    new = [f"{text} parcel" for text in recalls(60)]
    landed = Counter(
        x for labels in spacy_tmn.load(nlp).predict(new).predicted_labels for x in labels
    )
    assert landed.most_common(1)[0][1] >= 40
    found = spacy_tmn.trends(nlp, texts[1::2] + new, baseline=texts[::2])
    label = landed.most_common(1)[0][0]
    assert found["after"]["labels"][label] > 2 * found["before"]["labels"][label]
    assert found["after"]["estimates"][label] < 1.3 * found["before"]["estimates"][label]
    assert found["emerging"][0]["n_texts"] == pytest.approx(60, abs=6)
    assert [change for change in found["changes"] if change["kind"] == "labels"] == []


def test_a_rise_is_dated_to_the_week_in_which_it_began(nlp, sample_rows):
    days = [str(datetime.date(2026, 1, 5) + datetime.timedelta(n)) for n in range(84)]
    billing = [row["text"] for row in sample_rows if row["label"] == "billing"]
    rows = dated([row["text"] for row in sample_rows], days) + dated(billing * 2, days[49:])
    found = spacy_tmn.trends(nlp, rows, date_column="date")
    assert [period["period"] for period in found["periods"]] == days[::7]
    rise = next(change for change in found["changes"] if change["kind"] == "labels")
    assert (rise["name"], rise["since"]) == ("billing", days[49])
    assert (rise["before_dates"], rise["after_dates"]) == (
        [days[0], days[48]],
        [days[49], days[83]],
    )
    true = [row["text"] in billing for row in rows if row["date"] >= days[49]]
    assert rise["after_n_texts"] == len(true)
    assert rise["after_estimate"] == pytest.approx(np.mean(true), abs=0.03)
    assert len(set(rise["texts"]) & set(billing)) >= 2


def test_random_periods_of_the_same_traffic_raise_few_alarms(nlp, texts):
    rng, alarms = random.Random(0), 0
    for _ in range(20):
        rows = dated(rng.sample(texts, len(texts)), ["2026-01", "2026-02", "2026-03", "2026-04"])
        found = spacy_tmn.trends(nlp, rows, date_column="date")
        alarms += bool(found["changes"] or found["emerging"])
    assert alarms <= 2


def test_a_label_that_rises_tenfold_is_no_new_group(nlp, sample_rows):
    billing, others = (
        [r["text"] for r in sample_rows if (r["label"] == "billing") == x] for x in (1, 0)
    )
    found = spacy_tmn.trends(
        nlp, billing[15:] + others[:200], baseline=billing[:15] + others[200:550]
    )
    assert found["emerging"] == []
    rise = next(change for change in found["changes"] if change["kind"] == "labels")
    assert rise["after_estimate"] - rise["before_estimate"] == pytest.approx(0.39, abs=0.05)


WEEKS = [str(datetime.date(2026, 1, 5) + datetime.timedelta(weeks=n)) for n in range(12)]


@pytest.fixture(scope="module")
def weekly(sample_rows):
    return dated([row["text"] for row in random.Random(0).sample(sample_rows, 1200)], WEEKS)


@pytest.mark.parametrize("n_weeks", [1, 2, 3, 5])
def test_a_new_kind_of_text_has_its_own_start_and_size(nlp, weekly, n_weeks):
    rows = weekly + dated(recalls(70), WEEKS[-n_weeks:])
    (group,) = spacy_tmn.trends(nlp, rows, date_column="date")["emerging"]
    assert group["since"] == WEEKS[-n_weeks]
    assert group["n_texts"] == pytest.approx(70, abs=10)


def test_a_label_that_triples_is_found_and_nothing_else(nlp, sample_rows):
    own, others = (
        [r["text"] for r in sample_rows if (r["label"] == "billing") == x] for x in (1, 0)
    )
    rows = dated(others, WEEKS) + dated(own[:60], WEEKS) + dated(own[60:100], WEEKS[-4:])
    rows += dated(own[100:120], WEEKS[-4:])
    (change,) = findings(spacy_tmn.trends(nlp, rows, date_column="date"))
    assert (change["name"], change["since"]) == ("billing", WEEKS[-4])


@pytest.mark.parametrize(("novelty", "is_rise"), [(0.2, True), (0.8, False)])
def test_the_familiar_core_of_a_rising_label_is_no_new_kind(novelty, is_rise):
    periods = np.repeat([0, 1, 0, 1, 0, 1], [15, 60, 70, 40, 1200, 600])
    has_label, group = np.arange(len(periods)) < 185, Emerging(np.arange(75), 1, 1e-12, 1e-7)
    assert is_rise_of_label(group, has_label, periods, np.full(len(periods), novelty)) == is_rise


@pytest.mark.parametrize(
    ("form", "is_new"),
    [
        ("{text}\n\nRegards\nRefunds take {n} days. Pay your invoice by card, or log in.", True),
        ("{text} Refunds take {n} days. Pay your invoice by card, or log in.", True),
        ("<p>{text}</p><p>Refunds take {n} days. Pay your invoice by card, or log in.</p>", True),
        ("Refunds take {n} days. Pay your invoice by card, or log in.\n{text}", False),
    ],
)
def test_a_passage_is_named_once_in_place_of_its_effects(nlp, weekly, form, is_new):
    rows = [
        row | {"text": form.format(text=row["text"], n=n)}
        if (row["date"] >= WEEKS[9]) == is_new
        else row
        for n, row in enumerate(weekly)
    ]
    (passage,) = findings(spacy_tmn.trends(nlp, rows, date_column="date"))
    assert "days. Pay your invoice by card, or log in." in passage["text"]
    assert passage["since"] == WEEKS[9]
    assert (passage["share"], passage["share_before"]) == (is_new, not is_new)


def test_a_text_that_is_sent_many_times_is_a_group_and_no_passage(nlp, weekly):
    alerts = [f"Disk {n} of the cluster is full. Kernel panic." for n in range(60)]
    found = spacy_tmn.trends(nlp, weekly + dated(alerts, WEEKS[-2:]), date_column="date")
    assert found["passages"] == []
    assert found["emerging"][0]["n_texts"] == pytest.approx(60, abs=6)


def test_the_command_can_fail_on_a_change(model_dir, texts, tmp_path):
    old, same, new = (
        write_jsonl(tmp_path / f"{n}.jsonl", [{"text": text} for text in part])
        for n, part in enumerate([texts[::2], texts[1::2], texts[1::2] + recalls(40)])
    )
    for file, status in [(same, 0), (new, 3)]:
        args = ["trends", str(model_dir), str(file), "--baseline", str(old), "--fail-on-change"]
        assert CliRunner().invoke(app, args).exit_code == status
