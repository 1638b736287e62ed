"""Files that were once misread in silence, and others of their kinds. All are made up."""

import gzip
import io
import json
import mailbox
import sys
import zipfile
from email.message import EmailMessage
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
import xlwt

from spacy_tmn import ReadOptions, TMNError, TMNWarning, convert
from spacy_tmn.data import spreadsheets
from spacy_tmn.data.labels import read_label_names
from spacy_tmn.data.rows import read_rows
from spacy_tmn.data.table import open_table
from tests.data.test_formats import ROWS, delimited, jsonl, workbook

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


def test_marks_of_a_missing_label_are_asked_about(read):
    path = CASES / "missing_label_words.csv"
    with pytest.raises(TMNError, match=r"--missing-label='NaN'.*--real-label='NaN'"):
        read_rows(path)
    marks = ("nan", "None", "NULL", "N/A", "#N/A", "\\N")
    assert len(read_rows(path, ReadOptions(real_labels=marks)).labels) == 8
    data = read_rows(path, ReadOptions(missing_labels=marks))
    assert (data.labels, data.summary.n_unlabelled) == (["billing", "delivery"], 6)


@pytest.mark.parametrize("mark", ["NaN", "NULL", "#N/A", "NA", "None", "-1.0"])
def test_a_mark_is_asked_about_among_labels_and_parents(mark, write, tmp_path):
    rows = [("one", "a", "p"), ("two", "b", mark), ("three", "b", mark)]
    path = write("a.csv", delimited(rows, ("text", "label", "team")))
    for column in ("label_column", "parent_column"):
        with pytest.raises(TMNError, match=f"is '{mark}' .2 times from line 3. a label"):
            read_rows(path, ReadOptions(**{column: "team"}))
    for answer, parents in [("missing_labels", {}), ("real_labels", {"b": mark})]:
        options = ReadOptions(parent_column="team", **{answer: (mark,)})
        assert convert(path, tmp_path / "out", options=options).parents == {"a": "p"} | parents


def test_minus_one_is_a_label_on_a_scale(write):
    rows = [(f"text {n}", n % 3 - 1) for n in range(9)]
    assert read_rows(write("a.csv", delimited(rows))).labels == ["-1", "0", "1"]


def test_a_whole_number_is_one_label_with_or_without_a_fraction(write):
    assert read_rows(CASES / "labels_1_and_1.0.csv").labels == ["0", "1"]
    data = read_rows(write("a.csv", "text,label\nx,1\ny,007\nz,7\nw,1.5\n"))
    assert data.respelled(["1.0", "7.0"]).labels == ["007", "1.0", "1.5", "7.0"]


def test_a_quoted_cell_with_a_tab_is_one_cell(read):
    assert read(CASES / "quoted_multiline_with_tab.tsv") == [
        ("order:\nA12\t2 items\nthanks", "returns"),
        ("charged twice", "billing"),
    ]


def test_two_stray_quotes_in_tsv_are_asked_about(read):
    path = CASES / "stray_quote_then_unlabelled.tsv"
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


def test_a_stream_may_leave_ascii_late(monkeypatch):
    def read(codec, **options):
        data = ("plain words\n" * 30_000 + "café\n").encode(codec)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return texts("-", **options)[-1]

    assert read("utf-8") == read("cp1252", encoding="cp1252") == "café"
    with pytest.raises(TMNError, match=r"line 30001: .*--encoding"):
        read("cp1252")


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


def test_a_sheet_beyond_excels_rows_is_refused(write):
    with pytest.raises(TMNError, match="spans over"):
        texts(write("a.xlsx", with_cell_at("A2000000000")))


@pytest.mark.parametrize(("address", "value"), [("AF1048576", None), ("AB1000000", "stray")])
def test_a_far_cell_brings_no_million_rows(address, value, tmp_path, read):
    book = openpyxl.Workbook()
    for row in [("text", "label"), *ROWS]:
        book.active.append(row)
    book.active[address] = value
    book.active[address].fill = openpyxl.styles.PatternFill("solid", "FFFF00")
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx") == ROWS
    assert len(texts(tmp_path / "a.xlsx")) == len(ROWS) + bool(value)


