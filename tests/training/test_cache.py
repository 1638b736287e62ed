"""The cache of sentence vectors, and the encoders that fill it."""

import json
import os
import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
import spacy
import torch

import spacy_tmn
from spacy_tmn import TMNError
from spacy_tmn.nn.sentence_encoder import SentenceEncoder
from spacy_tmn.training.teacher import cache
from spacy_tmn.training.teacher.encoder import CachedEncoder
from tests.helpers import assert_same

ENCODER = "components.textcat_tmn.model.sentence_encoder"
TEXTS = ["I was charged twice", "the parcel is late", "refund"]
WRITER = """
import itertools, runpy, sys
cache = runpy.run_path(sys.argv[1])
for n in itertools.count():
    cache["write_vectors"]({b"%d %d" % (n, k): b"%d" % k * 100 for k in range(50)})
    print(n, flush=True)
"""


@pytest.fixture
def encode(tiny_encoder, encoded):
    return CachedEncoder(str(tiny_encoder))


def test_a_text_is_encoded_once_and_is_not_kept(encode, encoded, tiny_encoder):
    first = encode(TEXTS)
    np.testing.assert_array_equal(CachedEncoder(str(tiny_encoder))(TEXTS[::-1]), first[::-1])
    np.testing.assert_allclose(first, SentenceEncoder(tiny_encoder)(TEXTS), atol=0.02)
    assert sorted(encoded) == sorted(TEXTS)
    path = cache.cache_file()
    assert b"parcel" not in path.read_bytes()
    assert [stat.S_IMODE(p.stat().st_mode) for p in (path, path.parent)] == [0o600, 0o700]


def test_another_prompt_or_revision_is_encoded_anew(encoded, tiny_encoder, tmp_path):
    folder = shutil.copytree(tiny_encoder, tmp_path / "encoder")
    plain, prompted = (CachedEncoder(str(folder), prompt=p)(TEXTS) for p in ("", "refund "))
    assert not np.allclose(plain, prompted, atol=1e-3)
    os.utime(folder / "model.safetensors", (0, 0))
    CachedEncoder(str(folder))(TEXTS)
    assert len(encoded) == 3 * len(TEXTS)


def test_a_vector_depends_neither_on_the_other_texts_nor_on_threads(
    tiny_encoder, sample_rows, monkeypatch
):
    monkeypatch.setenv("SPACY_TMN_CACHE", "none")
    texts = [row["text"] for row in sample_rows[:300]]
    together = CachedEncoder(str(tiny_encoder))(texts)
    monkeypatch.setattr(torch, "get_num_threads", iter([2, *[1] * 9]).__next__)
    np.testing.assert_array_equal(CachedEncoder(str(tiny_encoder))(texts[::7]), together[::7])


@pytest.mark.parametrize("damage", ["garbage", "cut", "vector", "unwritable"])
def test_a_damaged_cache_costs_only_time(damage, encode, encoded):
    expected, path = encode(TEXTS), cache.cache_file()
    if damage == "vector":
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("UPDATE vectors SET vector = zeroblob(length(vector))")
    elif damage == "unwritable":
        shutil.rmtree(path.parent)
        path.parent.write_text("a file, where the folder should be")
    else:
        path.write_bytes(b"garbage" * 999 if damage == "garbage" else path.read_bytes()[:5000])
    for _ in range(2):
        np.testing.assert_array_equal(encode(TEXTS), expected)
    assert len(encoded) == (3 if damage == "unwritable" else 2) * len(TEXTS)


def test_the_oldest_vectors_make_room(encoded, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 200_000)
    for n in range(30):
        cache.write_vectors({b"%d %d" % (n, k): bytes(800) for k in range(30)})
    assert cache.cache_file().stat().st_size < 250_000
    assert list(cache.read_vectors([b"0 0", b"29 0"])) == [b"29 0"]


def test_two_writers_are_killed_and_all_that_they_wrote_is_whole(encoded):
    command = [sys.executable, "-c", WRITER, cache.__file__]
    writers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    for writer in writers:
        with writer:
            for _ in range(5):
                writer.stdout.readline()
            writer.kill()
    found = cache.read_vectors([b"%d %d" % (n, k) for n in range(5) for k in range(50)])
    assert len(found) == 250 and found[b"4 7"] == b"7" * 100


