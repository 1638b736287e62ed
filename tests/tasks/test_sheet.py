"""The sheet of labels, as `label` and `suggest` change it."""

import random
import zipfile
from concurrent.futures import ThreadPoolExecutor

import openpyxl
import pytest
import xlsxwriter

import spacy_tmn
from spacy_tmn import ReadOptions, TMNError
from spacy_tmn.data.rows import read_rows
from spacy_tmn.data.sheet import Answer, Sheet
from spacy_tmn.data.writers import write_table

SUFFIXES = ["csv", "xlsx", "jsonl", "parquet"]


@pytest.fixture
def file(sample_rows, tmp_path):
    rows = [{"text": row["text"], "shop": "North"} for row in sample_rows[:60]]
    write_table(rows, tmp_path / "in.csv", "csv")
    return tmp_path / "in.csv"


@pytest.fixture
def open_sheet(file):
    return lambda path: Sheet(path, read_rows(file, require_labels=False), ReadOptions())


def give(sheet, text, labels, previous=None):
    return sheet.save([Answer(text, labels, previous, "suggested", "")])


def answers_of(sheet):
    return {text: entry.labels for text, entry in sheet.entries.items()}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_any_answer_is_read_back_as_it_was_given(suffix, open_sheet, tmp_path):
    sheet = open_sheet(path := tmp_path / f"sheet.{suffix}")
    given = dict(enumerate([["a"], ["a", "b|c"], [], ["=1+1"], ['["x"]'], ["007"], ["{'a': 3}"]]))
    for text, labels in given.items():
        give(sheet, text, labels)
    give(sheet, 0, None, ["a"])
    sheet.rename("a", "z")
    assert answers_of(open_sheet(path)) == given | {0: None, 1: ["z", "b|c"]}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_writers_under_several_names_keep_every_answer_they_accept(suffix, open_sheet, tmp_path):
    path = tmp_path / f"sheet.{suffix}"
    (link := tmp_path / f"link.{suffix}").symlink_to(path)
    (tmp_path / "folder").symlink_to(tmp_path)
    names = [path, link, tmp_path / "folder" / path.name]

    def give_some(writer):
        sheet, label = open_sheet(names[writer]), [f"writer {writer}"]
        texts = random.Random(writer).sample(range(20), 12)
        return [(text, label) for text in texts if not give(sheet, text, label)]

    with ThreadPoolExecutor() as pool:
        accepted = [answer for answers in pool.map(give_some, range(3)) for answer in answers]
    assert sorted(answers_of(open_sheet(path)).items()) == sorted(accepted)


def test_a_sheet_that_is_open_linked_or_on_a_full_disk_is_left_as_it_is(
    open_sheet, tmp_path, monkeypatch
):
    path = tmp_path / "sheet.csv"
    (tmp_path / "link.csv").symlink_to(path)
    sheet = open_sheet(tmp_path / "link.csv")
    give(sheet, 0, ["a"])
    (marker := tmp_path / ".~lock.sheet.csv#").touch()
    with pytest.raises(TMNError, match="locked by another program"):
        give(sheet, 1, ["b"])
    marker.unlink()
    (second_name := tmp_path / "second.csv").hardlink_to(path)
    with pytest.raises(TMNError, match="hard link"):
        give(sheet, 1, ["b"])
    second_name.unlink()

    def fail(file):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(TMNError, match="No space"):
        patch.setattr("os.fsync", fail)
        give(sheet, 1, ["b"])
    assert answers_of(open_sheet(path)) == {0: ["a"]}
    give(sheet, 1, ["b"])
    assert answers_of(open_sheet(path)) == {0: ["a"], 1: ["b"]}


@pytest.mark.parametrize(
    "remove",
    [
        lambda path: path.unlink(),
        lambda path: path.write_text(""),
        lambda path: path.parent.rename(path.parent.with_name("elsewhere")),
    ],
)
def test_a_sheet_that_is_gone_is_not_started_again(remove, open_sheet, tmp_path):
    sheet = open_sheet(path := tmp_path / "work" / "sheet.csv")
    give(sheet, 0, ["a"])
    remove(path)
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(TMNError, match="moved, deleted or emptied"):
        give(sheet, 1, ["b"])
    assert sorted(tmp_path.rglob("*")) == before


