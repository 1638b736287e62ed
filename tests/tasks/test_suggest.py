import csv
import json

import numpy as np
import openpyxl
import pytest
import spacy
import xlsxwriter

import spacy_tmn
from spacy_tmn import TMNError, TMNWarning
from spacy_tmn.data.rows import read_rows
from spacy_tmn.data.writers import choose_format, write_table
from spacy_tmn.pipeline.component import load_component
from spacy_tmn.runtime.vectors import unit
from spacy_tmn.tasks.guessing import choose_diverse
from tests.conftest import write_jsonl
from tests.display.commands import run_command


def test_every_cluster_gets_a_row_however_small():
    rng = np.random.default_rng(0)
    clusters = np.arange(10).repeat([300] + [10] * 9)
    vectors = unit(np.eye(50)[clusters] + 0.02 * rng.normal(size=(len(clusters), 50)))
    chosen = choose_diverse(vectors, vectors[-1:], 20, 0)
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
    assert next(sheet.values) == ("row", "text", "label", "model_guess", "picked", "id", "body")
    assert tuple(row[0] for row in choices.values) == load_component(nlp).labels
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
    assert len(load_component(spacy.load(model)).classifier.trained_on) == 30


def test_a_model_brings_unsure_rows_that_it_has_not_seen(nlp, sample_rows):
    texts = [row["text"] for row in sample_rows]
    chosen = [row["text"] for row in spacy_tmn.suggest(texts, n=10, model=nlp)]
    sure = [
        np.mean(spacy_tmn.load(nlp).predict(t).probabilities.max(1)) for t in (chosen, texts[1100:])
    ]
    assert not load_component(nlp).classifier.has_seen(chosen).any()
    assert sure[0] < sure[1] - 0.05


@pytest.fixture
def texts(sample_rows):
    return [
        {"text": f"@shop {row['text']}", "id": n} for n, row in enumerate(sample_rows[1100:1200])
    ]


def cells_of(path):
    return [record.fields for record in read_rows(path, require_labels=False).records]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl", "parquet"])
def test_a_sheet_grows_and_keeps_what_was_filled_in(suffix, texts, nlp, tmp_path):
    path = tmp_path / f"sheet.{suffix}"
    first = spacy_tmn.suggest(texts, path, n=6, teacher="none")
    filled = [row | {"label": "-ve" * (n < 4), "note": f"={n}"} for n, row in enumerate(first)]
    write_table(filled, path, choose_format(path))
    before = cells_of(path)
    second = spacy_tmn.suggest(texts, path, n=5, model=nlp, labelled=[path])
    after = cells_of(path)
    assert all(old.items() <= new.items() for old, new in zip(before, after[:6], strict=True))
    assert len({row["text"] for row in after}) == len(after) == 11
    assert [(row["text"], row["model_guess"], int(row["id"])) for row in after[6:]] == [
        (row["text"], row["model_guess"], row["id"]) for row in second
    ]


def test_a_workbook_keeps_its_formulas_notes_and_other_sheets(texts, tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "sheet.xlsx") as book:
        book.add_worksheet("Guide").write("A1", "Read me")
        sheet = book.add_worksheet("Mine")
        sheet.write("A1", "March")
        sheet.write_row("A3", ["Label", "Text"])
        sheet.write_row("B4", [texts[0]["text"], None, "in the margin"])
        sheet.write_formula("A4", '=LOWER("BILLING")', value="billing")
        sheet.write_comment("A4", "ask Ann")
        sheet.write_blank("B6", None, book.add_format({"bg_color": "yellow"}))
    rows = spacy_tmn.suggest(texts, path, n=3, teacher="none")
    found = read_rows(path).rows
    assert found[0].labels == ["billing"]
    assert [row.text for row in found[1:]] == [row["text"] for row in rows]
    guide, sheet = openpyxl.load_workbook(path).worksheets
    assert (guide["A1"].value, sheet["A1"].value) == ("Read me", "March")
    assert (sheet["A4"].comment.text, sheet["D4"].value) == ("ask Ann", "in the margin")
    assert [cell.value for cell in sheet[3]] == ["Label", "Text", None, None, "row", "picked", "id"]


def test_a_csv_sheet_keeps_its_title_and_delimiter(texts, tmp_path):
    path = tmp_path / "sheet.csv"
    path.write_text('March\nrow;text;label\n1;"one; two";café\n;;see below\n', "utf-16")
    spacy_tmn.suggest(texts, path, n=2, teacher="none")
    rows = list(csv.reader(path.read_text("utf-8-sig").splitlines(), delimiter=";"))
    assert rows[:3] == [
        ["March"],
        ["row", "text", "label", "picked", "id"],
        ["1", "one; two", "café"],
    ]
    assert (rows[3][2], len(rows)) == ("see below", 6)


@pytest.mark.parametrize(
    ("content", "mode", "message"),
    [
        ("text,label\nlost card,a\n", 0o444, "read-only"),
        ('text,label\n"lost card,a\nlate,b\n', 0o644, "left as it is"),
        ("text,team\nlost card,a\n", 0o644, "left as it is"),
        ("PK\x03\x04 damaged", 0o644, "left as it is"),
    ],
)
def test_a_sheet_that_cannot_grow_is_untouched(content, mode, message, texts, tmp_path):
    (path := tmp_path / "sheet.csv").write_text(content)
    path.chmod(mode)
    with pytest.raises(TMNError, match=message):
        spacy_tmn.suggest(texts, path, teacher="none")
    assert path.read_text() == content


