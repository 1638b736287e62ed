import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import spacy
from spacy.tokens import Doc, DocBin

from spacy_tmn import TMNError, TMNWarning
from spacy_tmn.evaluation.coherence import diversity
from tests.helpers import accuracy, assert_same, fit, make_examples, outputs

TEXT = "I was charged twice, please refund my card"


def extensions(doc):
    return [doc._.topics, doc._.topic_words, doc._.predicted_labels]


@pytest.mark.slow
def test_trains_with_no_config_and_its_topics_do_not_collapse(sample_rows):
    nlp = fit(sample_rows[:1000], epochs=5)
    assert accuracy(nlp, sample_rows[1000:]) > 0.7
    topics = nlp.get_pipe("textcat_tmn").get_topics()
    assert diversity([topic["words"] for topic in topics]) > 0.75
    mixtures = np.array([nlp(row["text"])._.topics for row in sample_rows[1000:]])
    assert mixtures.max(1).mean() > 4 / len(topics)
    assert len(set(mixtures.argmax(1))) > 0.75 * len(topics)


def test_what_it_sets(nlp):
    doc = nlp.make_doc(TEXT)
    assert extensions(doc) == [None, None, None]
    doc.cats["other"] = 0.5
    doc = nlp(doc)
    assert doc.cats.pop("other") == 0.5
    assert sum(doc.cats.values()) == pytest.approx(1) == sum(doc._.topics)
    assert doc._.predicted_labels == [max(doc.cats, key=doc.cats.get)] == ["billing"]
    topics = nlp.get_pipe("textcat_tmn").get_topics()
    leading = np.argsort(doc._.topics)[::-1][:3]
    assert doc._.topic_words == [topics[k] | {"weight": doc._.topics[k]} for k in leading]


def test_texts_with_little_in_them(nlp):
    pipe = nlp.get_pipe("textcat_tmn")
    empty, blank, unknown, stop_words = nlp.pipe(["", " \n ", "qwzx vbnk", "the of and"])
    for doc in (empty, blank, unknown):
        assert list(doc.cats.values()) == pytest.approx([1 / 8] * 8, abs=0.02)
        assert extensions(doc) == [pipe.get_topic_shares(), [], []]
    assert extensions(stop_words)[:2] == [pipe.get_topic_shares(), []]
    assert len(stop_words._.predicted_labels) == 1
    assert list(nlp.pipe([])) == []
    assert pipe.predict([]).logits.shape == (0, 8)


def test_a_text_of_100000_words_beside_short_ones(nlp):
    long = Doc(nlp.vocab, words=["refund", "charged", "invoice", "card"] * 25_000)
    docs = list(nlp.pipe([TEXT, long, TEXT], batch_size=2))
    assert docs[1]._.predicted_labels == ["billing"]
    assert_same([docs[0], docs[2]], [nlp(TEXT)] * 2)


def test_updates_on_odd_batches(nlp):
    for texts in ([""], [" "], ["the"], ["qwzx"], ["", TEXT], ["refund " * 3000]):
        rows = [{"text": text, "label": "billing"} for text in texts]
        assert np.isfinite(list(nlp.update(make_examples(nlp, rows)).values())).all()
    assert nlp(TEXT)._.predicted_labels == ["billing"]


def test_extensions_survive_every_format(nlp):
    doc = nlp(TEXT)
    saved = DocBin(store_user_data=True, docs=[doc]).to_bytes()
    as_json = doc.to_json(underscore=["topics", "topic_words", "predicted_labels"])
    vocab = spacy.blank("en").vocab
    for copy in (
        Doc(vocab).from_bytes(doc.to_bytes()),
        next(DocBin().from_bytes(saved).get_docs(vocab)),
        Doc(vocab).from_json(json.loads(json.dumps(as_json))),
        pickle.loads(pickle.dumps(doc)),
        doc.copy(),
    ):
        assert extensions(copy) == extensions(doc)


def test_running_again_replaces_a_value_set_by_hand(nlp):
    doc = nlp(TEXT)
    doc._.predicted_labels = ["mine"]
    assert doc._.predicted_labels == ["mine"]
    assert nlp(doc)._.predicted_labels == ["billing"]


