import csv
import json
import random

import openpyxl
import pytest

import spacy_tmn
from tests.conftest import write_jsonl
from tests.display.commands import run_command

FORMULA = '=HYPERLINK("x") charged twice'


@pytest.mark.slow
def test_flipped_labels_come_first(sample_rows):
    labels, rng = sorted({row["label"] for row in sample_rows}), random.Random(0)
    flipped = [
        r | {"label": rng.choice([k for k in labels if k != r["label"]])} for r in sample_rows[:30]
    ]
    found = spacy_tmn.audit([*flipped, {"text": "no label"}, *sample_rows[30:900]], teacher="none")
    assert len(found) == 900
    assert sum(row["row"] <= 30 for row in found[:60]) >= 20
    assert all(
        sample_rows[row["row"] - 1 - (row["row"] > 30)]["text"] == row["text"] for row in found
    )


@pytest.mark.slow
def test_a_missing_label_among_several(multi_label_rows, tmp_path):
    rows = [
        {
            "text": "charged twice on my invoice, and the courier lost my parcel",
            "labels": ["returns"],
        }
    ]
    found = spacy_tmn.audit(rows + multi_label_rows[:600], tmp_path / "out.jsonl", teacher="none")
    assert [row["row"] for row in found].index(1) < 20
    assert json.loads((tmp_path / "out.jsonl").read_text().splitlines()[0]) == found[0]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_the_sheet_has_the_other_columns_and_no_formula(
    suffix, tiny_encoder, sample_rows, tmp_path
):
    rows = [
        row | {"row": n}
        for n, row in enumerate([{"text": FORMULA, "label": "billing"}, *sample_rows[:50]])
    ]
    output = tmp_path / f"out.{suffix}"
    run_command(
        "audit", write_jsonl(tmp_path / "in.jsonl", rows), "-o", output, "--teacher", tiny_encoder
    )
    if suffix == "csv":
        cells = list(csv.reader(output.read_text("utf-8-sig").splitlines()))
    else:
        sheet = openpyxl.load_workbook(output).active
        cells = [list(row) for row in sheet.values]
        assert {cell.data_type for cell in sheet["B"]} == {"s"}
    assert cells[0] == ["row", "text", "label", "suggested_label", "suspicion", "input_row"]
    assert "'" * (suffix == "csv") + FORMULA in [row[1] for row in cells]


@pytest.mark.parametrize("edit", ["C2", "G2", "sheet", "comment"])
def test_an_audit_is_replaced_until_it_is_corrected(edit, sample_rows, tmp_path):
    path = tmp_path / "out.xlsx"
    for _ in range(2):
        spacy_tmn.audit(sample_rows[:30], path, teacher="none")
    book = openpyxl.load_workbook(path)
    if edit == "sheet":
        book.create_sheet("Notes")
    elif edit == "comment":
        book.active["C2"].comment = openpyxl.comments.Comment("ask Ann", "me")
    else:
        book.active[edit] = "mended"
    book.save(path)
    with pytest.raises(spacy_tmn.TMNError, match="would be lost"):
        spacy_tmn.audit(sample_rows[:30], path, teacher="none")


@pytest.mark.parametrize("n_rows", [500, 9000])
def test_ids_as_labels_are_refused(n_rows):
    rows = [{"text": f"text {n}", "key": f"T-{n}"} for n in range(n_rows)]
    with pytest.raises(spacy_tmn.TMNError, match=r"labels for .*'key'.*--label-column"):
        spacy_tmn.audit(rows, options=spacy_tmn.ReadOptions(label_column="key"))


def test_three_texts_that_share_one_fold_are_audited():
    rows = [{"text": f"order {n} is late", "label": label} for n, label in enumerate("112")]
    assert len(spacy_tmn.audit(rows, teacher="none")) == 3