@pytest.mark.slow
def test_more_labels_encode_nothing_new_and_the_model_is_the_same_without_the_cache(
    tiny_encoder, encoded, sample_rows, tmp_path, monkeypatch, less_augmentation
):
    def train(n_labelled):
        rows = sample_rows[:n_labelled] + [{"text": r["text"]} for r in sample_rows[n_labelled:200]]
        return spacy.load(spacy_tmn.train(rows, tmp_path / "out", embeddings=tiny_encoder, steps=5))

    train(50)
    n_encoded, cached = len(encoded), train(80)
    spacy_tmn.audit(sample_rows[:80], teacher=str(tiny_encoder))
    spacy_tmn.suggest([row["text"] for row in sample_rows[:200]], n=5, teacher=str(tiny_encoder))
    assert len(encoded) == n_encoded > 1000
    monkeypatch.setenv("SPACY_TMN_CACHE", "none")
    assert_same(train(80).pipe(TEXTS), cached.pipe(TEXTS), atol=0)


@pytest.mark.slow
def test_a_static_model_is_a_teacher_and_embeddings(
    tiny_encoder, sample_rows, tmp_path, less_augmentation
):
    from sentence_transformers import SentenceTransformer, models
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(tiny_encoder / "tokenizer.json"))
    static = models.StaticEmbedding(tokenizer, embedding_dim=32)
    SentenceTransformer(modules=[static]).save(str(tmp_path / "static"), create_model_card=False)
    model = spacy_tmn.train(
        sample_rows[:80], tmp_path / "out", embeddings=tmp_path / "static", steps=5
    )
    assert json.loads((model.parent / "plan.json").read_text())["teach"]


def test_training_and_prediction_encode_alike(tiny_encoder, tmp_path):
    """The model cuts its vectors short, and leaves its prompt out of their mean."""
    from sentence_transformers import SentenceTransformer

    settings = {"truncate_dim": 24, "prompts": {"q": "my order "}, "default_prompt_name": "q"}
    model = SentenceTransformer(str(tiny_encoder), **settings)
    model[1].include_prompt = False
    model.save(str(tmp_path), create_model_card=False)
    expected = SentenceTransformer(str(tmp_path)).encode(TEXTS, normalize_embeddings=True)
    saved = SentenceEncoder(SentenceEncoder(tmp_path).to_files())
    for encoder in (CachedEncoder(str(tmp_path)), saved):
        np.testing.assert_allclose(encoder(TEXTS), expected, atol=0.01)


def test_an_encoder_saved_in_16_bits_runs_in_32(tiny_encoder, tmp_path):
    SentenceEncoder(tiny_encoder).model.half().save(str(tmp_path), create_model_card=False)
    assert next(SentenceEncoder(tmp_path).model.parameters()).dtype == torch.float32


@pytest.mark.slow
def test_a_saved_encoder_keeps_its_prompt_states_its_version_and_runs_no_code(
    tiny_encoder, sample_rows, tmp_path
):
    overrides = {f"{ENCODER}.name": str(tiny_encoder), f"{ENCODER}.prompt": "refund "}
    options = {"config": "encoder", "embeddings": "none", "teacher": "none", "steps": 2}
    nlp = spacy.load(spacy_tmn.train(sample_rows[:80], tmp_path, overrides=overrides, **options))
    encoder = nlp.get_pipe("textcat_tmn").classifier.head.encoder
    plain = SentenceEncoder(tiny_encoder)
    np.testing.assert_allclose(encoder(["late"]), plain(["refund late"]), atol=1e-5)
    assert nlp.meta["requirements"][0].startswith("sentence-transformers>=")

    files, modules = encoder.to_files(), json.loads(encoder.to_files()["modules.json"])
    for kind, message in [
        ("custom.Layer", "code of its own"),
        ("sentence_transformers.New", ">=99.1"),
    ]:
        versions = {"__version__": {"sentence_transformers": "99.1"}}
        changed = {
            "modules.json": json.dumps([modules[0] | {"type": kind}]).encode(),
            "config_sentence_transformers.json": json.dumps(versions).encode(),
        }
        with pytest.raises(TMNError, match=message):
            SentenceEncoder.from_files(
                {f"encoder/{k}": v for k, v in (files | changed).items()}, ""
            )


@pytest.mark.slow
def test_a_name_needs_no_owner_and_a_missing_file_is_not_taken_for_no_teacher(
    tmp_path, monkeypatch
):
    from huggingface_hub import constants

    from spacy_tmn.pipeline.pretrained import ENGLISH_EMBEDDINGS, find_teacher, load_embeddings

    assert load_embeddings("all-MiniLM-L6-v2", lang="en", words=[]).model_name == ENGLISH_EMBEDDINGS
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(TMNError, match=r"modules\.json is not in the Hugging Face cache"):
        find_teacher("auto", "auto", "en")
