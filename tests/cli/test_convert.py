import json
import tempfile

import pandas
import pytest
import spacy
from typer.testing import CliRunner

from spacy_tmn import count, evaluate, train
from spacy_tmn.cli import app
from spacy_tmn.data.corpus import Corpus
from spacy_tmn.data.rows import read_rows
from spacy_tmn.data.store import Row
from spacy_tmn.errors import TMNError, TMNWarning
from spacy_tmn.tasks.convert import convert, read_splits

ROWS = [{"text": f"text number {n}", "label": "ab"[n % 2]} for n in range(50)]


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def save(tmp_path):
    def save(rows, name="rows.jsonl"):
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return name

    return save


def run(line, stdin=None):
    result = CliRunner().invoke(app, line.split(), input=stdin, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def texts(path):
    return [row.text for row in read_rows(path, require_labels=False).rows]


def test_the_sample_is_fetched_and_split_without_loss(save):
    save(ROWS, "sample.jsonl")
    assert "ready" in run("fetch sample --data-dir .")
    assert "32 train, 8 dev and 10 test" in run("convert sample out --data-dir .")
    corpus = Corpus.open("out")
    assert (corpus.lang, corpus.labels, corpus.multi_label) == ("en", ["a", "b"], False)
    assert corpus.n_tokens == 3 * 32
    found = texts(corpus.train) + texts(corpus.dev) + texts(corpus.test)
    assert sorted(found) == sorted(row["text"] for row in ROWS)


def test_reading_flags_reach_the_reader():
    table = "".join(f"one {n};two;x|y{n % 2}\n" for n in range(10))
    flags = "--text-column 1 --text-column 2 --label-column 3 --label-separator | --no-header"
    output = run(f"convert - out {flags} --format csv --encoding utf-8 --lang xx", table)
    assert "multi-label" in output
    assert Corpus.open("out").labels == ["x", "y0", "y1"]
    assert all(text.endswith("\ntwo") for text in texts("out/train.spacy"))


def test_hashtag_flags_reach_the_reader():
    tweets = "".join(f"tweet {n} #fb #{tag}\n" for n, tag in enumerate(["a", "b", "c", "a #b"] * 3))
    run("convert - out --hashtags 2 --drop-hashtag fb --merge-hashtag c=a --multi-label", tweets)
    corpus = Corpus.open("out")
    assert corpus.labels == ["a", "b"]
    assert corpus.n_labelled + corpus.n_dev + corpus.n_test == 12


def test_dev_and_unlabelled_files(save):
    dev = save([{"text": "held out", "label": "A"}, {"text": "odd", "label": "c"}], "dev.jsonl")
    more = save([{"body": "Held out", "label": "z"}, {"body": "more", "label": "z"}], "more.jsonl")
    source = save([*ROWS, {"text": "no label"}])
    with pytest.warns(TMNWarning, match="no training row has: 'c'"):
        output = run(
            f"convert {source} out --dev {dev} --unlabelled {more} --test-size 0 --text-column text"
        )
    corpus = Corpus.open("out")
    assert (corpus.n_labelled, corpus.n_unlabelled, corpus.n_dev, corpus.n_test) == (50, 2, 2, 0)
    assert "Left out 1 unlabelled" in output
    assert read_rows(corpus.dev).rows[0].cats == {"a": 1, "b": 0, "c": 0}
    assert {row.text for row in read_rows(corpus.train).rows if not row.cats} == {
        "no label",
        "more",
    }


def test_converting_again_replaces_only_the_splits(save, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("spacy_tmn.data.corpus.SHARD_SIZE", 100)
        assert convert(save(ROWS), ".", lang="xx").train.is_dir()
    corpus = convert(save(ROWS[:3]), ".", test_size=0, lang="xx")
    assert [len(texts(path)) for path in (corpus.train, corpus.dev, corpus.test)] == [2, 1, 0]
    names = {path.name for path in tmp_path.iterdir()}
    assert names == {"rows.jsonl", "corpus.json", "train.spacy", "dev.spacy", "test.spacy"}


def test_a_failure_leaves_the_earlier_corpus_whole(save, tmp_path, monkeypatch):
    def interrupt(self):
        raise KeyboardInterrupt

    convert(save(ROWS), "out", lang="xx")
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    monkeypatch.setattr(Corpus, "save", interrupt)
    with pytest.raises(KeyboardInterrupt):
        convert(save(ROWS[:9]), "out", lang="xx")
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before


def test_a_users_own_files_are_never_replaced(save):
    corpus = convert(save(ROWS), "out", lang="xx")
    with pytest.raises(TMNError, match="would replace"):
        convert(corpus.train, "out")
    save(ROWS, "corpus.json")
    with pytest.raises(TMNError, match="would replace"):
        convert("rows.jsonl", ".")


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        ([{"text": "no label"}], {}, "no row has a label.*--label-column"),
        (ROWS[::2], {}, "only the label 'a'"),
        ([{"text": "x", "labels": ["a", "b"]}], {"multi_label": False}, "--multi-label"),
        (ROWS, {"dev_size": 0.5, "test_size": 0.5}, "less than 1"),
    ],
)
def test_what_cannot_be_trained_is_refused(rows, settings, message, save, tmp_path):
    with pytest.raises(TMNError, match=message):
        convert(save(rows), "out", lang="xx", **settings)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"text": f"t {n}", "cats": {"a": 1, "b": 1}} for n in range(9)], "no row has a false"),
        ([{"text": f"股市今天大涨{n}", "label": n % 2} for n in range(9)], "--lang zh"),
        (ROWS[:2], "no row can be spared"),
    ],
)
def test_what_will_train_badly_gets_a_warning(rows, message, save):
    with pytest.warns(TMNWarning, match=message):
        convert(save(rows), "out", lang="xx")


