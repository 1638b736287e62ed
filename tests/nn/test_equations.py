"""Each equation against small values worked out with the `math` module."""

from math import exp, log, sqrt

import pytest
import torch
from torch import tensor

from spacy_tmn.nn import topics as topics_module
from spacy_tmn.nn.batch import Bags
from spacy_tmn.nn.embed import WordEmbedding
from spacy_tmn.nn.encoders import CNN, LSTM
from spacy_tmn.nn.memory import DotMemory, MemoryInput, PaperMemory
from spacy_tmn.nn.topics import EmbeddedTopics, PaperTopics, gaussian_kl, sample


def sigmoid(x):
    return 1 / (1 + exp(-x))


def softmax(*xs):
    return [exp(x) / sum(map(exp, xs)) for x in xs]


def load(module, **values):
    state = {name: torch.zeros_like(value) for name, value in module.state_dict().items()}
    state |= {name.replace("__", "."): tensor(value).float() for name, value in values.items()}
    module.load_state_dict(state)
    return module.eval()


def one_bag(*ids):
    return Bags(tensor(ids), torch.zeros(len(ids)).long(), tensor([0]), tensor([len(ids)]))


def recall(memory, words, tokens, mixture, affinity=0.0):
    affinity = tensor(affinity).expand(len(words), len(mixture))
    inputs = MemoryInput(
        tensor(words), affinity, tensor([tokens]), tensor([mixture]), torch.eye(len(mixture))
    )
    return memory(inputs, trace=True)


def close(actual, expected):
    torch.testing.assert_close(actual, tensor(expected).float(), atol=1e-5, rtol=1e-5)


@pytest.fixture
def no_noise(monkeypatch):
    monkeypatch.setattr(topics_module, "sample", lambda mean, log_variance: mean)


def test_kl_from_the_standard_normal():
    kl = gaussian_kl(tensor([[0.0, 0.0], [1.0, -2.0]]), tensor([[0.0, 0.0], [log(4), 0.0]]))
    close(kl, [0.0, (1 + 4 - 1 - log(4)) / 2 + 4 / 2])


def test_samples_have_the_given_mean_and_variance():
    torch.manual_seed(0)
    drawn = sample(torch.full((20_000,), 3.0), torch.full((20_000,), log(4)))
    assert (drawn.mean(), drawn.std()) == pytest.approx((3, 2), abs=0.05)


def test_the_last_state_of_a_new_lstm_knows_how_a_paragraph_began():
    torch.manual_seed(0)
    lstm = LSTM(input_width=8, hidden_width=50, bidirectional=False, attention=False)
    words = torch.randn(1, 200, 8, requires_grad=True)
    lstm(words, torch.tensor([200])).sum().backward()
    first, last = words.grad[0, :10].norm(), words.grad[0, -10:].norm()
    assert first > last / 100


def test_equations_1_and_2(no_noise):
    model = load(
        PaperTopics(n_topics=2, n_words=3, vector_width=0, hidden_width=2),
        word_inputs=[[1, 0], [5, 5], [0.5, -3]],
        input_bias=[0, 1],
        mean__weight=[[0.4, 9], [-0.2, 9]],
        log_sigma__weight=[[0, 9], [0.2, 9]],
        to_mixture__weight=[[1, 0], [0, 1]],
        decoder__weight=[[1, 0], [0, 2], [0, 0]],
        decoder__bias=[0, 0, 0.5],
    )
    # x = (2, 0, 1), so h = ReLU(2.5, -2) = (2.5, 0), μ = (1, -0.5) and log σ = (0, 0.5).
    theta = softmax(1, 0)
    words = softmax(theta[0], 2 * theta[1], 0.5)
    kl = 1 / 2 + (0.25 + exp(1) - 1 - 1) / 2
    bag = one_bag(0, 0, 2)
    close(model.infer(bag), [theta])
    close(model.loss(bag, model.topic_word_weights()), [kl - 2 * log(words[0]) - log(words[2])])


def test_equations_3_to_5():
    memory = load(
        PaperMemory(width=1, n_topics=2, basis_width=2, n_hops=1, gamma=0.8),
        to_matrices__weight=[[1, -1], [2, 3]],
        match__weight=[[0.5, -1]],
        match__bias=[0.1],
    )
    # S = ReLU(1, -1) = (1, 0) and T = (2, 3). The last token is padding.
    reading = recall(memory, [[1.0], [2.0]], [1, 2, 0], [0.3, 0.7])
    p = [[sigmoid(0.5 * s - u + 0.1) for s in (1, 0)] for u in (1, 2)]
    xi = [0.3 + 0.8 * (p[0][0] + p[1][0]), 0.7 + 0.8 * (p[0][1] + p[1][1])]
    close(reading.matches[0], [[*p, [0, 0]]])
    close(reading.topics, [xi])
    close(reading.sequence, [[[2 * xi[0]], [3 * xi[1]], [1], [2], [0]]])


