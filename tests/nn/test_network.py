"""Every architecture, through the component."""

import copy

import numpy as np
import pytest
import spacy
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from thinc.api import Adam
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn import functional as F

from spacy_tmn import TMNError
from spacy_tmn.data.languages import blank_pipeline
from spacy_tmn.nn.batch import gather
from spacy_tmn.nn.embed import dropout
from spacy_tmn.nn.encoders import CNN
from spacy_tmn.nn.optimizer import NetworkOptimizer
from spacy_tmn.pipeline.examples import read_batch
from spacy_tmn.training.step import Learner
from tests.helpers import (
    MODELS,
    PAPER,
    ROUNDING,
    accuracy,
    assert_same,
    chinese_rows,
    fit,
    make_examples,
    part,
    rows_with,
)


def classifier_of(nlp):
    return nlp.get_pipe("textcat_tmn").classifier


def table_of(nlp):
    return classifier_of(nlp).network.table


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.slow
def test_learns_reloads_and_ignores_its_batch(name, sample_rows, tmp_path):
    rows = sample_rows[:200]
    nlp = fit(rows, epochs=10, config={"model": MODELS[name]})
    assert accuracy(nlp, rows) > 0.6
    texts = ["", "refund", " ".join(row["text"] for row in rows[:9]), rows[0]["text"], "the"]
    nlp.to_disk(tmp_path)
    assert_same(nlp.pipe(texts), map(spacy.load(tmp_path), texts))


@pytest.mark.parametrize("joint", [True, False])
@pytest.mark.parametrize("model", [{}, PAPER], ids=["default", "paper"])
def test_labels_reach_the_topic_words_only_in_joint_training(model, joint, sample_rows):
    config = {"model": model | {"joint": joint, "topic_head": False}, "topic_weight": 0.0}
    nlp = fit(sample_rows[:200], epochs=0, config=config)
    network = classifier_of(nlp).network.module
    before = network.topics.topic_word_weights().detach().clone()
    nlp.update(make_examples(nlp, sample_rows[:50]), sgd=Adam(0.01, L2=0.0))
    assert torch.equal(network.topics.topic_word_weights(), before) != joint


def test_separate_training_does_topics_first_and_then_leaves_them(sample_rows):
    nlp = fit(sample_rows[:200], epochs=0, config={"model": {"joint": False}, "topic_steps": 1})
    network = classifier_of(nlp).network.module
    moved = []
    for _ in range(2):
        before = [network.topics.centres.clone(), network.output.weight.clone()]
        nlp.update(make_examples(nlp, sample_rows[:50]))
        after = [network.topics.centres, network.output.weight]
        moved.append([not torch.equal(*pair) for pair in zip(before, after, strict=True)])
    assert moved == [[True, False], [False, True]]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.slow
def test_a_step_stays_on_the_device_and_reads_nothing_back(name, sample_rows):
    """Fake tensors refuse to mix devices, as those on a GPU do, and have no values to wait for."""
    rows = sample_rows[:3] + [{"text": row["text"]} for row in sample_rows[3:6]]
    nlp = fit(sample_rows[:200], epochs=0, config={"model": MODELS[name], "self_training_start": 0})
    classifier = classifier_of(nlp)
    classifier.network.to(torch.device("meta"))
    with FakeTensorMode(allow_non_fake_inputs=True):
        learner = Learner(classifier, nlp.get_pipe("textcat_tmn").settings)
        texts, targets = read_batch(make_examples(nlp, rows), classifier, None)
        learner.learn(texts, targets, np.arange(len(rows)), 0.4)
        with pytest.raises(RuntimeError, match="device"):
            classifier.network.module.output(
                torch.zeros(1, classifier.network.module.output.in_features)
            )
    assert classifier.network.module.output.weight.grad.device.type == "meta"


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 5), min_size=4, max_size=4), min_size=1, max_size=4))
def test_pooling_distinct_words_equals_pooling_the_sequence(tokens):
    torch.manual_seed(0)
    cnn = CNN(input_width=3, windows=[1, 3], n_filters=4, depth=1, sum_words=True, dense_width=0)
    words, tokens = torch.randn(5, 3, requires_grad=True), torch.tensor(tokens)
    lengths, found = (tokens > 0).sum(1).clamp(min=1), []
    for pooled in (
        cnn.pool_words(words, tokens, lengths),
        cnn.eval()(gather(words, tokens), lengths),
    ):
        found.append(
            [pooled, *torch.autograd.grad(pooled.square().sum(), [words, *cnn.parameters()])]
        )
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_drops_its_share_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropped = dropout(torch.ones(301, 333), rate, True)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    assert (dropped == 0).float().mean() == pytest.approx(rate, abs=0.005)


