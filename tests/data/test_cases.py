"""Files that were once misread in silence, and others of their kinds. All are made up."""

import gzip
import io
import json
import sys
import zipfile
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
import xlwt

from spacy_tmn import ReadOptions, TMNError, TMNWarning
from spacy_tmn.data.corpus.rows import read_rows
from spacy_tmn.data.readers import excel
from spacy_tmn.data.readers.table import open_table
from tests.data.test_formats import ROWS, jsonl, workbook

CASES = Path(__file__).parent / "cases"


def texts(path, **options):
    with open_table(path, ReadOptions(**options), labelled=False) as table:
        return [record.text for record in table]


def test_a_column_name_among_the_texts_is_a_text(write):
    assert len(texts(CASES / "one_column_with_word_text.csv")) == 4
    rows = [("my parcel is late", "delivery"), ("text", "other"), ("it never came", "delivery")]
    assert texts(write("a.csv", "\n".join(map(",".join, rows)))) == [text for text, _ in rows]


def test_a_title_above_one_column_is_asked_about(write):
    path = write("a.csv", "March tickets\n\ntext\nlost card\nlate parcel\n")
    with pytest.raises(TMNError, match="--header or --no-header"):
        texts(path)
    assert texts(path, header=True) == ["lost card", "late parcel"]


def test_a_name_does_not_outweigh_a_fuller_column(write, read):
    path = CASES / "comment_column_wins.csv"
    with pytest.raises(TMNError, match="--text-column"):
        read(path)
    assert read(path, text_columns=("ticket_text",))[0] == ("I was charged twice", "billing")
    with pytest.raises(TMNError, match="--text-column"):
        read(write("a.csv", "message,Anliegen,label\nM1,my card is lost,a\nM2,it came late,b\n"))


def test_columns_of_0_and_1_are_labels(write, read):
    data = read_rows(CASES / "one_hot_columns.csv")
    assert (data.labels, data.multi_label) == (["billing", "off_topic", "returns"], False)
    path = write("a.csv", "id,text,late,broken\n1,late and broken,x,x\n2,late,x,\n3,unread,,\n")
    assert read(path) == [("late and broken", "late", "broken"), ("late", "late"), ("unread",)]


def test_columns_of_0_and_1_beside_another_candidate_are_asked_about(write, read):
    path = write("a.csv", "text,team,a,b\n" + "one text,web,1,0\nanother one,web,0,1\n" * 2)
    with pytest.raises(TMNError, match="--label-column"):
        read(path)
    assert read(path, label_column="a,b")[:2] == [("one text", "a"), ("another one", "b")]


def test_lists_of_0_and_1_are_labels_by_position(write, read):
    assert [row[1:] for row in read(CASES / "multi_hot_labels.jsonl")] == [
        ("0",),
        ("1",),
        ("1", "2"),
    ]
    assert read(write("a.csv", "text,labels\nx y,[0 1]\ny z,[1 0]\n")) == [
        ("x y", "1"),
        ("y z", "0"),
    ]
    ids = jsonl([{"text": "x", "labels": [0, 1]}, {"text": "y", "labels": [2]}])
    assert read(write("a.jsonl", ids)) == [("x", "0", "1"), ("y", "2")]


@pytest.mark.parametrize("separator", [None, ","])
def test_cells_that_are_plainly_lists(separator, write, read):
    found = read(CASES / "numpy_list_labels.csv", label_separator=separator)
    assert found[0] == ("charged twice", "billing", "urgent")
    path = write("a.tsv", 'text\tlabel\nx\t["a, b", "c"]\ny\t{\'c\'}\nz\t(c)\n')
    assert read(path, label_separator=separator) == [("x", "a, b", "c"), ("y", "c"), ("z", "(c)")]


def test_marks_of_a_missing_label_stay_until_they_are_named(read):
    path = CASES / "missing_label_words.csv"
    with pytest.warns(TMNWarning, match="'NaN'.*--missing-label"):
        assert len(read_rows(path).labels) == 8
    marks = ("nan", "None", "NULL", "N/A", "#N/A", "\\N")
    data = read_rows(path, ReadOptions(missing_labels=marks))
    assert (data.labels, data.summary.n_unlabelled) == (["billing", "delivery"], 6)


def test_a_whole_number_is_one_label_with_or_without_a_fraction(write):
    assert read_rows(CASES / "labels_1_and_1.0.csv").labels == ["0", "1"]
    data = read_rows(write("a.csv", "text,label\nx,1\ny,007\nz,7\nw,1.5\n"))
    assert data.respelled(["1.0", "7.0"]).labels == ["007", "1.0", "1.5", "7.0"]


def test_a_quoted_cell_with_a_tab_is_one_cell(read):
    assert read(CASES / "quoted_multiline_with_tab.tsv") == [
        ("order:\nA12\t2 items\nthanks", "returns"),
        ("charged twice", "billing"),
    ]


