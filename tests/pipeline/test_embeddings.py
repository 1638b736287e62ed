import gzip
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import spacy
from safetensors.numpy import save_file
from tokenizers import ByteLevelBPETokenizer, Tokenizer, models, pre_tokenizers

import spacy_tmn
from spacy_tmn import TMNError
from spacy_tmn.nn import hub
from spacy_tmn.pipeline import pretrained
from spacy_tmn.pipeline.pretrained import load_embeddings
from spacy_tmn.runtime.vectors import SpelledPieceVectors
from spacy_tmn.training.word_vectors import fit_vectors
from tests.conftest import SAMPLE, run_module
from tests.helpers import assert_same, fit

WORDS = ["Refund", "refund", "Parcel", "unseenword"]
TABLE = np.arange(12, dtype="float32").reshape(4, 3)


def pipeline_with_vectors():
    nlp = spacy.blank("en")
    for word, vector in zip(WORDS, TABLE, strict=True):
        nlp.vocab.set_vector(word, vector)
    return nlp


@pytest.mark.parametrize("form", ["glove", "glove.gz", "word2vec", "word2vec.bin", "spacy"])
def test_word_tables(form, tmp_path):
    KeyedVectors = pytest.importorskip("gensim.models").KeyedVectors
    path = tmp_path / form
    vectors = KeyedVectors(3)
    vectors.add_vectors(WORDS, TABLE)
    if form == "spacy":
        pipeline_with_vectors().to_disk(path)
    else:
        header = "word2vec" in form
        vectors.save_word2vec_format(str(path), binary="bin" in form, write_header=header)
    if form.endswith("gz"):
        assert gzip.decompress(path.read_bytes()).startswith(b"Refund")
    loaded = load_embeddings(str(path), lang="en", words=["refund"])
    found = loaded[["refund", "parcel", "unseenword", "other"]]
    np.testing.assert_array_equal(found, [*TABLE[1:], [0, 0, 0]])


def test_a_word_table_keeps_the_training_words_beyond_its_cap(tmp_path, monkeypatch):
    pytest.importorskip("gensim")
    monkeypatch.setattr(pretrained, "MAX_UNSEEN_WORDS", 1)
    (tmp_path / "glove.txt").write_text("a 1 1\nb 2 2\nc 3 3\n")
    loaded = load_embeddings(str(tmp_path / "glove.txt"), lang="en", words=["c"])
    assert loaded[["a", "b", "c"]][:, 0].tolist() == [1, 0, 3]


def test_fasttext_gives_vectors_to_training_words_that_it_does_not_list(tmp_path):
    FastText = pytest.importorskip("gensim.models").FastText
    save_facebook_model = pytest.importorskip("gensim.models.fasttext").save_facebook_model
    model = FastText([["refund", "parcel"]] * 5, vector_size=4, min_count=1, bucket=50, epochs=1)
    save_facebook_model(model, str(tmp_path / "model.bin"))
    loaded = load_embeddings(str(tmp_path / "model.bin"), lang="en", words=["refunds"])
    np.testing.assert_allclose(loaded[["refunds"]][0], model.wv["refunds"], atol=1e-3)


def test_a_transformer_folder_covers_unseen_words_and_is_not_needed_later(tmp_path, sample_rows):
    letters = "abcdefghijklmnopqrstuvwxyz"
    pieces = ["[UNK]", *letters, *(f"##{letter}" for letter in letters)]
    tokenizer = Tokenizer(models.WordPiece({piece: i for i, piece in enumerate(pieces)}))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.add_special_tokens(["[UNK]"])
    table = np.random.default_rng(0).normal(size=(len(pieces), 8)).astype("float16")
    folder = tmp_path / "transformer"
    folder.mkdir()
    tokenizer.save(str(folder / "tokenizer.json"))
    save_file({"bert.embeddings.word_embeddings.weight": table}, folder / "model.safetensors")

    nlp = fit(sample_rows[:200], initialize={"embeddings": str(folder)})
    vectors = nlp.get_pipe("textcat_tmn").classifier.lexicon.vectors
    np.testing.assert_allclose(vectors[["ba"]][0], table[[2, 27]].astype(float).mean(0), atol=0.02)
    assert nlp("delivery zzyzx").cats != nlp("delivery").cats
    assert nlp("§")._.predicted_labels == []
    nlp.to_disk(tmp_path / "model")
    folder.rename(tmp_path / "gone")
    assert_same([nlp("zzyzx delivery")], [spacy.load(tmp_path / "model")("zzyzx delivery")])


