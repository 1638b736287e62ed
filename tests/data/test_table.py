import io
import sys

import pytest

from spacy_tmn.data.options import ReadOptions
from spacy_tmn.data.rows import read_rows
from spacy_tmn.data.table import open_table
from spacy_tmn.errors import TMNError


def records(path, **options):
    with open_table(path, ReadOptions(**options), labelled=False) as table:
        return list(table)


def test_every_row_gives_a_record_with_its_line_and_columns(write):
    path = write("a.csv", 'id,text,note\n1,"two\r\nlines",x\n\n3,,y\n4,short\n')
    found = records(path)
    assert [(r.line, r.text) for r in found] == [(2, "two\nlines"), (4, ""), (5, ""), (6, "short")]
    assert found[0].fields == {"id": "1", "text": "two\r\nlines", "note": "x"}
    assert found[3].fields == {"id": "4", "text": "short", "note": ""}


def test_columns_of_one_name_are_all_kept(write):
    [record] = records(write("a.csv", "text,x,x,\nhello,1,2,3\n"))
    assert list(record.fields.values()) == ["hello", "1", "2", "3"]


@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
def test_plain_lines_stay_whole(name, write):
    lines = ["Hello, world", "", "one; two", "no commas", "a\u2028b"]
    assert [record.text for record in records(write(name, "\n".join(lines)))] == lines


def test_one_named_column_may_hold_commas(write):
    found = records(write("a.csv", 'text\nyes, please\nno, thanks\n"well, maybe"\n'))
    assert [record.text for record in found] == ["yes, please", "no, thanks", "well, maybe"]


def test_standard_input_is_not_read_to_its_end(monkeypatch):
    stream = io.BytesIO(b'{"text": "again and again"}\n' * 100_000)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(stream))
    with open_table("-", labelled=False) as table:
        assert next(iter(table)).text == "again and again"
    assert stream.tell() < 200_000


def test_a_subject_and_a_body_are_joined(write):
    with open_table(write("a.csv", "Subject,Body,Tag\nHi,No card,x\n"), labelled=True) as table:
        assert [(record.text, record.label) for record in table] == [("Hi\nNo card", "x")]
        assert (table.text_columns, table.label_columns) == (["Subject", "Body"], ["Tag"])


def test_unclear_columns_are_listed_and_can_be_named(write, read):
    path = write("a.csv", "a,b,c,d\nsome words,more words,x,p\nother words,still more,y,q\n")
    with pytest.raises(TMNError, match=r"'a', 'b', 'c', 'd'.*--text-column"):
        read(path)
    with pytest.raises(TMNError, match="--label-column"):
        read(path, text_columns=("a", "b"))
    with pytest.raises(TMNError, match="no column 'e'"):
        read(path, text_columns=("e",))
    assert read(path, text_columns=("B", "1"), label_column="d")[0] == (
        "more words\nsome words",
        "p",
    )


def test_labels_are_never_taken_for_the_text(write):
    with pytest.raises(TMNError, match="--text-column"):
        records(write("a.csv", "label\nsport\n"))


@pytest.mark.parametrize(
    "date",
    [
        *("2024-01-01", "2024-01-01T09:30:00.5+01:00", "2024-01-01 (Mon)", "2024-03", "25.03.24"),
        *("26-FEB-1987", "25 March 2024", "Mon, 25 Mar 2024 17:30 GMT", "2024年3月25日"),
    ],
)
def test_ids_and_dates_are_never_taken_for_labels(write, read, date):
    rows = "".join(f'{n},one more text,"{day}"\n' for n, day in enumerate([date] * 3 + ["unknown"]))
    with pytest.raises(TMNError, match="no row has a label"):
        read(write("a.csv", "id,text,day\n" + rows))


@pytest.mark.parametrize("label", ["40100", "2024", "May", "18-24", "3 stars", "1.5", "L17", "4,5"])
def test_codes_are_not_mistaken_for_dates(write, read, label):
    path = write("a.tsv", "text\tkind\n" + f"one more text\t{label}\n" * 3)
    assert read(path, label_separator="|")[0] == ("one more text", label)


def test_optional_labels_need_a_telling_name(write):
    path = write("a.csv", "text,channel\none text,web\nanother,web\n")
    assert read_rows(path).labels == ["web"]
    assert read_rows(path, require_labels=False).labels == []


def test_the_header_can_be_declared(write, read):
    path = write("a.csv", "hi,greeting\nsee you,farewell\n")
    with pytest.raises(TMNError, match="--header or --no-header"):
        read(path)
    assert read(path, header=True) == [("see you", "farewell")]
    assert read(path, header=False, label_column="2")[0] == ("hi", "greeting")


def test_json_rows_may_differ_and_labels_may_come_late(write, read):
    rows = '{"text": "a"}\n' * 600 + '{"Text": "b", "label": 0}\n{"text": "c", "labels": ["x"]}\n'
    assert read(write("a.jsonl", rows))[-2:] == [("b", "0"), ("c", "x")]


def test_half_an_emoji_is_replaced(write):
    assert records(write("a.jsonl", '{"text": "hi \\ud83d"}'))[0].text == "hi \ufffd"


def test_a_named_format_overrides_detection(write, read):
    path = write("a.csv", "hi, question\tx\nwell, label\tx\n")
    assert read(path, format="tsv") == [("hi, question", "x"), ("well, label", "x")]
    assert [record.text for record in records(path, format="lines")][:1] == ["hi, question\tx"]