@pytest.mark.parametrize("delimiter", ["\t", ","])
def test_two_stray_quotes_are_asked_about(delimiter, write, read):
    content = (CASES / "stray_quote_then_unlabelled.tsv").read_text()
    path = write("a.csv", content.replace("\t", delimiter))
    with pytest.raises(TMNError, match=r"line 2: .* line 5 .*--no-quotes"):
        read(path)
    assert (len(read(path, quotes=False)), len(read(path, quotes=True))) == (5, 2)


@pytest.mark.parametrize("options", [{}, {"text_columns": ("2",), "label_column": "3"}])
def test_questions_are_a_header(options, read):
    rows = read(CASES / "google_forms.csv", **options)
    assert (len(rows), rows[1]) == (6, ("Opt me out of data sharing, please.", "account"))


def test_label_studio(read):
    path = CASES / "label_studio_export.json"
    data = read_rows(path)
    assert (data.summary.n_labelled, len(data.labels)) == (30, 3)
    dotted = {"text_columns": ("data.text",), "label_column": "annotations.0.result.value.choices"}
    assert read(path, **dotted) == read(path)


def test_a_label_column_may_first_occur_late(read):
    summary = read_rows(CASES / "late_label.jsonl", ReadOptions(label_column="category")).summary
    assert (summary.n_labelled, summary.n_unlabelled) == (30, 600)
    with pytest.raises(TMNError, match="no column 'team'"):
        read(CASES / "late_label.jsonl", label_column="team")


@pytest.mark.parametrize(("name", "word"), [("cs_cp1250", "včas"), ("en_mac_roman", "It’s")])
def test_other_code_pages(name, word):
    with pytest.warns(TMNWarning, match="--encoding"):
        assert word in " ".join(texts(CASES / f"enc_{name}.csv"))


@pytest.mark.parametrize(("encoding", "last"), [("cp1252", "café"), ("gb18030", "中国队赢得比赛")])
@pytest.mark.filterwarnings("ignore")
def test_a_stream_may_leave_ascii_late(encoding, last, monkeypatch):
    data = ("plain words\n" * 30_000 + f"{last}\n" * 3).encode(encoding)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert texts("-")[-1] == last


def test_other_workbooks(tmp_path, read):
    assert len(read(CASES / "libre.ods")) > 1
    book = xlwt.Workbook()
    sheet = book.add_sheet("Tickets")
    for number, row in enumerate([("text", "label"), *ROWS]):
        for column, cell in enumerate(row):
            sheet.write(number, column, cell)
    book.save(tmp_path / "a.xls")
    assert read(tmp_path / "a.xls") == ROWS


def test_deep_nesting_is_refused_with_its_limit(read):
    with pytest.raises(TMNError, match=r"line 2: .* 200 levels"):
        read(CASES / "nest_text_500.jsonl")


def test_times_that_python_cannot_hold(tmp_path):
    time = pyarrow.timestamp("s")
    columns = {
        "text": ["a"],
        "at": pyarrow.array([1_000_000_001], pyarrow.timestamp("ns")),
        "far": pyarrow.array([[{"t": 10**12}]], pyarrow.list_(pyarrow.struct({"t": time}))),
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "a.parquet")
    with open_table(tmp_path / "a.parquet", labelled=False) as table:
        [record] = table
    assert str(record.fields["at"]).endswith("01.000000001")
    assert isinstance(record.fields["far"][0]["t"], str)


def with_cell_at(address):
    """A workbook whose second row's first cell has moved."""
    old, new = zipfile.ZipFile(io.BytesIO(workbook(A=[["text"], ["far"]]))), io.BytesIO()
    with zipfile.ZipFile(new, "w") as archive:
        for name in old.namelist():
            archive.writestr(name, old.read(name).replace(b'r="A2"', f'r="{address}"'.encode()))
    return new.getvalue()


@pytest.mark.parametrize("address", ["A2000000000", "XFD1000000"])
def test_a_sheet_that_spans_too_much_is_refused(address, write):
    with pytest.raises(TMNError, match="spans over"):
        texts(write("a.xlsx", with_cell_at(address)))


def test_a_workbook_that_unpacks_to_too_much_is_refused(write, monkeypatch):
    monkeypatch.setattr(excel, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(TMNError, match="unpacks to over 1,000 bytes"):
        texts(write("a.xlsx", with_cell_at("A2")))


def test_huge_texts_are_refused_before_many_are_read(write):
    row = gzip.compress(json.dumps({"text": "x" * 6_000_000}).encode() + b"\n", 1)
    with pytest.raises(TMNError, match=r"line 1: .*limit is 1,000,000"):
        texts(write("a.jsonl.gz", row * 2 + b"never read"))


def test_a_line_of_commas_is_refused(write):
    with pytest.raises(TMNError, match=r"line 2: .*over 500,000 cells"):
        texts(write("a.csv", "text,label\n" + "," * 600_000))
