"""Small pipelines that really are trained, once for the whole run, without the network."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import spacy
import torch
from filelock import FileLock

import spacy_tmn
from spacy_tmn.training.teacher.encoder import CachedEncoder
from tests.helpers import fit, save_tiny_bert

ROOT = Path(__file__).parent.parent
SAMPLE = ROOT / "assets" / "sample.jsonl"

torch.set_num_threads(1)


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def run_module(*args, cwd=None, env=None, check=True, stdin=None, timeout=300):
    """Run `python -m ...` in a new process, as a user would."""
    result = subprocess.run(
        [sys.executable, "-m", *map(str, args)],
        cwd=cwd,
        env=os.environ | {"OMP_NUM_THREADS": "1"} | (env or {}),
        input=stdin,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.fixture(scope="session")
def shared_dir(tmp_path_factory):
    """One folder for all of pytest-xdist's workers."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def own_cache(shared_dir):
    """The tests neither read nor fill the user's cache of sentence vectors."""
    os.environ["SPACY_TMN_CACHE"] = str(shared_dir / "cache")


@pytest.fixture(scope="session")
def sample_rows():
    return [json.loads(line) for line in SAMPLE.read_text(encoding="utf-8").splitlines()]


@pytest.fixture(scope="session")
def held_out_file(tmp_path_factory, sample_rows):
    """Sample rows that `model_dir` has not seen."""
    return write_jsonl(tmp_path_factory.mktemp("data") / "held_out.jsonl", sample_rows[1100:])


@pytest.fixture(scope="session")
def multi_label_rows(sample_rows):
    """Sample rows, of which every other one is two messages joined."""
    rows = []
    for index, row in enumerate(sample_rows):
        parts = [row, sample_rows[index - 1]] if index % 2 else [row]
        text = " ".join(part["text"] for part in parts)
        rows.append({"text": text, "labels": sorted({part["label"] for part in parts})})
    return rows


def train_once(folder, rows, steps=100):
    with FileLock(f"{folder}.lock"):
        if not (folder / "model-best").exists():
            source = write_jsonl(folder.with_suffix(".jsonl"), rows)
            spacy_tmn.train(source, folder, embeddings="none", steps=steps)
    return folder / "model-best"


@pytest.fixture(scope="session")
def model_dir(shared_dir, sample_rows):
    return train_once(shared_dir / "single", sample_rows[:1100])


@pytest.fixture(scope="session")
def multi_label_model_dir(shared_dir, multi_label_rows):
    return train_once(shared_dir / "multi", multi_label_rows[:1100])


@pytest.fixture(scope="session")
def pair_dir(tmp_path_factory, model_dir, sample_rows):
    """A pipeline with two sourced TMN components, of which "kind" tells questions from the rest."""
    kinds = {True: "question", False: "statement"}
    rows = [row | {"label": kinds["?" in row["text"]]} for row in sample_rows[:300]]
    pair, folder = spacy.blank("en"), tmp_path_factory.mktemp("pair")
    pair.add_pipe("textcat_tmn", source=spacy.load(model_dir))
    pair.add_pipe("textcat_tmn", "kind", source=fit(rows, epochs=4))
    pair.to_disk(folder)
    return folder


@pytest.fixture
def nlp(model_dir):
    return spacy.load(model_dir)


@pytest.fixture
def multi_label_nlp(multi_label_model_dir):
    return spacy.load(multi_label_model_dir)


@pytest.fixture(scope="session")
def tiny_encoder(shared_dir, sample_rows):
    """A sentence-transformers folder with random weights, which tells texts by their words."""
    from sentence_transformers import SentenceTransformer

    with FileLock(shared_dir / "encoder.lock"):
        if not (shared_dir / "encoder").exists():
            bert = save_tiny_bert(shared_dir / "bert", (row["text"] for row in sample_rows))
            SentenceTransformer(str(bert)).save(
                str(shared_dir / "encoder"), create_model_card=False
            )
    return shared_dir / "encoder"


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium, which asks nothing of the network by itself."""
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("No chromium on PATH.")
    off = ["gpu", "quic", "background-networking", "component-update", "sync"]
    flags = ["--no-first-run", *(f"--disable-{name}" for name in off)]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def less_augmentation(monkeypatch):
    """The teacher on a smaller scale."""
    monkeypatch.setattr("spacy_tmn.training.plan.N_TAUGHT_TEXTS", 1200)
    monkeypatch.setattr("spacy_tmn.training.word_vectors.N_COMMON_WORDS", 1500)
    monkeypatch.setattr("spacy_tmn.training.augmentation.N_COMMON_WORDS", 1500)


@pytest.fixture(scope="session")
def topic_model_dir(shared_dir, sample_rows):
    return train_once(shared_dir / "topics", [{"text": row["text"]} for row in sample_rows[:1100]])


@pytest.fixture
def encoded(monkeypatch, tmp_path):
    """Every text that a teacher's encoder is run on, starting from an empty cache."""
    texts, encode = [], CachedEncoder._encode_new
    monkeypatch.setenv("SPACY_TMN_CACHE", str(tmp_path / "cache"))

    def record(encoder, new, kind):
        texts.extend(new.values())
        return encode(encoder, new, kind)

    monkeypatch.setattr(CachedEncoder, "_encode_new", record)
    return texts
