import csv
import gzip
import io
import json
import sys

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from spacy_tmn.data import source
from spacy_tmn.data.options import ReadOptions
from spacy_tmn.data.table import open_table
from spacy_tmn.errors import TMNError, TMNWarning

ROWS = [
    ("I lost my card, please help", "card lost"),
    ("Où est mon café? It’s late", "R&D, legal"),
    ('She said "hello"; twice', "007"),
    ("Nothing to report here", "NA"),
    ("My card is gone again", "card lost"),
]
OBJECTS = [{"text": text, "label": label} for text, label in ROWS]
TEXTS, LABELS = map(list, zip(*ROWS, strict=True))
quick = settings(
    max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)


def delimited(rows=ROWS, header=("text", "label"), **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n", **dialect}).writerows(filter(None, [header, *rows]))
    return file.getvalue()


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def parquet(objects):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(objects), file)
    return file.getvalue()


def jsonl(objects):
    return "".join(json.dumps(row) + "\n" for row in objects)


FILES = {
    "plain.csv": delimited(),
    "bom.csv": delimited().encode("utf-8-sig"),
    "utf16.txt": delimited(delimiter="\t").encode("utf-16"),
    "utf16-unmarked.csv": delimited().encode("utf-16-be"),
    "semicolons.csv": delimited(delimiter=";"),
    "hint.csv": "sep=|\n" + delimited(delimiter="|"),
    "crlf.csv": delimited(lineterminator="\r\n"),
    "cr.csv": delimited(lineterminator="\r"),
    "unended.csv": delimited().rstrip(),
    "quoted.csv": delimited(quoting=csv.QUOTE_ALL),
    "headless.csv": delimited(header=None),
    "headless-swapped.tsv": delimited([row[::-1] for row in ROWS], None, delimiter="\t"),
    "title.csv": "Tickets, by team\nExported today\n\n" + delimited(),
    "title-is-a-name.csv": "Feedback\n" + delimited(header=("Eintrag", "Kategorie")),
    "title-padded.csv": "Feedback,\nExported,2024\n" + delimited(header=("Entry", "Label")),
    "blanks.csv": delimited().replace("\n", "\n\n,\n"),
    "case.csv": delimited(header=(" Text", "LABEL ")),
    "strange-names.csv": delimited(header=("Anliegen", "Team")),
    "survey.csv": delimited(header=("What would you like to tell us?", "Category")),
    "index.csv": delimited([(n, *row) for n, row in enumerate(ROWS)], ("", "msg", "team")),
    "joined.csv": delimited(ROWS[:2]) + "\ufeff" + delimited(ROWS[2:]),
    "fenced.csv": f"```csv\n{delimited()}```\n",
    "fenced.jsonl": f"```\r\n{jsonl(OBJECTS)}```",
    "packed.csv.gz": gzip.compress(delimited().encode()),
    "rows.jsonl": jsonl(OBJECTS),
    "rows-misnamed.json": jsonl(OBJECTS),
    "rows-pretty.jsonl": "\n".join(json.dumps(row, indent=1) for row in OBJECTS),
    "list.json": json.dumps(OBJECTS, indent=2),
    "wrapped.json": json.dumps({"title": "Tickets", "data": OBJECTS}),
    "by-id.json": json.dumps(dict(enumerate(OBJECTS))),
    "columns.json": json.dumps({"text": TEXTS, "label": LABELS}),
    "pandas.json": json.dumps({"text": dict(enumerate(TEXTS)), "label": dict(enumerate(LABELS))}),
    "split.json": json.dumps({"columns": ["text", "label"], "data": ROWS}),
    "table.json": json.dumps({"schema": {"fields": [{"name": "text"}]}, "data": OBJECTS}),
    "tmn.txt": "".join(f"{text}######{label}\n" for text, label in ROWS),
    "rows.parquet": parquet(OBJECTS),
    "book.xlsx": workbook(Notes=[["Read me"]], Data=[["Tickets"], [], ["text", "label"], *ROWS]),
    "margin.xlsx": workbook(Data=[["text", "label"], [*ROWS[0], None, "check"], *ROWS[1:]]),
}


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_rows_from_a_file_and_a_pipe(name, write, read, monkeypatch):
    path = write(name, FILES[name])
    assert read(path) == ROWS
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    assert read("-") == ROWS


@pytest.mark.parametrize(
    ("encoding", "rows"),
    [
        ("cp1252", ROWS),
        ("gb18030", [("股市今天大涨", "财经"), ("中国队赢得比赛", "体育")]),
        ("cp1251", [("Я потерял свою карту вчера", "карта"), ("Где находится мой заказ", "заказ")]),
        ("cp932", [("カードをなくしてしまいました", "カード"), ("注文はどこですか", "注文")]),
    ],
)
def test_legacy_encodings_are_detected_and_named(encoding, rows, write, read):
    path = write("a.csv", delimited(rows).encode(encoding))
    with pytest.warns(TMNWarning, match="--encoding"):
        assert read(path) == rows
    assert read(path, encoding=encoding) == rows


def test_an_accent_far_into_a_file_decides_its_encoding(write, read):
    rows = [("plain words " * 10, "a")] * 1000 + [("café au lait", "b")]
    with pytest.warns(TMNWarning, match="cp1252"):
        assert read(write("a.csv", delimited(rows).encode("cp1252")))[-1] == rows[-1]


def test_fasttext(write, read):
    path = write("a.train", "__label__a __label__b both of them\nat the end __label__b\nnone\n")
    assert read(path) == [("both of them", "a", "b"), ("at the end", "b"), ("none",)]