def test_without_config_the_vectors_of_the_pipeline_serve(sample_rows, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("used the network"))
    assert fit(sample_rows[:200], nlp=pipeline_with_vectors())("unseenword")._.predicted_labels
    assert fit(sample_rows[:200])("unseenword")._.predicted_labels == []


@pytest.mark.slow
def test_an_unreachable_hub_is_an_error_that_names_none(tmp_path):
    env = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    result = run_module("spacy_tmn", "train", SAMPLE, tmp_path / "out", env=env, check=False)
    assert result.returncode == 1
    assert "hub could not be reached" in result.stderr
    assert "--embeddings none" in result.stderr
    assert "Traceback" not in result.stderr
    assert not list((tmp_path / "out").glob("*"))


def test_what_holds_no_vectors_is_refused(tmp_path):
    spacy.blank("en").to_disk(tmp_path / "blank")
    (tmp_path / "notes.txt").write_text("these are no vectors\nat all\n")
    for path, message in [
        ("blank", "no word vectors"),
        ("notes.txt", "Cannot read"),
        ("", "has no"),
    ]:
        with pytest.raises(TMNError, match=message):
            load_embeddings(str(tmp_path / path), lang="en", words=[])


def test_fitted_vectors_bring_together_words_that_share_texts():
    ids = np.array([0, 1, 2, 3] * 5)
    vectors = fit_vectors(ids, ids, np.full(10, 2), n_words=5, n_contexts=4, width=2)
    np.testing.assert_allclose(vectors @ vectors[0], [1, 1, 0, 0, 0], atol=1e-5)


def spelled(model, pre_tokenizer):
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.add_special_tokens(["[UNK]"])
    vectors = SpelledPieceVectors(np.eye(tokenizer.get_vocab_size()), tokenizer.to_str())
    return lambda word: list(map(tokenizer.id_to_token, vectors.rows(word)))


def test_byte_level_pieces_have_their_leading_space():
    pieces = ["Ġ", "a", "o", "k", "ok", "Ġok"]
    bpe = models.BPE({piece: n for n, piece in enumerate(pieces)}, [("o", "k"), ("Ġ", "ok")])
    assert spelled(bpe, pre_tokenizers.ByteLevel(add_prefix_space=False))("ok") == ["Ġok"]


def test_a_word_is_looked_up_in_its_better_known_case_and_an_emoji_by_its_name():
    pieces = ["[UNK]", "a", "A", "Berlin", "ber", "##lin", "snowman"]
    model = models.WordPiece({piece: n for n, piece in enumerate(pieces)})
    look_up = spelled(model, pre_tokenizers.BertPreTokenizer())
    assert [look_up(word) for word in ("berlin", "ber", "☃")] == [["Berlin"], ["ber"], ["snowman"]]


def test_a_hub_that_never_answers_is_given_up_after_one_request(monkeypatch, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}"
        monkeypatch.setattr("huggingface_hub.hf_hub_url", lambda *_: address)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(hub, "_TIMEOUT_SECONDS", 0.2)
        with pytest.raises(TMNError, match="--embeddings none"):
            load_embeddings("nobody/nothing", lang="en", words=[])
        server.setblocking(False)
        server.accept()[0].close()
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_gated_model_says_to_accept_its_terms(monkeypatch):
    class Gate(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(401)
            self.send_header("X-Error-Code", "GatedRepo")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Gate) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr("huggingface_hub.hf_hub_url", lambda *_: address)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        with pytest.raises(TMNError, match=r"Accept its terms.*log in"):
            load_embeddings("somebody/gated", lang="en", words=[])


def test_a_tokenizer_that_names_no_type_trains_without_a_teacher(sample_rows, tmp_path):
    """RoBERTa's folder is like that, and is no sentence-transformers model."""
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator((row["text"] for row in sample_rows), 900, show_progress=False)
    spec = json.loads(tokenizer.to_str())
    del spec["model"]["type"]
    (folder := tmp_path / "roberta").mkdir()
    (folder / "tokenizer.json").write_text(json.dumps(spec))
    table = np.random.default_rng(0).normal(size=(900, 16)).astype("float32")
    save_file({"roberta.embeddings.word_embeddings.weight": table}, folder / "model.safetensors")
    model = spacy_tmn.train(sample_rows[:200], tmp_path / "out", embeddings=folder, steps=10)
    assert json.loads((model.parent / "plan.json").read_text())["encoder"] is None
    assert spacy.load(model)("My parcel is late")._.predicted_labels == ["delivery"]
