import json
import shutil
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from spacy_tmn import TMNError, TMNWarning, compare_systems
from spacy_tmn.cli import app
from spacy_tmn.compare.systems import SYSTEMS, System
from tests.conftest import write_jsonl

QUICK = {"steps": 2, "embeddings": "none"}

pytestmark = pytest.mark.filterwarnings("ignore:Dev is small", "ignore:No plot")


@pytest.fixture
def no_matplotlib(monkeypatch):
    """Drawing takes longer than the cheap systems do."""
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)


def run(*args):
    return CliRunner().invoke(app, ["compare", *map(str, args)], catch_exceptions=False)


def trained(source, folder, **settings):
    """The systems that a run had to train, and its report."""
    log = []
    report = compare_systems(source, folder, log=log.append, **settings)
    return [line.partition(":")[0] for line in log if line.endswith(": training")], report


@pytest.mark.slow
def test_the_command_prints_and_writes_the_comparison(corpus, tmp_path, monkeypatch):
    systems = "majority,svm-tfidf,tmn,tmn-h1,tmn-h3"
    result = run(corpus.folder, tmp_path, "--systems", systems, "--steps=2", "--embeddings=none")
    report = json.loads((tmp_path / "comparison.json").read_text())
    rows = report["systems"]
    assert (report["split"], report["n_texts"]) == ("test", corpus.n_test)
    assert set(rows) == set(systems.split(","))
    assert rows["majority"]["accuracy"] < 0.4 < 0.75 < rows["svm-tfidf"]["accuracy"]
    difference = rows["svm-tfidf"]["accuracy"] - rows["tmn"]["accuracy"]
    assert rows["svm-tfidf"]["against_tmn"]["difference"] == pytest.approx(difference)
    assert set(rows["tmn"]["coherence"]) == {"npmi", "c_v", "diversity"}
    for text in (result.stdout, (tmp_path / "comparison.md").read_text()):
        assert f"{100 * rows['svm-tfidf']['accuracy']:.1f}" in text
        assert "NPMI" in text
    assert (tmp_path / "comparison.png").read_bytes().startswith(b"\x89PNG")
    assert not list(tmp_path.glob(".*"))

    # Other steps or vectors leave the linear systems valid, and the neural ones not.
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    for settings in (QUICK | {"steps": 3}, QUICK | {"embeddings": corpus.folder}):
        names, report = trained(corpus.folder, tmp_path, systems="svm-tfidf", **settings)
        assert (names, list(report["systems"])) == ([], ["majority", "svm-tfidf"])


@pytest.mark.slow
@pytest.mark.usefixtures("no_matplotlib")
def test_results_are_reused_only_for_the_same_data_and_seed(three_labels, tmp_path):
    source, out = write_jsonl(tmp_path / "rows.jsonl", three_labels[:60]), tmp_path / "out"
    assert trained(source, out, systems="majority")[0] == ["majority"]
    assert trained(source, out, systems="majority,naive-bayes")[0] == ["naive-bayes"]
    assert trained(source, out, systems="majority", seed=1)[0] == ["majority"]
    assert trained(source, out, systems="majority", dev_only=True)[0] == ["majority"]
    write_jsonl(source, [three_labels[0] | {"text": "changed"}, *three_labels[1:60]])
    names, report = trained(source, out, systems="majority")
    assert names == list(report["systems"]) == ["majority"]
    for path in (out / "results").iterdir():
        path.write_text(path.read_text()[:20])
    assert trained(source, out, systems="majority")[0] == ["majority"]


@pytest.mark.usefixtures("no_matplotlib")
def test_two_runs_fill_one_folder_at_once(corpus, tmp_path):
    def interleave(message):
        if message == "majority: training":
            compare_systems(corpus.folder, tmp_path, systems="naive-bayes")

    report = compare_systems(corpus.folder, tmp_path, systems="majority", log=interleave)
    assert list(report["systems"]) == ["majority", "naive-bayes"]


@pytest.mark.usefixtures("no_matplotlib")
def test_a_run_on_dev_never_reads_test(corpus, tmp_path):
    folder = shutil.copytree(corpus.folder, tmp_path / "corpus")
    (folder / "test.spacy").write_text("damaged")
    report = compare_systems(folder, tmp_path / "out", systems="svm-bow", dev_only=True)
    assert (report["split"], report["n_texts"], report["failures"]) == ("dev", corpus.n_dev, {})
    with pytest.raises(TMNError, match=r"test\.spacy: this is not"):
        compare_systems(folder, tmp_path / "out", systems="svm-bow")


@pytest.mark.usefixtures("no_matplotlib")
def test_failing_systems_do_not_lose_the_others(corpus, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "fasttext", None)
    monkeypatch.setitem(SYSTEMS, "svm-bow", System("", lambda task: 1 / 0))
    with (
        pytest.warns(TMNWarning, match="No plot"),
        pytest.raises(TMNError, match=r"fasttext: .*\[compare\].*\n.*svm-bow: ZeroDivision"),
    ):
        run(corpus.folder, tmp_path, "--systems", "fasttext,svm-bow,majority")
    report = json.loads((tmp_path / "comparison.json").read_text())
    assert list(report["systems"]) == ["majority"]
    assert list(report["failures"]) == ["fasttext", "svm-bow"]


@pytest.mark.slow
@pytest.mark.usefixtures("no_matplotlib")
def test_several_labels_get_their_own_scores(multi_label_corpus, tmp_path):
    report = compare_systems(multi_label_corpus.folder, tmp_path, systems="nb-svm,tmn", **QUICK)
    assert not report["failures"]
    assert report["systems"]["nb-svm"]["per_label"]["billing"]["recall"] > 0.6
    markdown = (tmp_path / "comparison.md").read_text()
    assert all(title in markdown for title in ("exact match", "micro-F1", "| billing | tmn |"))


@pytest.mark.usefixtures("no_matplotlib")
def test_labels_stay_text(tmp_path):
    labels = ["[red]a|b\x1b[2J", "<b>$x$</b>"]
    rows = [{"text": f"word{n % 3} n{n}", "labels": labels[: n % 3]} for n in range(60)]
    result = run(write_jsonl(tmp_path / "rows.jsonl", rows), tmp_path, "--systems", "naive-bayes")
    assert r"[red]a|b\x1b[2J" in result.stdout
    markdown = (tmp_path / "comparison.md").read_text()
    assert r"| \[red\]a\|b\\x1b\[2J |" in markdown
    assert r"| \<b\>\$x\$\</b\> |" in markdown


@pytest.mark.parametrize(("name", "package"), [("svm-lda", "tomotopy"), ("svm-btm", "bitermplus")])
def test_a_missing_package_names_its_extra(corpus, tmp_path, monkeypatch, name, package):
    monkeypatch.setitem(sys.modules, package, None)
    failure = compare_systems(corpus.folder, tmp_path, systems=name)["failures"][name]
    assert f"'{package}'" in failure and "[compare]" in failure


@pytest.mark.slow
def test_other_commands_do_not_import_the_comparison():
    program = "import sys, spacy_tmn.cli; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not [name for name in modules if name.startswith("spacy_tmn.compare.")]


def test_list_needs_no_arguments():
    assert set(SYSTEMS) <= set(run("--list").stdout.split())


def test_mistakes_are_named_before_any_work(corpus, tmp_path):
    with pytest.raises(TMNError, match="already converted"):
        compare_systems(corpus.folder, tmp_path, lang="de")
    with pytest.raises(TMNError, match="would replace"):
        compare_systems(tmp_path / "comparison.json", tmp_path)
    assert not list(tmp_path.iterdir())
