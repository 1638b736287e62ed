import json
import random

import numpy as np
import pytest

import spacy_tmn
from spacy_tmn import TMNError, TMNWarning
from spacy_tmn.runtime.vectors import unit
from spacy_tmn.tasks.trends.groups import find_emerging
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
    assert sum(bool(find_emerging(vectors, rng.random(600) < 0.5, 0.5, 1)) for _ in range(20)) <= 1


@pytest.mark.parametrize("n_new, n_groups", [(15, 0), (25, 1)])
def test_every_neighbourhood_that_is_tried_counts_against_a_group(n_new, n_groups):
    """Among 600 texts, one run of 15 heads is no surprise, and one of 25 is."""
    rng = np.random.default_rng(0)
    cluster = np.arange(600) // 25
    vectors = np.eye(30)[cluster] + 0.01 * rng.normal(size=(600, 30))
    vectors[n_new:25, -1] += 0.5
    is_new = np.where(cluster == 0, np.arange(600) < n_new, np.arange(600) % 2 == 0)
    assert len(find_emerging(unit(vectors), is_new, 0.5, 1)) == n_groups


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
    monkeypatch.setattr("spacy_tmn.tasks.trends.traffic.SAMPLE_SIZE", 300)
    found = spacy_tmn.trends(nlp, texts * 3 + recalls(200), baseline=texts * 3)
    assert found["emerging"][0]["n_texts"] == pytest.approx(200, rel=0.3)


def test_a_baseline_that_was_trained_on_raises_no_alarm(nlp, sample_rows, texts):
    assert spacy_tmn.trends(nlp, texts, baseline=sample_rows[:1100])["emerging"] == []
