"""What we write is read back unchanged, and replaces nothing that it should not."""

import csv
import errno
import importlib
import os
import sys
from pathlib import Path

import openpyxl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from spacy_tmn import ReadOptions, TMNError
from spacy_tmn.data.sheet import update_sheet
from spacy_tmn.data.table import open_table
from spacy_tmn.data.writers import choose_format, write_table
from tests.data.test_formats import delimited, quick

PIECES = [
    *"'\"=+-@＝ ,;|\t\r\n1.aé财\x01\x1b\u202b\uffff",
    "_x0041_",
    "<r>",
    "</r>",
    "{=1}",
    "http://a",
]
cells = st.lists(st.sampled_from(PIECES) | st.characters(min_codepoint=32, codec="utf-8")).map(
    "".join
)
ROWS = [{"text": "lost card", "label": "a"}]


def save(rows, path):
    write_table(rows, path, choose_format(path))
    return path


def fields(path, **options):
    with open_table(path, ReadOptions(**options), labelled=False) as table:
        return [record.fields for record in table]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl", "parquet"])
@quick
@given(texts=st.lists(cells, min_size=1, max_size=4))
@example(texts=["@shop hi", "-ve", "'=1", "''+a", "'-1", "-1.5", "'tis", "_x0041_\u202b\uffff\r\n"])
def test_any_text_comes_back_and_is_never_a_formula(suffix, texts, tmp_path):
    rows = [{"label": "a", "text": text, "row": "1", "picked": "random"} for text in texts]
    path = save(rows, tmp_path / f"a.{suffix}")
    update_sheet(path, choose_format(path), rows)
    assert fields(path, text_columns=("text",)) == rows * 2
    if suffix == "xlsx":
        assert "f" not in {cell.data_type for cell in openpyxl.load_workbook(path).active["B"]}
    if suffix == "csv":
        with path.open(encoding="utf-8", newline="") as file:
            for _, cell, *_ in csv.reader(file):
                if cell.lstrip().startswith(tuple("=+-@＝")):
                    assert not set(cell) & set("=@＝|a")


def test_numbers_and_dashes_get_no_apostrophe(tmp_path):
    kept, escaped = ["+44 20 7946 0000", "-1,5", "-", "+1 (555) 010-99"], ["-2+3", "+A1", "=1"]
    path = save([{"cell": cell} for cell in kept + escaped], tmp_path / "a.csv")
    with path.open(encoding="utf-8", newline="") as file:
        found = [cell for (cell,) in csv.reader(file)]
    assert found == ["\ufeffcell", *kept, *(f"'{cell}" for cell in escaped)]


@quick
@given(
    rows=st.lists(st.lists(cells, min_size=3, max_size=3), min_size=1, max_size=5),
    names=st.sampled_from([("text", "label", "id"), ("Nr", "Anliegen", "Team")]),
    delimiter=st.sampled_from(",;|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_table_that_csv_writes_is_read_back(rows, names, delimiter, quoting, write):
    rows = [[cell.lstrip("\ufeff") for cell in row] for row in rows]
    dialect = {"delimiter": delimiter, "quoting": quoting, "lineterminator": "\r\n"}
    path = write("a.csv", delimited(rows, names, **dialect))
    found = fields(path, text_columns=names[:1], encoding="utf-8")
    assert found == [dict(zip(names, row, strict=True)) for row in rows]


def test_empty_objects_in_parquet(tmp_path):
    path = save([{"text": "a", "meta": {}, "deep": [{"a": {}}]}], tmp_path / "a.parquet")
    assert fields(path) == [{"text": "a", "meta": "{}", "deep": '[{"a": {}}]'}]


def test_a_cell_too_long_for_excel_is_named(tmp_path):
    with pytest.raises(TMNError, match=r"Row 7 .* 'text'.*\.csv"):
        save([{"row": 7, "text": "😀" * 20_000}], tmp_path / "a.xlsx")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="needs modes and resource limits")
class TestOnPosix:
    def test_the_mode_is_kept(self, tmp_path):
        save(ROWS, tmp_path / "a.csv").chmod(0o600)
        assert save(ROWS, tmp_path / "a.csv").stat().st_mode & 0o777 == 0o600

    @pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
    @pytest.mark.parametrize("n_rows", [30, 3000])
    @pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
    def test_a_full_disk_gives_one_message(self, suffix, n_rows, tmp_path):
        import resource

        rows = [{"text": os.urandom(20).hex()} for _ in range(n_rows)]
        path = save(rows, tmp_path / f"a.{suffix}")
        before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            with pytest.raises(TMNError, match="Free some space"):
                save(rows, path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_the_result_is_kept_if_the_output_is_open_elsewhere(tmp_path, monkeypatch):
    path, replace = save(ROWS * 2, tmp_path / "a.xlsx"), Path.replace

    def as_on_windows(new, target):
        if target == path:
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(new, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    with pytest.raises(TMNError, match="open in another program") as caught:
        save(ROWS, path)
    (kept,) = tmp_path.glob("a-*.xlsx")
    assert (fields(kept), fields(path)) == (ROWS, ROWS * 2) and str(kept) in str(caught.value)


def test_a_closed_pipe_is_quiet_on_windows_too(tmp_path, monkeypatch):
    app = importlib.import_module("spacy_tmn.cli.app")
    monkeypatch.setattr(app, "_CLOSED_PIPE", {errno.EINVAL})
    with (tmp_path / "out").open("w") as stdout, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stdout)
        with app.until_pipe_closes():
            raise OSError(errno.EINVAL, "Invalid argument")
        with pytest.raises(OSError, match="bad name"), app.until_pipe_closes():
            raise OSError(errno.EINVAL, "Invalid argument", "bad name")