def test_two_instances_share_a_pipeline_through_a_prefix(nlp, sample_rows):
    assert nlp.add_pipe("textcat_tmn", "clash").extension_prefix == "clash_"
    nlp.remove_pipe("clash")
    second = nlp.add_pipe("textcat_tmn", "second", config={"extension_prefix": "mood_"})
    rows = [{"text": row["text"], "label": "ab"[i % 2]} for i, row in enumerate(sample_rows[:200])]
    second.initialize(lambda: make_examples(nlp, rows))
    doc = nlp(TEXT)
    assert len(doc.cats) == 10
    assert doc._.predicted_labels == ["billing"]
    assert doc._.mood_predicted_labels in (["a"], ["b"])


def test_an_extension_of_other_code_is_not_taken():
    Doc.set_extension("theirs_topics", default=7, force=True)
    with pytest.raises(TMNError, match="extension_prefix"):
        spacy.blank("en").add_pipe("textcat_tmn", config={"extension_prefix": "theirs_"})
    assert spacy.blank("en")("text")._.theirs_topics == 7


def test_threads_agree(nlp, model_dir, sample_rows):
    texts = [row["text"] for row in sample_rows[:300]]
    small = {"components": {"textcat_tmn": {"model": {"table_size": 100}}}}
    pipe = spacy.load(model_dir, config=small).get_pipe("textcat_tmn")
    with ThreadPoolExecutor(4) as pool:
        assert_same(pool.map(pipe, map(nlp.make_doc, texts)), nlp.pipe(texts))


NEW_PROCESS = """
import json, multiprocessing, socket, sys
import spacy

def refuse(*args):
    raise AssertionError("used the network")

if __name__ == "__main__":
    socket.socket.connect = refuse
    multiprocessing.set_start_method(sys.argv[2])
    nlp = spacy.load(sys.argv[1])
    texts = json.load(sys.stdin)
    docs = [*nlp.pipe(texts), *nlp.pipe(texts, n_process=2, batch_size=64)]
    print(json.dumps([[*doc.cats.values(), *doc._.topics] for doc in docs]))
"""


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_new_processes_agree(method, nlp, model_dir, sample_rows, tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    texts = [row["text"] for row in sample_rows[:300]]
    (tmp_path / "run.py").write_text(NEW_PROCESS)
    command = [sys.executable, tmp_path / "run.py", model_dir, method]
    printed = subprocess.check_output(command, input=json.dumps(texts).encode(), timeout=200)
    np.testing.assert_allclose(json.loads(printed), outputs(nlp.pipe(texts * 2)), atol=1e-5)


def test_memory_zone(nlp):
    expected = nlp(f"{TEXT} zork").cats
    n_strings = len(nlp.vocab.strings)
    for round_ in range(3):
        with nlp.memory_zone():
            assert nlp(f"{TEXT} zork{round_}").cats == pytest.approx(expected)
    assert len(nlp.vocab.strings) == n_strings


def test_topic_names_are_saved(nlp, tmp_path):
    topic = nlp(TEXT)._.topic_words[0]
    pipe = nlp.get_pipe("textcat_tmn")
    pipe.set_topic_names({topic["topic"]: "Money"})
    nlp.to_disk(tmp_path)
    assert spacy.load(tmp_path)(TEXT)._.topic_words[0]["name"] == "Money"
    pipe.set_topic_names({topic["topic"]: None})
    assert nlp(TEXT)._.topic_words[0] == topic
    with pytest.raises(TMNError, match="from 0 to"):
        pipe.set_topic_names({999: "none such"})


def test_more_training_keeps_the_calibration_and_says_so_once(nlp, sample_rows):
    tmn, texts = nlp.get_pipe("textcat_tmn"), [row["text"] for row in sample_rows[1100:]]
    tmn.calibrate(make_examples(nlp, sample_rows[1100:]), precision=0.93)
    calibration, optimizer = tmn.calibration, nlp.resume_training()
    with pytest.warns(TMNWarning, match="keeps its calibration") as caught:
        for _ in range(2):
            nlp.update(make_examples(nlp, sample_rows[:8]), sgd=optimizer)
    assert len(caught) == 1
    assert tmn.calibration == calibration
    docs = list(nlp.pipe(texts))
    assert 0.2 < np.mean([bool(doc._.predicted_labels) for doc in docs]) < 0.95
    assert all(doc._.novelty is not None for doc in docs)


def test_parts_and_unions_of_docs_do_not_inherit_the_predictions(nlp):
    doc = nlp(TEXT)
    assert extensions(doc[:2].as_doc(copy_user_data=True)) == [None] * 3
    with pytest.warns(UserWarning, match="W101") as caught:
        assert extensions(Doc.from_docs([doc, nlp(TEXT)])) == [None] * 3
    assert not any("\\x" in str(warning.message) for warning in caught)
