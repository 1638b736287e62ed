import json
import pickle
import shutil
from pathlib import Path

import pytest
import safetensors.numpy
import spacy

from spacy_tmn import TMNError
from spacy_tmn.runtime.files import FORMAT_VERSION
from spacy_tmn.runtime.text import clean
from tests.helpers import assert_same
from tests.saved.make import TEXTS, answers

SAVED = Path(__file__).parent.parent / "saved"
NOW_CLEANED = {"v1": ("html", "unicode"), "v2": ("html",)}
"""The kinds of text that a format's release cleaned less than today's does."""
FILES = [
    "component.json",
    "lexicon.json",
    "sizes.json",
    "terms.safetensors",
    "trained_on.safetensors",
    "vector_index.json",
    "vectors.safetensors",
    "weights.safetensors",
]


@pytest.fixture
def folder(model_dir, tmp_path):
    """The component's folder, in a copy of the pipeline."""
    return shutil.copytree(model_dir, tmp_path / "model") / "textcat_tmn"


@pytest.mark.parametrize("name", sorted(path.stem for path in SAVED.glob("*.json")))
def test_a_saved_pipeline_answers_as_its_release_did(name):
    expected = json.loads((SAVED / f"{name}.json").read_text(encoding="utf-8"))
    nlp = spacy.load(SAVED / name)
    for kind, rows in answers(nlp).items():
        if name.startswith("v3") and kind == "long":
            continue  # Its evidence now chooses the passages, which test_reading.py covers.
        if kind in NOW_CLEANED.get(name[:2], ()):
            assert_same(nlp.pipe(TEXTS[kind]), nlp.pipe(map(clean, TEXTS[kind])))
            continue
        for text, row, wanted in zip(TEXTS[kind], rows, expected[kind], strict=True):
            if name == "v1-mail" and clean(text) != text:  # It knows "!", which "！" now is.
                assert_same([nlp(text)], [nlp(clean(text))])
                continue
            for key in ("cats", "topics", "novelty"):
                assert row.pop(key) == pytest.approx(wanted.pop(key), abs=1e-3), kind
            assert row == wanted, kind


def test_every_format_has_saved_pipelines():
    assert all((SAVED / f"v{n}-mail").is_dir() for n in range(1, FORMAT_VERSION + 1))


def test_only_json_and_safetensors_and_no_training_text(folder, sample_rows):
    assert sorted(path.name for path in folder.iterdir()) == FILES
    saved = b"".join(path.read_bytes() for path in folder.parent.rglob("*") if path.is_file())
    assert not any(row["text"].encode() in saved for row in sample_rows[:50])


def test_pickle_and_bytes(nlp):
    rebuilt = spacy.blank("en").from_config(nlp.config).from_bytes(nlp.to_bytes())
    copies = [rebuilt, pickle.loads(pickle.dumps(nlp))]
    assert_same([copy("late parcel") for copy in copies], [nlp("late parcel")] * 2, atol=1e-6)


def test_an_untrained_component_can_be_saved(tmp_path):
    nlp = spacy.blank("en")
    nlp.add_pipe("textcat_tmn").add_label("a")
    nlp.to_disk(tmp_path)
    assert spacy.load(tmp_path).get_pipe("textcat_tmn").labels == ("a",)


@pytest.mark.parametrize("name", FILES)
def test_a_truncated_or_missing_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-9])
    with pytest.raises(TMNError, match=f"{name} is truncated"):
        spacy.load(folder.parent)
    (folder / name).unlink()
    with pytest.raises(TMNError, match=f"no file {name}"):
        spacy.load(folder.parent)


def test_a_missing_weight_is_named_even_without_checksums(tmp_path):
    folder = shutil.copytree(SAVED / "v1", tmp_path / "model") / "textcat_tmn"
    weights = safetensors.numpy.load((folder / "weights.safetensors").read_bytes())
    del weights["output.bias"]
    safetensors.numpy.save_file(weights, folder / "weights.safetensors")
    with pytest.raises(TMNError, match=r"Missing.*output\.bias"):
        spacy.load(folder.parent)


def test_a_newer_format_asks_for_an_upgrade(folder):
    (folder / "component.json").write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(TMNError, match="Upgrade spacy_tmn"):
        spacy.load(folder.parent)


def test_a_pickle_in_place_of_the_weights_is_not_run(folder, tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (folder / "weights.safetensors").write_bytes(pickle.dumps(Touch()))
    with pytest.raises(TMNError, match="damaged"):
        spacy.load(folder.parent)
    assert not (tmp_path / "ran").exists()


def test_zeroed_weights_are_refused(folder):
    data = (folder / "weights.safetensors").read_bytes()
    quarter = len(data) // 4
    (folder / "weights.safetensors").write_bytes(data[:-quarter] + bytes(quarter))
    with pytest.raises(TMNError, match=r"weights\.safetensors.*checksum"):
        spacy.load(folder.parent)


def test_the_vectors_of_another_model_are_refused(folder):
    shutil.copy(SAVED / "v1" / "textcat_tmn" / "vectors.safetensors", folder)
    with pytest.raises(TMNError, match=r"vectors\.safetensors.*another model"):
        spacy.load(folder.parent)