def test_a_workbook_that_unpacks_to_too_much_is_refused(write, monkeypatch):
    monkeypatch.setattr(spreadsheets, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(TMNError, match="unpacks to over 1,000 bytes"):
        texts(write("a.xlsx", with_cell_at("A2")))


def test_huge_texts_are_refused_before_many_are_read(write):
    row = gzip.compress(json.dumps({"text": "x" * 6_000_000}).encode() + b"\n", 1)
    with pytest.raises(TMNError, match=r"line 1: .*limit is 1,000,000"):
        texts(write("a.jsonl.gz", row * 4 + b"never read"))


def test_a_line_of_commas_is_refused(write):
    with pytest.raises(TMNError, match=r"line 2: .*over 500,000 cells"):
        texts(write("a.csv", "text,label\n" + "," * 600_000))


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("iso8859-2", "Przesyłka nie dotarła, proszę o zwrot pieniędzy, ściągnięto je dwa razy"),
        ("cp850", "Die Lieferung für München kam zu spät, ich möchte größere Schuhe"),
    ],
)
def test_code_pages_that_spreadsheets_seldom_save(encoding, text, write):
    with pytest.warns(TMNWarning, match="--encoding"):
        assert texts(write("a.csv", delimited([(text, "a")]).encode(encoding))) == [text]


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    "body",
    [
        "Steps\nsee above, thanks\nThanks, Ann",
        "Table:\n| title | description | category |\n| a | b | c |",
        "###### Version\n###### System\n###### Log",
        "a long log\n" * 700 + "end, at last",
    ],
    ids=["commas", "table", "headings", "long"],
)
def test_valid_csv_with_cells_of_several_lines(body, delimiter, write):
    rows = [("Crash", body), ("Thanks", "see above"), ("Slow", body)]
    path = write("a.csv", delimited(rows, ("title", "body"), delimiter=delimiter))
    assert texts(path) == ["\n".join(row) for row in rows]


def test_a_quoted_row_of_the_wrong_width_is_asked_about(write):
    with pytest.raises(TMNError, match="--no-quotes"):
        texts(write("a.csv", 'text,label,id\n"never,a,1\nagain,b,15"\n'))


def test_a_header_of_several_rows(write, read):
    top = [("Start Date", "What went wrong?", "Category"), ('{"ImportId": "x"}',) * 3]
    rows = [(f"2026-03-0{n}", *row) for n, row in enumerate(ROWS, 1)]
    columns = {"text_columns": ("Q1",), "label_column": "Q2"}
    path = write("a.csv", delimited(top + rows, ("StartDate", "Q1", "Q2")))
    with pytest.raises(TMNError, match="--header-rows 3"):
        texts(path)
    assert read(path, header_rows=3) == read(path, header_rows=3, **columns) == ROWS
    path = write("a.xlsx", workbook(A=[("StartDate", "Q1", "Q2"), top[0], *rows]))
    with pytest.raises(TMNError, match="--header-rows 2"):
        read(path, **columns)
    assert read(path, header_rows=2) == ROWS


@pytest.mark.parametrize("second", ["row,text,label,model_guess", "Row, Text ,LABEL,id"])
def test_a_pasted_header_is_skipped(second, write, read):
    content = "row,text,label,id\n1,lost card,a,7\n{}\n2,late parcel,b,a\n"
    assert read(write("a.csv", content.format(second))) == [
        ("lost card", "a"),
        ("late parcel", "b"),
    ]
    with pytest.raises(TMNError, match=r"line 3: .*another order"):
        read(write("a.csv", content.format("row,label,text,id")))


@pytest.mark.parametrize("name", [None, "Labels", "labels"])
def test_columns_of_one_name_all_hold_labels(name, write, read):
    path = write("a.csv", "text,Labels,Labels,Labels\none,a,b,c\ntwo,,b,\nthree,,,\n")
    assert read(path, label_column=name) == [("one", "a", "b", "c"), ("two", "b"), ("three",)]


def test_choices_among_plain_labels(write, read):
    rows = [("one", "a"), ("two", '{"choices": ["a", "b"]}')]
    assert read(write("a.csv", delimited(rows))) == [("one", "a"), ("two", "a", "b")]


