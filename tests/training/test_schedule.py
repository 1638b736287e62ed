from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from spacy.util import load_config, load_config_from_str

from scripts import make_configs
from spacy_tmn import TrainOptions
from spacy_tmn.data.corpus.folder import Corpus
from spacy_tmn.tasks.train.config import make_config, shipped_configs


def schedule(n_labelled, n_unlabelled=0, **options):
    """The steps, the batch size, the start of self-training, and the whole training block."""
    corpus = Corpus(
        folder=Path(),
        lang="en",
        labels=["a", "b"],
        multi_label=False,
        n_labelled=n_labelled,
        n_unlabelled=n_unlabelled,
        n_dev=100,
        n_test=0,
        n_tokens=10 * (n_labelled + n_unlabelled),
    )
    config = make_config(corpus, TrainOptions(embeddings="none", **options))
    training, start = config["training"], config["components"]["textcat_tmn"]["self_training_start"]
    return training["max_steps"], training["batcher"]["size"], start, training


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ((100, 0), (200, 32)),  # The fewest steps.
        ((1600, 0), (500, 64)),  # 20 epochs.
        ((20_000, 0), (1000, 128)),
        ((128_000, 0), (4000, 128)),  # 4 epochs.
        ((100, 20_000), (500, 128)),
    ],
)
def test_the_steps_and_the_batch_size_follow_the_data(rows, expected):
    assert schedule(*rows)[:2] == expected


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(10, 10_000), st.integers(0, 50_000), st.sampled_from([30, 300, 997, 1000]))
def test_the_schedule_follows_the_steps(n_labelled, n_unlabelled, steps):
    max_steps, _, start, training = schedule(n_labelled, n_unlabelled, steps=steps)
    assert max_steps == steps == training["optimizer"]["learn_rate"]["total_steps"]
    assert start <= steps / 2
    assert steps // training["eval_frequency"] == 5


def test_the_shipped_configs_follow_the_default():
    shipped = shipped_configs()
    assert set(shipped) == {"default", *make_configs.CONFIGS}
    for name in make_configs.CONFIGS:
        expected = load_config_from_str(make_configs.render(name))
        assert dict(load_config(shipped[name])) == dict(expected), name
