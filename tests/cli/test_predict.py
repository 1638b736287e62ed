import csv
import datetime
import decimal
import io
import json
import multiprocessing.connection
import os
import signal
import sys

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
import spacy
from typer.testing import CliRunner

from spacy_tmn import HashtagRecipe, ReadOptions, TMNError, TMNWarning, predict
from spacy_tmn.cli import app
from spacy_tmn.runtime.model import Model
from tests.conftest import run_module, write_jsonl

OURS = [
    f"predicted_{name}"
    for name in ("labels", "confidence", "topic", "topic_name", "cats", "novelty")
]


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def nlp(model_dir):
    return spacy.load(model_dir)


@pytest.fixture
def source(tmp_path, sample_rows):
    return write_jsonl(tmp_path / "in.jsonl", sample_rows[:200])


def run(*args, stdin=None):
    arguments = ["predict", *map(str, args)]
    result = CliRunner().invoke(app, arguments, input=stdin, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def rows_of(nlp, source, output="out.jsonl", **settings):
    n_rows = predict(nlp, source, output, **settings)
    with open(output, encoding="utf-8-sig", newline="") as file:  # noqa: PTH123
        rows = list(csv.DictReader(file) if output.endswith(".csv") else map(strict_json, file))
    assert len(rows) == n_rows
    return rows


def strict_json(line):
    return json.loads(line, parse_constant=pytest.fail)


def theirs(row):
    return {key: value for key, value in row.items() if not key.startswith("predicted_")}


def test_rows_keep_order_and_columns_and_agree_with_the_pipeline(model_dir, nlp, source):
    result = run(model_dir, source, "--batch-size", 7)
    rows = list(map(json.loads, result.stdout.splitlines()))
    assert list(map(theirs, rows)) == list(map(json.loads, source.read_text().splitlines()))
    assert "text: 'text'" in result.stderr and "200 row(s)" in result.stderr
    for row in rows:
        doc = nlp(row["text"].strip())
        top = (doc._.topic_words or [{"topic": None, "name": None}])[0]
        assert row["predicted_labels"] == doc._.predicted_labels
        assert row["predicted_cats"] == pytest.approx(doc.cats, abs=1e-4)
        assert row["predicted_confidence"] == max(row["predicted_cats"].values())
        assert (row["predicted_topic"], row["predicted_topic_name"]) == (top["topic"], top["name"])


def test_blank_lines_on_stdin_get_a_row_without_a_decision(model_dir):
    result = run(model_dir, "-", "--output-format", "csv", stdin="my card is lost\n\n  \nrefund\n")
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert [row["text"] for row in rows] == ["my card is lost", "", "  ", "refund"]
    assert [bool(row["predicted_labels"]) for row in rows[:3]] == [True, False, False]
    assert rows[1]["predicted_topic"] == ""


def test_a_table_without_rows_keeps_its_header(nlp, tmp_path):
    (tmp_path / "in.csv").write_text("id,text\n")
    assert rows_of(nlp, "in.csv") == rows_of(nlp, "in.csv", "out.csv") == []
    assert (tmp_path / "out.csv").read_text("utf-8").startswith("\ufeffid,text,predicted_labels,")


@pytest.mark.parametrize("length", [600, 1_000_001])
def test_a_text_beyond_the_limit_is_read_in_part_and_kept_whole(nlp, tmp_path, monkeypatch, length):
    monkeypatch.setattr(nlp, "max_length", 500)
    given = [{"text": ("refund please " * length)[:length] + "!"}, {"text": "hello"}]
    with pytest.warns(TMNWarning, match="1 text.* too long"):
        rows = rows_of(nlp, write_jsonl(tmp_path / "in.jsonl", given))
    assert list(map(theirs, rows)) == given and rows[0]["predicted_labels"]


@pytest.mark.parametrize("output", ["out.jsonl", "out.csv"])
def test_columns_with_our_names_are_not_lost(nlp, tmp_path, output):
    column = f"predicted_cats.{nlp.get_pipe('textcat_tmn').labels[0]}"
    given = {"text": "refund", "cats": "a", "predicted_topic": "b", "input_predicted_topic": "c"}
    source = write_jsonl(tmp_path / "in.jsonl", [{"text": "hello"}, given | {column: "d"}])
    assert theirs(rows_of(nlp, source, output)[1]) == {
        "text": "refund",
        "cats": "a",
        "input_input_predicted_topic": "b",
        "input_predicted_topic": "c",
        f"input_{column}": "d",
    }


def test_a_key_in_the_last_row_gets_a_csv_column(nlp, tmp_path):
    given = [{"text": "refund"}] * 600 + [{"text": "a\rb\nc \ud83d", "late": {"é": [1]}}]
    rows = rows_of(nlp, write_jsonl(tmp_path / "in.jsonl", given), "out.csv", batch_size=100)
    assert rows[0]["late"] == ""
    assert theirs(rows[-1]) == {"text": "a\rb\nc \\ud83d", "late": '{"é": [1]}'}
    assert theirs(rows_of(nlp, "in.jsonl")[-1]) == given[-1]


def test_parquet_values_survive_as_strict_json(nlp):
    day = datetime.date(2024, 2, 29)
    table = {
        "text": ["refund"],
        "at": [datetime.datetime(2024, 2, 29, 8, 30, tzinfo=datetime.UTC)],
        "blob": [b"\xff\x00"],
        "price": [decimal.Decimal("0.10")],
        "id": [2**63 - 1],
        "nested": [{"days": [day], "scores": [float("nan"), float("inf"), 0.5]}],
        "map": pyarrow.array([[(day, 1)]], pyarrow.map_(pyarrow.date32(), pyarrow.int8())),
    }
    pyarrow.parquet.write_table(pyarrow.table(table), "in.parquet")
    assert theirs(rows_of(nlp, "in.parquet")[0]) == {
        "text": "refund",
        "at": "2024-02-29T08:30:00+00:00",
        "blob": "/wA=",
        "price": "0.10",
        "id": 2**63 - 1,
        "nested": {"days": ["2024-02-29"], "scores": [None, "inf", 0.5]},
        "map": {"2024-02-29": 1},
    }


def test_excel_dates_and_notes_in_the_margin_survive(nlp):
    book = openpyxl.Workbook()
    for row in [("text", "day"), ("refund", datetime.date(2024, 2, 29)), ("hello", None, "note")]:
        book.active.append(row)
    book.save("in.xlsx")
    rows = rows_of(nlp, "in.xlsx", "out.csv")
    assert (rows[0]["day"], rows[1]["column_3"]) == ("2024-02-29", "note")


def test_formulas_stay_text_in_csv_only(nlp, tmp_path):
    given = {"text": "=1+1", "@key": "-cmd", "n": -1}
    source = write_jsonl(tmp_path / "in.jsonl", [given])
    escaped = {"text": "'=1+1", "'@key": "'-cmd", "n": "-1"}
    assert theirs(rows_of(nlp, source, "out.csv")[0]) == escaped
    assert theirs(rows_of(nlp, source)[0]) == given


def test_several_labels_share_a_csv_cell(multi_label_nlp, multi_label_rows, tmp_path):
    multi_label_nlp.get_pipe(multi_label_nlp.pipe_names[0]).cfg["threshold"] = 0.1
    source = write_jsonl(tmp_path / "in.jsonl", multi_label_rows[:20])
    rows, cells = rows_of(multi_label_nlp, source), rows_of(multi_label_nlp, source, "out.csv")
    assert any(len(row["predicted_labels"]) > 1 for row in rows)
    for row, flat in zip(rows, cells, strict=True):
        assert flat["predicted_labels"] == "|".join(row["predicted_labels"])
        for label, score in row["predicted_cats"].items():
            assert float(flat[f"predicted_cats.{label}"]) == pytest.approx(score, abs=1e-4)


def test_each_extension_prefix_gets_its_own_columns(model_dir, source):
    config = {"components.textcat_tmn.extension_prefix": "tmn_"}
    nlp = spacy.load(model_dir, config=config)
    nlp.add_pipe("textcat_tmn", "second", source=spacy.load(model_dir))
    row = rows_of(nlp, source)[0]
    assert list(row)[-12:] == [f"tmn_{name}" for name in OURS] + OURS
    assert row["tmn_predicted_labels"] == row["predicted_labels"] != []


def test_a_folder_is_read_in_the_order_of_its_paths(nlp, tmp_path):
    folder = tmp_path / "in"
    (folder / "b").mkdir(parents=True)
    write_jsonl(folder / "c.jsonl", [{"text": "third"}])
    pyarrow.parquet.write_table(pyarrow.table({"body": ["second"]}), folder / "b" / "0.parquet")
    write_jsonl(folder / "a.jsonl", [{"text": "first"}])
    for name in ("_SUCCESS", ".hidden.jsonl", "README.md"):
        (folder / name).write_text("not a row")
    with pytest.warns(TMNWarning, match=r"1 file.*README"):
        rows = rows_of(nlp, folder)
    assert list(map(theirs, rows)) == [{"text": "first"}, {"body": "second"}, {"text": "third"}]


def test_processes_give_the_rows_of_one(nlp, source):
    one, two = (rows_of(nlp, source, n_process=n, batch_size=9) for n in (1, 2))
    for row, other in zip(one, two, strict=True):
        for key in ("predicted_cats", "predicted_confidence", "predicted_novelty"):
            assert row.pop(key) == pytest.approx(other.pop(key), abs=1e-4)
    assert one == two


@pytest.mark.skipif(multiprocessing.get_all_start_methods()[0] != "fork", reason="needs forks")
def test_a_killed_worker_ends_the_run_without_output(nlp, source, tmp_path, monkeypatch):
    monkeypatch.setattr(Model, "run", lambda *_: os.kill(os.getpid(), signal.SIGKILL))
    with pytest.raises(TMNError, match="worker process was killed"):
        predict(nlp, source, "out.jsonl", n_process=2)
    assert list(tmp_path.iterdir()) == [source]


def test_fresh_words_are_forgotten(nlp, tmp_path):
    n_strings = len(nlp.vocab.strings)
    rows_of(nlp, write_jsonl(tmp_path / "in.jsonl", [{"text": f"new-{n}"} for n in range(100)]))
    assert len(nlp.vocab.strings) == n_strings


def test_parquet_and_excel_are_written(nlp):
    rows = [
        {"text": "=lost parcel courier\x1b", "id": 10**17, "mixed": 1},
        {"text": "", "mixed": "a"},
    ]
    for name in ("out.parquet", "out.xlsx"):
        predict(nlp, rows, name)
    first, second = pyarrow.parquet.read_table("out.parquet").to_pylist()
    assert first | rows[0] == first | {"mixed": 1}
    assert (first["predicted_labels"], second["predicted_labels"]) == (["delivery"], [])
    text, number, _, labels, *_ = openpyxl.load_workbook("out.xlsx").active[2]
    assert (text.value, text.data_type) == ("=lost parcel courier_x001B_", "s")
    assert (number.value, labels.value) == (str(10**17), "delivery")


@pytest.mark.parametrize(("output", "n_process"), [("out.jsonl", 1), ("out.csv", 2)])
def test_a_bad_last_row_leaves_the_previous_output(nlp, tmp_path, output, n_process):
    (tmp_path / "in.jsonl").write_text('{"text": "refund"}\n' * 700 + "{broken\n")
    (tmp_path / output).write_text("previous")
    with pytest.raises(TMNError, match="line 701"):
        predict(nlp, "in.jsonl", output, batch_size=50, n_process=n_process)
    assert (tmp_path / output).read_text() == "previous"
    assert len(list(tmp_path.iterdir())) == 2


def test_the_input_is_never_overwritten(nlp, source, tmp_path, monkeypatch):
    before = source.read_bytes()
    (tmp_path / "link.jsonl").symlink_to(source)
    with source.open() as stdin, source.open("a") as stdout, monkeypatch.context() as patch:
        patch.setattr(sys, "stdin", stdin)
        patch.setattr(sys, "stdout", stdout)
        for arguments in [(source, "in.jsonl"), (source, "link.jsonl"), ("-", source), (source,)]:
            with pytest.raises(TMNError, match="would replace the input"):
                predict(nlp, *arguments)
    with pytest.raises(TMNError, match="lies in the input folder"):
        predict(nlp, tmp_path, "new.jsonl")
    assert source.read_bytes() == before


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"output": "out.pdf"}, "JSONL or CSV"),
        ({"output_format": "xml"}, "JSONL or CSV"),
        ({"n_process": 0}, "--n-process must be 1 or more"),
        ({"batch_size": 0}, "--batch-size must be 1 or more"),
        ({"n_process": 2, "gpu_id": 0}, "One process feeds a GPU"),
        ({"gpu_id": 99}, "--gpu-id 99"),
        ({"source": "missing.csv"}, "Cannot read missing.csv"),
        ({"source": "empty"}, "has no file"),
        ({"source": "-", "ray": True}, "cannot read standard input"),
        ({"model": "missing"}, "Cannot load the pipeline"),
    ],
)
def test_mistakes_get_a_message(nlp, source, tmp_path, settings, message):
    (tmp_path / "empty").mkdir()
    with pytest.raises(TMNError, match=message):
        predict(**{"model": nlp, "source": source, "output": "out.jsonl"} | settings)
    assert not list(tmp_path.glob("*out*"))


