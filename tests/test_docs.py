"""The manual's examples run as written, and its links lead somewhere."""

import csv
import re
import shlex
import shutil

import pytest
from typer.testing import CliRunner

from spacy_tmn.cli import app
from spacy_tmn.pipeline import pretrained
from spacy_tmn.training import plan
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(bash|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.slow
@pytest.mark.usefixtures("less_augmentation")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples(page, tmp_path, monkeypatch, model_dir, sample_rows, tiny_encoder):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(model_dir, "out/model-best")
    shutil.copytree(
        ROOT / "assets", "assets", ignore=lambda _, names: set(names) - {"sample.jsonl"}
    )
    files = {"tickets": sample_rows[:300], "test": sample_rows[1100:]}
    files |= {"march": sample_rows[1100:1200], "april": sample_rows[1200:]}
    for name, rows in files.items():
        with (tmp_path / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            columns = ["text", "label"] if name in ("tickets", "test") else ["text"]
            writer = csv.DictWriter(file, columns, extrasaction="ignore")
            writer.writeheader()
            writer.writerows(rows)
    # A tiny encoder stands in for the download, and short runs for full ones.
    monkeypatch.setattr(pretrained, "ENGLISH_EMBEDDINGS", str(tiny_encoder))
    monkeypatch.setattr(plan, "_TAUGHT_STEPS", 50)
    monkeypatch.setattr(plan, "_steps_needed", lambda *_: 50)

    names = {}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if words := shlex.split(line, comments=True):
                stdin, words = (words[1], words[3:]) if words[0] == "echo" else (None, words)
                assert words[0] == "spacy-tmn", line
                result = CliRunner().invoke(app, words[1:], stdin, catch_exceptions=False)
                is_finding = result.exit_code == 3 and "--fail-" in line
                assert result.exit_code == 0 or is_finding, f"{line}\n{result.output}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