@pytest.mark.parametrize(
    "cell", [{"id": 7, "name": "bug"}, [{"url": "x", "name": "bug", "a": None}]]
)
def test_labels_that_are_objects_name_their_remedy(cell, write, read):
    files = {
        "a.jsonl": jsonl([{"text": "it fails", "labels": cell}]),
        "a.csv": delimited([("it fails", json.dumps(cell))], ("text", "labels")),
    }
    for path in (write(*file) for file in files.items()):
        with pytest.raises(TMNError, match=r"--label-column labels\.name"):
            read(path)
        assert read(path, label_column="labels.name") == [("it fails", "bug")]


def test_parquet_class_labels_get_their_names(tmp_path, read):
    from datasets import ClassLabel, Dataset, Sequence

    classes = ClassLabel(names=["late", "lost"])
    table = Dataset.from_dict({"text": ["x", "y"], "label": [1, -1], "tags": [[0, 1], [0]]})
    table = table.cast_column("label", classes).cast_column("tags", Sequence(classes))
    table.to_parquet(path := tmp_path / "a.parquet")
    assert read(path, label_column="label") == [("x", "lost"), ("y",)]
    assert read(path, label_column="tags") == [("x", "late", "lost"), ("y", "late")]


@pytest.mark.parametrize("name", ["a.yaml", "a.yml.gz", "a.txt"])
def test_yaml_is_refused(name, write):
    path = write(name, "version: 3\nrows:\n- text: lost card\n  label: a\n")
    with pytest.raises(TMNError, match=r"YAML.*csv, tsv, excel"):
        texts(path)
    assert len(texts(path, format="lines")) == 4


@pytest.mark.parametrize(
    "pair", [("biling", "billing"), ("website app", "website_app"), ("refnud", "refund")]
)
def test_labels_that_are_nearly_the_same_get_a_warning(pair, write, read):
    with pytest.warns(TMNWarning, match=r"'{}' \(1 rows\) and '{}'".format(*pair)):
        read(write("a.csv", delimited(zip(("one", "two"), pair, strict=True))))


@pytest.mark.filterwarnings("error")
def test_labels_that_differ_on_purpose_get_none(write):
    labels = ["level_1", "level_2", "grade a", "grade b", "cat", "car", "c", "c++", "1.5", "15"]
    same = ["Grade  A", "\u200bcat", "ｃａｒ"]
    path = write("a.csv", delimited(("some text", label) for label in labels + same))
    assert read_rows(path).labels == sorted(labels)


@pytest.mark.parametrize("column", ["repo", "Category"])
def test_a_column_that_is_taken_for_labels_is_named_with_the_way_out(column, write, tmp_path):
    path = write("a.csv", delimited([(text, "web") for text, _ in ROWS], ("text", column)))
    with pytest.raises(TMNError, match=f"only the label.*'{column}'.*--ignore-labels"):
        convert(path, tmp_path / "out", lang="xx")
    summary = read_rows(path, require_labels=False, guess_labels=True).summary
    assert f"'{column}' (if wrong" in str(summary) and "--ignore-labels" in str(summary)
    assert read_rows(path, ReadOptions(ignore_labels=True), require_labels=False).labels == []


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "name,description\nbilling,about money\nlate,\n"),
        ("a.csv", "Our labels\n\nid;Description;Labels\n1;about money;billing\n2;;late\n"),
        ("a.csv", "billing,about money\nlate\n"),
        ("a.txt", "Team,Description\nbilling,about money\nlate,\n"),
        ("a.txt", "billing\tabout money\nlate\n"),
        ("a.txt", "label\tdescription\nbilling\tabout money\nlate\t\n"),
        ("a.xlsx", workbook(A=[["billing", "about money"], ["late"]])),
        ("a.json", '[{"name": "billing", "description": "about money"}, {"name": "late"}]'),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_label_names_with_descriptions(name, content, write):
    assert read_label_names(write(name, content)) == {"billing": "about money", "late": ""}


@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
def test_label_names_in_one_column(name, write):
    assert list(read_label_names(write(name, "labels\nbilling\nname\n"))) == ["billing", "name"]