def test_a_second_paper_hop_reads_the_first_target_with_a_moved_query():
    memory = load(
        PaperMemory(width=1, n_topics=1, basis_width=1, n_hops=2, gamma=0.5),
        to_matrices__weight=[[1], [2], [3]],
        match__weight=[[1, -1]],
    )
    reading = recall(memory, [[0.5]], [1], [1.0])
    query = 0.5 + 2 * (1 + 0.5 * sigmoid(1 - 0.5))
    close(reading.sequence, [[[3 * (1 + 0.5 * sigmoid(2 - query))], [0.5]]])


def test_default_topic_model(no_noise, monkeypatch):
    model = load(
        EmbeddedTopics(
            n_topics=2,
            n_words=2,
            vector_width=2,
            hidden_width=1,
            temperature=0.5,
            held_out=0.4,
            kl_weight=0.01,
            word_dropout=0.3,
        ),
        vectors=[[1, 0], [0, 1]],
        centres=[[1, 0], [0, 2]],
        word_residual=[[0, 0.3], [0, 0]],
        log_frequency=[log(0.75), log(0.25)],
        sharpness=[3],
        hidden__weight=[[0.25, 0]],
        mean__weight=[[0], [0.5]],
        log_variance__bias=[-2, -2],
    )
    phi = [softmax(2 + log(0.75), 0.3 + log(0.25)), softmax(log(0.75), 4 + log(0.25))]
    weights = model.topic_word_weights()
    close(weights.exp(), phi)
    close(model.basis(weights), [[8 * p / sqrt(a * a + b * b) for p in (a, b)] for a, b in phi])
    lift = [log(phi[0][1] / 0.25), log(phi[1][1] / 0.25)]
    close(model.describe().affinity(tensor([1, -1])), [lift, [-2, -2]])
    half = sqrt(0.5)
    close(model.infer(one_bag(0, 1)), [softmax(3 * half, 3.5 * half)])

    # Word 0 is encoded, which gives μ = (3, 0.5), and word 1 is predicted.
    monkeypatch.setattr(torch, "rand", lambda *args, **kwargs: tensor([0.9, 0.1]))
    theta = softmax(3, 0.5)
    kl = (9 + 0.25 + 2 * (exp(-2) - 1 + 2)) / 2
    expected = -2 * log(theta[0] * phi[0][1] + theta[1] * phi[1][1]) + 0.01 * kl
    close(model.loss(one_bag(0, 1), weights), [expected])


def test_default_memory():
    memory = load(
        DotMemory(width=4, n_topics=1, basis_width=1, n_hops=2, gamma=0.1),
        to_matrices__weight=[[m] for m in (1, 0, 0, -1, 2, 0, 0, 0, 3, 1, 0, 0)],
    )
    reading = recall(memory, [[1.0, 0, 0, 7], [0, 0, 0, 0]], [1, 2, 0], [1.0], affinity=0.5)
    # √E is 2, M_0 = (1, 0, 0, 0), M_1 = (2, 0, 0, 0), M_2 = (3, 1, 0, 0).
    once = [u + 0.2 * sigmoid(u / 2 + 0.5 - 2) for u in (1, 0)]
    p = [sigmoid(u + 0.5 - 2) for u in once]
    xi = 1 + 0.1 * sum(p) / 2
    close(reading.matches[1], [[[p[0]], [p[1]], [0]]])
    close(reading.sequence[0, 0], [once[0] + 0.3 * p[0], 0.1 * p[0], 0, 7])
    close(reading.summary, [[3 * xi, xi, 0, 0]])


def test_word_embedding():
    rates = {
        "residual_rate": 1,
        "vector_dropout": 0.5,
        "residual_dropout": 0.5,
        "word_dropout": 0.5,
    }
    embed = load(
        WordEmbedding(
            n_words=1,
            n_characters=1,
            vector_width=2,
            context_width=0,
            width=1,
            residual=True,
            **rates,
        ),
        project__weight=[[1, -2]],
        residual=[[0], [0.5]],
        characters=[[0], [3]],
    )
    close(
        embed(tensor([[0.6, 0.8], [0.6, 0.8]]), tensor([[1, 0, 0], [0, 1, 1]])),
        [[-7.5], [-8 + 6 / sqrt(2)]],
    )


def test_cnn_pools_every_window_and_ignores_padding():
    cnn = CNN(input_width=1, windows=[2], n_filters=3, depth=1, sum_words=True, dense_width=0)
    load(cnn, towers__0__0__linear__weight=[[1, 1], [1, -1], [-1, -1]])
    # The windows are (0, 1), (1, 3), (3, 2) and (2, 0).
    close(cnn(tensor([[[1.0], [3], [2], [0], [0]]]), tensor([3])), [[5, 2, 0, 6 / sqrt(3)]])