def test_the_sheet_gets_the_inputs_labels_once_and_keeps_its_own(file, open_sheet, tmp_path):
    sheet = open_sheet(path := tmp_path / "sheet.csv")
    give(sheet, 0, ["mine"])
    give(sheet, 1, None)
    rows = [record.fields for record in read_rows(file, require_labels=False).records]
    write_table([row | {"label": "given" * (n < 3)} for n, row in enumerate(rows)], file, "csv")
    sheet = open_sheet(path)
    sheet.save(sheet.missing_input_labels())
    assert not sheet.missing_input_labels()
    assert answers_of(open_sheet(path)) == {0: ["mine"], 1: ["given"], 2: ["given"]}


@pytest.mark.parametrize("header", ["text,label", "Text,Label,Row,Picked"])
def test_a_persons_own_csv_keeps_texts_that_look_like_formulas(header, open_sheet, tmp_path):
    texts, padding = ["@shop hello", "'-foo'", "=1+1"], "," * header.count(",")
    path = tmp_path / "sheet.csv"
    path.write_text("\n".join([header, *(text + padding for text in texts)]))
    sheet = open_sheet(path)
    for text in list(sheet.entries):
        give(sheet, text, ["-ve"])
    rows = read_rows(path).rows
    assert [(row.text, row.labels) for row in rows] == [(text, ["-ve"]) for text in texts]


def test_a_sheet_of_an_earlier_release_opens_whole(file, open_sheet, tmp_path):
    file.write_text("text\n+44 20 7946 0000\n@shop hi\n-\n")
    (path := tmp_path / "sheet.csv").write_text(
        "row,text,label,model_guess,picked\n"
        "1,'+44 20 7946 0000,'-,,random\n"
        '2,\'@shop hi,"[""a"", ""NA""]",a|NA,searched\n'
        "3,'-,,,suggested\n",
        "utf-8-sig",
    )
    give(open_sheet(path), 2, ["b"])
    assert answers_of(open_sheet(path)) == {0: ["-"], 1: ["a", "NA"], 2: ["b"]}


def write_workbook(path, decorate):
    """Write two labelled rows under a title, with a note beside them."""
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Guide").write("A1", "Read me")
        sheet = book.add_worksheet("My rows")
        sheet.write("B1", "March")
        for number, cells in enumerate(
            [["Text", "Label"], ["lost card", "a", "a note"], ["late parcel", "b"]], 3
        ):
            sheet.write_row(f"B{number}", cells)
        decorate(sheet)
    return path


TABLE = {"columns": [{"header": "Text"}, {"header": "Label"}]}


def test_an_excel_table_grows_over_new_rows_and_columns(file, tmp_path):
    path = write_workbook(tmp_path / "sheet.xlsx", lambda sheet: sheet.add_table("B3:C5", TABLE))
    for _ in range(2):
        spacy_tmn.suggest(file, path, n=3, teacher="none")
    sheet = openpyxl.load_workbook(path)["My rows"]
    (table,) = sheet.tables.values()
    assert table.ref == table.autoFilter.ref == "B3:H11"
    assert (sheet.max_row, sheet.max_column, sheet["D4"].value) == (11, 8, "a note")
    assert table.column_names == [cell.value for cell in sheet[3][1:]]
    assert len({column.id for column in table.tableColumns}) == 7


def test_a_plain_filter_grows_too(file, tmp_path):
    path = write_workbook(tmp_path / "sheet.xlsx", lambda sheet: sheet.autofilter("B3:C5"))
    spacy_tmn.suggest(file, path, n=3, teacher="none")
    assert openpyxl.load_workbook(path)["My rows"].auto_filter.ref == "B3:H8"
    with zipfile.ZipFile(path) as book:
        assert b"'My rows'!$B$3:$H$8" in book.read("xl/workbook.xml")


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"B3:C6": TABLE | {"total_row": True}}, "Total Row"),
        ({"B3:C5": TABLE, "F3:F4": {}}, "would grow into"),
    ],
)
def test_a_table_with_no_room_is_left_as_it_is(tables, message, file, tmp_path):
    path = write_workbook(
        tmp_path / "sheet.xlsx", lambda sheet: [sheet.add_table(*item) for item in tables.items()]
    )
    before = path.read_bytes()
    with pytest.raises(TMNError, match=message):
        spacy_tmn.suggest(file, path, n=3, teacher="none")
    assert path.read_bytes() == before