def test_no_other_command_writes_over_a_sheet(texts, nlp, sample_rows, tmp_path):
    path = tmp_path / "sheet.csv"
    write_table([{"row": 1, "text": "lost card", "label": "a"}], path, "csv")
    before, rows = path.read_bytes(), sample_rows[:50]
    for command in (
        lambda: spacy_tmn.predict(nlp, texts, path),
        lambda: spacy_tmn.audit(rows, path, teacher="none"),
        lambda: spacy_tmn.describe_topics(nlp, output=path),
        lambda: spacy_tmn.evaluate(nlp, rows, output=path),
        lambda: spacy_tmn.write_report(nlp, rows, path),
    ):
        with pytest.raises(TMNError, match="would be lost"):
            command()
    assert path.read_bytes() == before


def test_predictions_are_replaced_until_a_column_is_added(nlp, sample_rows, tmp_path):
    path = tmp_path / "out.csv"
    for _ in range(2):
        spacy_tmn.predict(nlp, sample_rows[:5], path)
    write_table([row | {"checked": "a"} for row in cells_of(path)], path, "csv")
    with pytest.raises(TMNError, match="would be lost"):
        spacy_tmn.predict(nlp, sample_rows[:5], path)


def test_a_column_that_holds_no_labels_can_be_ignored(texts, tmp_path):
    file = write_jsonl(tmp_path / "in.jsonl", [row | {"Category": "web"} for row in texts])
    with pytest.raises(TMNError, match=r"'Category'.*--ignore-labels"):
        spacy_tmn.suggest(file, teacher="none")
    path = tmp_path / "sheet.csv"
    run_command("suggest", file, "--n", 3, "--teacher", "none", "--ignore-labels", "-o", path)
    assert [(row["label"], row["Category"]) for row in cells_of(path)] == [("", "web")] * 3


def test_the_next_rows_have_guesses_that_are_learned_from_the_sheet(sample_rows, tmp_path):
    path, texts = tmp_path / "sheet.csv", [row["text"] for row in sample_rows]
    first = spacy_tmn.suggest(texts, path, n=400, random=True, teacher="none")
    assert {row["picked"] for row in first} == {"random"} and "model_guess" not in first[0]
    write_table([r | {"label": sample_rows[r["row"] - 1]["label"]} for r in first], path, "csv")
    drawn = spacy_tmn.suggest(texts, path, n=100, random=True, teacher="none")
    chosen = spacy_tmn.suggest(texts, path, n=50, teacher="none")
    of_drawn, of_chosen = (
        np.mean([row["model_guess"] == sample_rows[row["row"] - 1]["label"] for row in rows])
        for rows in (drawn, chosen)
    )
    assert of_drawn > max(0.55, of_chosen + 0.1)
    assert len({row["row"] for row in cells_of(path)}) == 550


def test_a_text_that_repeats_is_drawn_as_often_as_it_occurs(texts):
    rows = spacy_tmn.suggest(texts + [{"text": "N/A"}] * 100, n=100, random=True)
    assert 35 <= sum(row["text"] == "N/A" for row in rows) <= 65


def test_texts_that_differ_only_in_numbers_are_suggested_once(texts):
    orders = [{"text": f"Order {n * 7919} of {n}.3.2026 is lost"} for n in range(1, 30)]
    with pytest.warns(TMNWarning, match="Only"):
        rows = spacy_tmn.suggest(texts[:10] + orders, teacher="none")
    assert sum(row["text"].startswith("Order") for row in rows) == 1


def test_a_workbook_has_the_title_first_and_wraps_the_body(texts, tmp_path):
    rows = [
        {"id": n, "title": f"Case {row['text'][6:20]}", "body": row["text"]}
        for n, row in enumerate(texts)
    ]
    for _ in range(2):
        spacy_tmn.suggest(rows, path := tmp_path / "sheet.xlsx", n=3, teacher="none")
    sheet = openpyxl.load_workbook(path).worksheets[0]
    assert next(sheet.values) == ("title", "body", "label", "picked", "row", "id", "text")
    assert [sheet[f"B{n}"].alignment.wrap_text for n in range(2, 8)] == [True] * 6
    assert sheet.freeze_panes == "A2" and sheet.column_dimensions["G"].hidden
    assert read_rows(path, require_labels=False).text_columns == ["title", "body"]


def test_train_takes_shares_and_a_score_from_the_random_rows(sample_rows, tmp_path):
    billing = [row | {"picked": "random"} for row in sample_rows[600:] if row["label"] == "billing"]
    drawn = billing[:50] + [row | {"picked": "random"} for row in sample_rows[300:350]]
    rows = drawn + [row | {"picked": "suggested"} for row in sample_rows[:300]]
    model = spacy_tmn.train(rows, tmp_path, embeddings="none", steps=5)
    state = load_component(spacy.load(model)).classifier
    assert 0.45 < state.prior[state.labels.index("billing")] < 0.6
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["random"]["n_texts"] == metrics["n_texts"] == 100


def test_another_sheet_is_read_with_the_options_for_labels(texts, sample_rows):
    others = sample_rows[:40] + [row | {"label": "NULL"} for row in sample_rows[40:120]]
    options = spacy_tmn.ReadOptions(missing_labels=("NULL",))
    rows = spacy_tmn.suggest(texts, n=20, labelled=[others], teacher="none", options=options)
    assert {row["model_guess"] for row in rows} <= {row["label"] for row in sample_rows}