MESSAGES = [{"role": "assistant", "content": "Hello"}, {"role": "user", "content": "It is late"}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", jsonl([{"messages": MESSAGES}])),
        ("a.csv", delimited([(json.dumps(MESSAGES), "a")], ("messages", "label"))),
        ("a.csv", delimited([(repr(MESSAGES), "a")], ("messages", "label"))),
    ],
    ids=["jsonl", "json in csv", "python in csv"],
)
def test_a_list_of_messages_names_its_key(name, content, write):
    path = write(name, content)
    with pytest.raises(TMNError, match=r"--text-column messages\.content\.$"):
        texts(path, text_columns=("messages",))
    assert texts(path, text_columns=("messages.content",)) == ["Hello It is late"]


@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
@pytest.mark.parametrize("line", ["question, feedback", "text,label", "title; body"])
@pytest.mark.parametrize("at", [1, 7, 14, 15])
def test_a_line_that_could_be_a_header_is_a_text(name, line, at, write):
    lines = [f"my parcel {n} is late" for n in range(15)]
    lines.insert(at, line)
    assert texts(write(name, "\n".join(lines))) == lines


def test_a_guess_never_drops_more_rows_than_it_keeps(write):
    lines = [*(f"my parcel {n} is late" for n in range(14)), "question, feedback", "yes, please"]
    assert texts(write("a.txt", "\n".join(lines))) == lines
    short = ["no receipt", "question, feedback", "is it late", "yes, please", "thanks, Ann"]
    assert texts(write("a.txt", "\n".join(short))) == short
    path = write("a.xlsx", workbook(A=[line.split(", ") for line in lines]))
    with pytest.raises(TMNError, match="--header or --no-header"):
        texts(path)


def test_mail(tmp_path):
    box, body = mailbox.mbox(tmp_path / "Inbox"), "Schön wär's.\nFrom now on, no."
    for number in range(40):
        mail = EmailMessage()
        mail["Subject"], mail["From"] = f"Größe {number % 2}", "shop@example.com"
        mail.set_content(body, charset=["utf-8", "latin-1"][number % 2], cte="quoted-printable")
        mail.add_alternative("<p>The same in HTML</p>", subtype="html")
        mail.add_attachment(b"%PDF", "application", "pdf")
        box.add(mail)
    box.close()
    assert texts(tmp_path / "Inbox") == [f"Größe {n % 2}\n{body}" for n in range(40)]
    assert read_rows(tmp_path / "Inbox", require_labels=False, guess_labels=True).labels == []
    (tmp_path / "a.eml").write_bytes(
        "From: <@>\nSubject: Hi\nContent-Type: text/html\n\né".encode()
    )
    assert texts(tmp_path / "a.eml") == ["Hi\né"]


def test_an_apostrophe_in_a_users_file_stays(write):
    cells = ["'-foo'", "'=1", "'@home' is a phrase"]
    path = write("a.csv", "\ufeff" + delimited([(cell, "a") for cell in cells]))
    assert texts(path) == cells


@pytest.mark.parametrize("header", ["text,label", "Subject,Comment,Body", "Ticket no,Their words"])
def test_a_header_alone_has_no_rows(header, write, read):
    with pytest.raises(TMNError, match="no rows"):
        read(write("a.csv", header + "\n"))


def test_a_dash_in_cp1252(write):
    rows = ['<meta charset="iso-8859-1"> Où est mon café?', "pages 3 – 5"]
    with pytest.warns(TMNWarning, match="cp1252"):
        assert texts(write("a.txt", "\n".join(rows).encode("cp1252"))) == rows


def test_a_merged_label_is_that_of_each_row(tmp_path, read):
    book = openpyxl.Workbook()
    for row in [("label", "text"), ("a", "one"), (None, "two"), (None, "three")]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx") == [("one", "a"), ("two", "a"), ("three",)]


def test_a_folder_is_read_as_one_file(write, read, tmp_path):
    write("1.csv", "text,label\n")
    write("2.csv", delimited(ROWS[:2]))
    write("3.csv", "")
    write("4.jsonl", jsonl({"body": text, "category": label} for text, label in ROWS[2:4]))
    write("5.xlsx", workbook(A=[("label", "text"), ROWS[4][::-1], ("a", None)]))
    assert read(tmp_path) == ROWS
    data = read_rows(tmp_path)
    assert [record.number for record in data.records] == [1, 2, 3, 4, 5]
    assert f"line 3 of {tmp_path / '5.xlsx'}" in str(data.summary)
    with pytest.raises(TMNError, match="lies in the input folder"):
        convert(tmp_path, tmp_path / "corpus")
