import numpy as np
import openpyxl
import pytest
import spacy

import spacy_tmn
from spacy_tmn import TMNWarning
from spacy_tmn.pipeline.component import find_component
from spacy_tmn.runtime.vectors import unit
from spacy_tmn.tasks.suggest import choose_rows
from tests.conftest import write_jsonl
from tests.display.commands import run_command


def test_every_cluster_gets_a_row_however_small():
    rng = np.random.default_rng(0)
    clusters = np.arange(10).repeat([300] + [10] * 9)
    vectors = unit(np.eye(50)[clusters] + 0.02 * rng.normal(size=(len(clusters), 50)))
    chosen = choose_rows(vectors, vectors[-1:], 20, 0)
    assert clusters[chosen[0]] == 0
    assert sorted(clusters[chosen]) == list(range(9))


def test_labelled_rows_and_copies_are_skipped(sample_rows):
    copies = [{"text": row["text"].upper() + "!"} for row in sample_rows[:20]]
    new = [{"text": row["text"]} for row in sample_rows[20:30]]
    with pytest.warns(TMNWarning, match="Only 5 rows"):
        rows = spacy_tmn.suggest(
            sample_rows[:20] + copies + new * 2, labelled=[sample_rows[25:30]], teacher="none"
        )
    assert sorted(row["row"] for row in rows) == [41, 42, 43, 44, 45]


@pytest.mark.slow
def test_a_half_filled_sheet_goes_back_into_train(model_dir, nlp, sample_rows, tmp_path):
    rows = [{"id": n, "body": f"={row['text']}"} for n, row in enumerate(sample_rows[1000:])]
    file, path = write_jsonl(tmp_path / "in.jsonl", rows), tmp_path / "sheet.xlsx"
    run_command("suggest", file, "--n", 60, "--model", model_dir, "--output", path)
    book = openpyxl.load_workbook(path)
    sheet, choices = book.worksheets
    assert next(sheet.values) == ("row", "text", "label", "model_guess", "id", "body")
    assert tuple(row[0] for row in choices.values) == find_component(nlp).labels
    assert sheet.data_validations.dataValidation[0].formula1 == f"{choices.title}!$A$1:$A$8"
    for number, text, label, *_ in list(sheet.rows)[1:31]:
        assert (text.value, text.data_type, label.value) == (
            rows[number.value - 1]["body"],
            "s",
            None,
        )
        label.value = sample_rows[999 + number.value]["label"]
    book.save(path)
    model = spacy_tmn.train(path, tmp_path / "out", unlabelled=file, embeddings="none", steps=2)
    assert len(find_component(spacy.load(model)).state.trained_on) == 30


def test_a_model_brings_unsure_rows_that_it_has_not_seen(nlp, sample_rows):
    texts = [row["text"] for row in sample_rows]
    chosen = [row["text"] for row in spacy_tmn.suggest(texts, n=10, model=nlp)]
    sure = [
        np.mean(spacy_tmn.load(nlp).predict(t).probabilities.max(1)) for t in (chosen, texts[1100:])
    ]
    assert not find_component(nlp).state.has_seen(chosen).any()
    assert sure[0] < sure[1] - 0.15