def test_the_optimizer_agrees_with_pytorchs(sample_rows):
    ours = classifier_of(fit(sample_rows[:100], epochs=0)).network.module
    theirs, optimizer = copy.deepcopy(ours), NetworkOptimizer(ours)
    references = [
        torch.optim.SparseAdam([theirs.embed.residual], 0.01 * theirs.embed.residual_rate),
        torch.optim.AdamW(theirs.output.parameters(), 0.01, weight_decay=0.1),
    ]
    for rows in [1, 2, 2], [2, 3], [1]:
        for network in ours, theirs:
            words = F.embedding(torch.tensor(rows), network.embed.residual, sparse=True)
            ((words - 1).square().sum() + network.output.weight.square().sum()).backward()
        optimizer.step(Adam(0.01, L2=0.1, grad_clip=0.0), 1.0)
        for reference in references:
            reference.step()
            reference.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.fixture(scope="module")
def with_and_without_table(model_dir):
    plain = {"components": {"textcat_tmn": {"model": {"use_table": False}}}}
    small = {"components": {"textcat_tmn": {"model": {"table_size": 30}}}}
    return [spacy.load(model_dir, config=config) for config in (plain, {}, small)]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(data=st.data())
def test_the_table_equals_the_network(with_and_without_table, data):
    plain, *tabled = with_and_without_table
    words = st.sampled_from(classifier_of(plain).lexicon.words) | st.text("ab \n😀", max_size=3)
    texts = data.draw(st.lists(st.lists(words, max_size=25).map(" ".join), min_size=1, max_size=6))
    assert table_of(plain) is None
    for nlp in tabled:
        assert table_of(nlp)
        assert_same(nlp.pipe(texts), plain.pipe(texts), ROUNDING)
    tabled[1]("")
    assert len(table_of(tabled[1]).rows.products) <= 31


@pytest.mark.parametrize(
    ("model", "settings", "lang"),
    [
        ({"encoder": part("CNN", windows=[1], n_filters=8)}, {}, "en"),
        ({"encoder": part("CNN", windows=[4, 2], n_filters=8)}, {}, "en"),
        (MODELS["no memory"], {}, "en"),
        ({}, {"phrases": True}, "en"),
        ({}, {}, "zh"),
    ],
    ids=["one window", "wide windows", "no memory", "phrases", "characters"],
)
def test_the_table_equals_other_networks(model, settings, lang, sample_rows):
    rows = sample_rows[:200] + rows_with("super bowl", 5)
    if lang == "zh":
        rows = chinese_rows()
    plain, tabled = (
        fit(
            rows,
            config={"model": model | {"use_table": use_table}},
            initialize=settings,
            nlp=blank_pipeline(lang),
        )
        for use_table in (False, True)
    )
    lexicon = classifier_of(tabled).lexicon
    assert table_of(tabled)
    assert bool(lexicon.characters) == (lang == "zh")
    assert ("super bowl" in lexicon.topic_words) == ("phrases" in settings)
    for texts in (["", "refund", "网球 the super bowl", rows[0]["text"]], ["", ""]):
        assert_same(tabled.pipe(texts), plain.pipe(texts), ROUNDING)
        assert_same(map(tabled, texts), plain.pipe(texts), ROUNDING)


def test_the_table_and_the_topic_words_follow_more_training(nlp, sample_rows):
    text = sample_rows[0]["text"]
    before = nlp(text)
    for _ in range(3):
        nlp.update(make_examples(nlp, sample_rows[:50]), sgd=Adam(0.02))
    reloaded = spacy.blank("en").from_config(nlp.config).from_bytes(nlp.to_bytes())
    assert nlp(text).cats != pytest.approx(before.cats, abs=1e-3)
    assert_same([nlp(text)], [reloaded(text)])
    assert nlp(text)._.topic_words == reloaded(text)._.topic_words


@pytest.mark.parametrize("n_hops", [0, 7])
def test_hops_are_from_1_to_6(n_hops):
    config = {"model": {"memory": part("DotMemory", n_hops=n_hops)}}
    with pytest.raises(TMNError, match="from 1 to 6"):
        spacy.blank("en").add_pipe("textcat_tmn", config=config)
