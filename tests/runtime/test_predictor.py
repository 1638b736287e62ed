import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import spacy
from hypothesis import given, settings
from hypothesis import strategies as st

import spacy_tmn
from spacy_tmn import TMNError
from spacy_tmn.data.languages import blank_pipeline
from spacy_tmn.pipeline.component import load_component, load_model
from tests.helpers import MODELS, ROUNDING, chinese_rows, fit, outputs

PARTS = [
    *("refund", "Parcel", "charged", "super", "bowl", "cannot", "don't", "e.g.", "zzxq", "well"),
    *(" ", " ", " ", "  ", "\n", "\xa0", ",", ".", "(", ")", '"', "-", ":)", "!", "'s", "5km"),
    *("<p>", "<a href='x y'>", "&amp;", "&", "😡", "ﬁ", "é", "\u200d", "a@b.com", "http://x.y/z"),
    *("<style>", "</style>", "<b>", "&lt;", "<!--", "-->", "<", ">"),
]
TEXTS = st.lists(
    st.lists(st.sampled_from(PARTS) | st.text(max_size=3), max_size=12).map("".join), max_size=12
)
SMALL = {"components": {"textcat_tmn": {"model": {"table_size": 40}}}}


def assert_agrees(predictor, nlp, texts):
    found, docs = predictor.predict(texts), list(nlp.pipe(texts))
    ours = np.hstack([found.probabilities, found.topics])
    np.testing.assert_allclose(ours, outputs(docs).reshape(ours.shape), atol=ROUNDING)
    assert found.predicted_labels == [doc._.predicted_labels for doc in docs]
    if found.novelty is not None:
        np.testing.assert_allclose(found.novelty, [doc._.novelty for doc in docs], atol=1e-3)


@pytest.fixture(scope="module")
def pairs(model_dir, multi_label_model_dir, sample_rows):
    """Predictors, each with a pipeline that runs the PyTorch network."""
    rows = sample_rows[:200] + [{"text": f"super bowl {n}", "label": "billing"} for n in range(9)]
    nlps = [spacy.load(model_dir, config=SMALL), spacy.load(multi_label_model_dir)]
    nlps.append(fit(rows, initialize={"phrases": True, "keep_case": True}))
    pairs = []
    for nlp in nlps:
        config = nlp.config.copy()
        config["components"][nlp.pipe_names[0]]["model"]["use_table"] = False
        pairs.append(
            (spacy_tmn.load(nlp), spacy.blank("en").from_config(config).from_bytes(nlp.to_bytes()))
        )
    return pairs


@settings(max_examples=60, derandomize=True, deadline=None)
@given(TEXTS)
def test_it_answers_as_the_pipeline_does(pairs, texts):
    for predictor, nlp in pairs:
        assert_agrees(predictor, nlp, texts)


def test_other_tokenizers_and_networks_are_used_whole(sample_rows):
    merging = spacy.blank("en")
    merging.tokenizer.add_special_case("my parcel", [{"ORTH": "my parcel"}])
    for nlp in (
        fit(chinese_rows(), nlp=blank_pipeline("zh")),
        fit(sample_rows[:200], nlp=merging),
        fit(sample_rows[:200], config={"model": MODELS["attention"]}),
    ):
        for texts in (["球队赢了足球比赛", "my parcel is late", ""], []):
            assert_agrees(spacy_tmn.load(nlp), nlp, texts)
            assert_agrees(pickle.loads(pickle.dumps(spacy_tmn.load(nlp))), nlp, texts)


def test_explanations_equal_those_of_the_network(pairs, nlp):
    for text in ("<b>charged</b> twice twice twice twice for my parcel zzxq", "refund"):
        ours, theirs = (spacy_tmn.explain(model, text) for model in (nlp, pairs[0][1]))
        for key in ("token_shares", "topic_shares", "hops", "bias"):
            np.testing.assert_allclose(getattr(ours, key), getattr(theirs, key), atol=2e-3)


def test_threads_share_it_and_memory_is_bounded(model_dir, nlp, sample_rows):
    small = spacy.load(model_dir, config=SMALL)
    predictor, n_strings = spacy_tmn.load(small), len(small.vocab.strings)
    classifier = load_component(small).classifier
    batches = [[f"{row['text']} new-{n}"] for n, row in enumerate(sample_rows[:300])]
    with ThreadPoolExecutor(4) as pool:
        found = np.vstack([one.probabilities for one in pool.map(predictor.predict, batches)])
    np.testing.assert_allclose(
        found, spacy_tmn.load(nlp).predict([t for (t,) in batches]).probabilities, atol=1e-5
    )
    predictor.predict([])
    predictor.predict([" ".join(f"new{n}" for n in range(500))])
    rows = classifier.network.table.rows
    assert len(rows.of_tokens) < len(rows.products) <= 41
    assert len(small.vocab.strings) == n_strings


def test_a_model_that_reads_docs_does_not_let_the_vocabulary_grow(sample_rows, monkeypatch):
    monkeypatch.setattr("spacy_tmn.runtime.reader.MAX_STRINGS", 100)
    nlp = fit(sample_rows[:200], initialize={"use_doc_tokens": True})
    predictor, n_strings = spacy_tmn.load(nlp), len(nlp.vocab.strings)
    for number in range(300):
        predictor.predict([f"refund new{number}"])
    assert len(nlp.vocab.strings) < n_strings + 110


def test_a_pickled_copy_answers_alike(pairs, sample_rows):
    for predictor, nlp in pairs:
        copy = pickle.loads(pickle.dumps(predictor))
        assert_agrees(copy, nlp, [row["text"] for row in sample_rows[:20]] + ["<p>refund</p>"])


def test_a_long_text_takes_bounded_memory(nlp, sample_rows):
    predictor, texts = load_model(nlp), [row["text"] for row in sample_rows]
    huge = (" ".join(texts) * 20)[:1_000_000]
    tracemalloc.start()
    predictor.predict([huge] * 3 + texts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


def test_a_frame_of_results_keeps_the_index(nlp, sample_rows):
    frame = pytest.importorskip("pandas").DataFrame(sample_rows[:60])
    predictor, shuffled = spacy_tmn.load(nlp), frame.sample(30, replace=True, random_state=0)
    expected = predictor.predict(frame.text.tolist()).to_frame().loc[shuffled.index]
    for texts in (shuffled, shuffled.text):
        found = predictor.predict(texts).to_frame()
        assert found.index.equals(shuffled.index)
        assert found.predicted_labels.tolist() == expected.predicted_labels.tolist()
        assert found.predicted_topic.equals(expected.predicted_topic)


def test_odd_input(nlp):
    predictor = spacy_tmn.load(nlp)
    found = predictor.predict([None, float("nan"), "refund \ud83d", "refund " * 200_000])
    assert [bool(labels) for labels in found.predicted_labels] == [False, False, True, True]
    for texts, message in [("one text", "pass a list"), ([1], "no string"), (7, "Cannot read")]:
        with pytest.raises(TMNError, match=message):
            predictor.predict(texts)


def test_the_sentences_of_a_doc_in_one_call(nlp):
    nlp.add_pipe("sentencizer")
    doc = nlp("I was charged twice on my invoice. The courier lost my parcel.")
    expected = [["billing"], ["delivery"]]
    assert [
        part._.predicted_labels for part in load_component(nlp).classify_spans(doc.sents)
    ] == expected
    assert spacy_tmn.load(nlp).predict(doc.sents).predicted_labels == expected