def test_parquet_maps_and_structs_are_cats(tmp_path, read):
    cats = [{"a": 1.0}, {"b": 1.0}]
    for kind in (None, pyarrow.map_(pyarrow.string(), pyarrow.float64())):
        table = pyarrow.table({"text": ["x", "y"], "cats": pyarrow.array(cats, kind)})
        pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
        assert read(tmp_path / "a.parquet") == [("x", "a"), ("y", "b")]


def test_excel_labels_are_read_as_shown(tmp_path, read):
    book = openpyxl.Workbook()
    for row in [["text", "label"], ["an agent", 7], ["a year", 2024.0]]:
        book.active.append(row)
    book.active["B2"].number_format = "000"
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx") == [("an agent", "007"), ("a year", "2024")]


def test_a_sheet_can_be_chosen(write, read):
    path = write("a.xlsx", workbook(A=[["text", "label"], *ROWS], B=[["text", "label"], ROWS[1]]))
    assert read(path, sheet="b") == [ROWS[1]]
    with pytest.raises(TMNError, match=r"--sheet one of.*'A', 'B'"):
        read(path, sheet="C")


def test_stray_quotes_swallow_no_rows(write, read):
    rows = [('"Up" wins a prize', "film"), ('"never closed', "odd"), ('six feet 2"', "sport")]
    assert read(write("a.tsv", "text\tlabel\n" + "\n".join(map("\t".join, rows)))) == rows
    assert read(write("a.csv", 'text,label\n"Up" wins a prize,"film"\n')) == rows[:1]


def test_a_label_that_is_also_a_column_name_makes_no_header(write, read):
    rows = [("how so", "question"), ("all fine", "review"), ("why not", "question")]
    assert read(write("a.csv", delimited(rows, None))) == rows


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text,label\nok,a\nno, quotes,b\n", "line 3: this row has 3 cells"),
        ("a.csv", "one text,a\ntwo texts,a\nno, quotes,b\n", "line 3: this row has 3 cells"),
        ("a.csv", 'text,label\n"open,a\nmore,b\n', "line 2: a quote"),
        ("a.csv", f"text,label\n{'x' * 1_000_001},a\n", "line 2: .*limit is 1,000,000"),
        ("a.jsonl", jsonl(OBJECTS) + '{"text": \n', "line 6: .*not valid JSON"),
        ("a.json", '[\n{"text": "a"},\n{"text" "b"}]', "line 3: .*not valid JSON"),
        ("a.json", json.dumps(OBJECTS)[:-1], "not valid JSON"),
        ("a.json", "[" * 100_000, "more than 200 levels"),
        ("a.json", json.dumps({"train": OBJECTS, "test": OBJECTS}), "several lists"),
        ("a.csv.gz", FILES["packed.csv.gz"][:-20], "damaged"),
        ("a.xlsx", FILES["book.xlsx"][:-200], "not a readable Excel"),
        ("a.xls", b"\xd0\xcf\x11\xe0" + bytes(100), "save it again as .xlsx"),
        ("a.parquet", FILES["rows.parquet"][:-20], "not a readable Parquet"),
        ("a.spacy", b"nonsense", "not a readable .spacy"),
        ("a.pdf", b"%PDF-1.7", "not a table"),
        ("a.csv", "", "no row with text"),
    ],
    ids=lambda value: "bytes" if isinstance(value, bytes) else ascii(value)[:20],
)
def test_faults_are_named(name, content, message, write, read):
    with pytest.raises(TMNError, match=f"{name}.*{message}"):
        read(write(name, content))


@pytest.mark.parametrize("name", ["a.txt", "a.json"])
def test_an_endless_row_is_refused(name, write, read, monkeypatch):
    monkeypatch.setattr(source, "MAX_ROW_CHARS", 1000)
    monkeypatch.setattr("spacy_tmn.data.formats.MAX_JSON_CHARS", 1000)
    with pytest.raises(TMNError, match="has over 1,000 characters"):
        read(write(name, '"' + "x" * 200_000))


@quick
@given(
    texts=st.lists(st.text('ab é财\n",;\t|\u2028', max_size=12), min_size=1, max_size=6),
    delimiter=st.sampled_from(",;\t"),
    chunk=st.integers(4, 40),
)
def test_texts_survive_any_chunking(texts, delimiter, chunk, write, monkeypatch):
    monkeypatch.setattr(source, "_CHUNK_BYTES", chunk)
    rows = [(text, "x") for text in texts]
    files = {
        "csv": delimited(rows, delimiter=delimiter, lineterminator="\r\n"),
        "jsonl": jsonl({"text": text} for text in texts),
        "json": json.dumps([{"text": text} for text in texts], ensure_ascii=False),
    }
    for format, content in files.items():
        options = ReadOptions(format=format, quotes=True if delimiter == "\t" else None)
        with open_table(write("a", content), options, labelled=False) as table:
            assert [record.fields["text"] for record in table] == texts


@quick
@given(
    name=st.sampled_from(sorted(FILES)), at=st.floats(0, 1), junk=st.binary(min_size=1, max_size=4)
)
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_file_is_read_or_refused_but_never_crashes(name, at, junk, write, read):
    data = write(name, FILES[name]).read_bytes()
    cut = int(at * len(data))
    for damaged in (data[:cut], data[:cut] + junk + data[cut + len(junk) :]):
        try:
            read(write(name, damaged))
        except TMNError as error:
            assert name in str(error)


def test_damaged_utf_8_gets_a_warning_and_then_its_line(write, read):
    file = write("a.csv", ("text,label\n" + "财经,a\n" * 99).encode() + b"\xff,b")
    with pytest.warns(TMNWarning, match="--encoding"):
        read(file)
    with pytest.raises(TMNError, match="line 101: this is not valid utf-8"):
        read(file, encoding="utf-8")