def test_fewer_labels_can_be_enough(save):
    assert convert(save(ROWS[::2]), "out", lang="xx", min_labels=1).labels == ["a"]
    assert convert(save([{"text": "x"}]), "out", lang="xx", min_labels=0, dev_size=0).n_unlabelled
    spam = [{"text": f"t {n}", "cats": {"spam": n % 2}} for n in range(9)]
    assert convert(save(spam), "out", lang="xx", multi_label=True).labels == ["spam"]


@pytest.mark.parametrize(
    "flags", ["--label-column a --label-column b", "--seed=1 --seed 2", "--header --no-header"]
)
def test_a_repeated_flag_is_refused(flags, save):
    result = CliRunner().invoke(app, ["convert", save(ROWS), "out", *flags.split()])
    assert result.exit_code == 2 and "is given 2 times" in result.output


def test_a_repeated_key_is_refused(save):
    with pytest.raises(TMNError, match="'a' two values"):
        run(f"convert {save(ROWS)} out --hashtags 2 --merge-hashtag a=b --merge-hashtag a=c")


def test_chinese_needs_no_flag(save):
    rows = [{"text": f"股市今天大涨{n}", "label": n % 2} for n in range(9)]
    assert convert(save(rows), "out").lang == "zh"


def test_a_folder_of_days_is_converted_and_counted(model_dir, sample_rows, save, tmp_path):
    (tmp_path / "days").mkdir()
    for day in (1, 2, 3):
        rows = sample_rows[20 * day :][:20]
        save([row | {"date": f"2026-03-0{day}"} for row in rows], f"days/{day}.jsonl")
    assert convert("days", "out", dev_size=0, test_size=0).n_labelled == 60
    run(f"count {model_dir} days --date-column date --output counts.csv")
    assert "2026-03-03" in (tmp_path / "counts.csv").read_text("utf-8")
    save([{"text": "late parcel", "date": "soon"}], "days/4.jsonl")
    with pytest.raises(TMNError, match=r"line 1 of days.4\.jsonl is no date"):
        count(model_dir, "days", date_column="date")


def test_accepted_and_rejected_rows_train_and_score(model_dir, sample_rows):
    def ask(rows):
        answers = {True: "accept", False: "reject"}
        return [r | {"label": "billing", "answer": answers[r["label"] == "billing"]} for r in rows]

    model = train(ask(sample_rows[:600]), "out", embeddings="none", steps=100)
    held_out = ask(sample_rows[1100:])
    for path in (model, model_dir):
        docs = spacy.load(path).pipe(row["text"] for row in held_out)
        right = [
            ("billing" in doc._.predicted_labels) == (row["answer"] == "accept")
            for doc, row in zip(docs, held_out, strict=True)
        ]
        accuracy = evaluate(path, held_out)["all_texts"]["accuracy"]
        assert accuracy == pytest.approx(sum(right) / len(right), abs=0.01) and accuracy > 0.85


@pytest.mark.parametrize("version", [1, 2])
def test_rows_in_memory_are_those_of_the_saved_corpus(version, tmp_path, monkeypatch):
    rows = [{"title": f"t{n}", "body": "so", "label": "ab"[n % 2], "up": "p"} for n in range(30)]
    frame, settings = pandas.DataFrame(rows), {"unlabelled": ["more"], "parent_column": "up"}
    with monkeypatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(tmp_path / "no file can be made here"))
        found = read_splits(frame, **settings)
    assert (found.has_title, found.parents) == (True, {"a": "p", "b": "p"})
    assert Row("more", {}) in found.train and not found.has_own_dev
    description = convert(rows, "out", **settings).folder / "corpus.json"
    if version == 1:
        saved = json.loads(description.read_text()) | {"format_version": 1}
        del saved["text_columns"], saved["parents"], saved["random_texts"]
        description.write_text(json.dumps(saved))
    loaded = read_splits("out")
    for split in ("train", "dev"):
        assert list(getattr(loaded, split)) == getattr(found, split)[:] != []
    assert (loaded.labels, loaded.has_title) == (["a", "b"], version == 2)
    with pytest.raises(TMNError, match="already converted"):
        read_splits("out", lang="de")


def test_help_shows_a_commands_own_flags_first():
    own, reading = run("convert --help").split("Reading files:")
    assert "--dev-size" in own and "--encoding" in reading and "--encoding" not in own