def test_ray_is_named_as_an_extra(nlp, source, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(TMNError, match=r"\.\[ray\]"):
        predict(nlp, source, ray=True)


def test_a_closed_pipe_ends_the_run_quietly(model_dir, source, capsys, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    # Closing the file flushes it, as Python does at exit.
    with os.fdopen(writer, "w") as stdout, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stdout)
        with pytest.raises(SystemExit, match="0"):
            app(["predict", str(model_dir), str(source), "--n-process=2", "--batch-size=1"])
    assert all(line.startswith("Reading") for line in capsys.readouterr().err.splitlines())
    assert not multiprocessing.active_children()


@pytest.mark.skipif(sys.platform != "linux", reason="needs forked workers")
@pytest.mark.slow
def test_a_worker_killed_while_it_sends_ends_the_run(nlp, source, monkeypatch):
    parent, send = os.getpid(), multiprocessing.connection.Connection._send

    def send_half(connection, data):
        if os.getpid() != parent and len(data) > 1000:
            send(connection, data[: len(data) // 2])
            os.kill(os.getpid(), signal.SIGKILL)
        send(connection, data)

    monkeypatch.setattr(multiprocessing.connection.Connection, "_send", send_half)
    with pytest.raises(TMNError, match="worker process was killed"):
        predict(nlp, source, "out.jsonl", n_process=2)


@pytest.mark.slow
def test_spawning_without_a_main_guard_is_an_error(model_dir, source, tmp_path):
    (tmp_path / "unguarded.py").write_text(
        "import multiprocessing, sys, spacy_tmn\n"
        "multiprocessing.set_start_method('spawn', force=True)\n"
        "spacy_tmn.predict(*sys.argv[1:], n_process=2)\n"
    )
    result = run_module("unguarded", model_dir, source, "out.jsonl", cwd=tmp_path, check=False)
    assert "TMNError: A worker process could not start" in result.stderr


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_escape_codes_do_not_reach_a_terminal(form, nlp, tmp_path, monkeypatch):
    class Terminal(io.BytesIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(terminal := Terminal()))
    predict(
        nlp, write_jsonl(tmp_path / "in.jsonl", [{"text": "a\x1b[2J\x9bb"}]), output_format=form
    )
    shown = terminal.getvalue().decode()
    assert "[2J" in shown
    assert not {"\x1b", "\x9b"} & set(shown)


def test_hashtags_that_are_labels_are_taken_out(nlp, tmp_path):
    texts = ["my parcel is late #billing #Account", "my parcel is late"]
    source = write_jsonl(tmp_path / "in.jsonl", [{"text": text} for text in texts])
    tagged, plain = rows_of(nlp, source, options=ReadOptions(hashtags=HashtagRecipe()))
    assert tagged["text"] == texts[0]
    assert tagged["predicted_cats"] == pytest.approx(plain["predicted_cats"], abs=1e-5)
