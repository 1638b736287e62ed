from dataclasses import replace

import numpy as np
import pytest
import spacy
from spacy.cli.train import train as spacy_train

from spacy_tmn import TMNError, TrainOptions
from spacy_tmn.compare.baselines.ngrams import tokenize
from spacy_tmn.compare.baselines.pipelines import Network
from spacy_tmn.compare.systems import GROUPS, SYSTEMS, select
from spacy_tmn.compare.task import dev_score
from spacy_tmn.evaluation.intervals import paired_test
from spacy_tmn.pipeline.component import load_component
from spacy_tmn.pipeline.config import read_config, shipped_configs
from tests.compare.conftest import converted

BASELINES = [name for name in shipped_configs() if name.startswith("baselines/")]

pytestmark = pytest.mark.filterwarnings("ignore:Dev is small")


@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("svm-bow", 0.75),
        ("svm-tfidf", 0.75),
        ("nb-svm", 0.75),
        ("naive-bayes", 0.75),
        ("svm-lda", 0.5),
        ("svm-btm", 0.5),
        ("lda-vectors-ovr", 0.7),
    ],
)
@pytest.mark.slow
def test_a_baseline_learns(task, name, least):
    model = SYSTEMS[name].fit(task)
    assert dev_score(task, model) > least
    assert model.choices


@pytest.mark.parametrize("name", ["svm-tfidf", "naive-bayes", "spacy-bow", "fasttext"])
@pytest.mark.slow
def test_a_baseline_learns_several_labels_and_none(task, multi_label_corpus, name):
    task = replace(task, corpus=multi_label_corpus, tune=name != "fasttext")
    model = SYSTEMS[name].fit(task)
    assert dev_score(task, model) > 0.7
    assert {0, 1} <= set(model.decide(model.scores(task.dev.texts)).sum(1))


@pytest.mark.slow
def test_minilm_learns_and_reloads(task, tmp_path):
    task = task.cut(40)
    try:
        model = SYSTEMS["minilm"].fit(task)
    except TMNError as error:
        pytest.skip(str(error))
    assert dev_score(task, model) > 0.75
    texts = task.dev.texts[:3]
    assert np.allclose(model.save(tmp_path)().scores(texts), model.scores(texts), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["setfit", "svm-bertopic"])
def test_a_peer_on_a_sentence_encoder_learns(task, name, monkeypatch):
    monkeypatch.setenv("NUMBA_OPT", "0")  # Compiling UMAP takes far longer than running it.
    pytest.importorskip(name.removeprefix("svm-"))
    monkeypatch.setattr("spacy_tmn.compare.baselines.encoders._MOST_PAIRED_TEXTS", 6)
    assert dev_score(task, SYSTEMS[name].fit(task)) > 0.5


@pytest.mark.slow
def test_dev_chooses_the_learning_rate(task):
    task = replace(task, settings=replace(task.settings, steps=20))
    model = Network("baselines/cnn", learn_rates=(1e-7, 0.005, 1e-8))(task)
    assert model.choices == {"learn_rate": 0.005}


def test_characters_are_a_choice_for_chinese(task, tmp_path_factory):
    rng = np.random.default_rng(0)
    characters = {"sport": "球赛队冠军足篮", "money": "股市银行基金价"}
    rows = [
        {"text": "".join(rng.choice(list(pool), 6)), "label": label}
        for label, pool in characters.items()
        for _ in range(30)
    ]
    task = replace(task, corpus=converted(tmp_path_factory, rows, lang="zh"))
    model = SYSTEMS["svm-tfidf"].fit(task)
    assert (model.choices["unit"], dev_score(task, model)) == ("characters", 1.0)


def test_words_keep_their_combining_marks():
    assert tokenize("हिन्दी भाषा। OK!", lang="hi", unit="words") == ["हिन्दी", "भाषा", "ok"]


def test_a_shared_part_is_built_once_and_charged_to_each_user(task):
    built = []

    def build(task):
        built.append(sum(range(10_000)))

    with task.timed():
        task.shared(build)
    ((_, cost),) = task._shared.values()
    cost.cpu_seconds = 1000.0
    with task.timed() as second:
        task.shared(build)
    assert len(built) == 1
    assert second.cpu_seconds >= 1000.0


@pytest.mark.slow
def test_the_topics_under_an_svm_are_those_of_the_last_step(task):
    short = replace(task, settings=replace(task.settings, steps=10))
    assert load_component(SYSTEMS["svm-ntm"].fit.train(short)).classifier.steps >= 10
    assert dev_score(task, SYSTEMS["svm-ntm"].fit(short)) > 0.5


@pytest.mark.parametrize("name", ["tmn-separate", "cnn-tewe", "cnn-ntm"])
@pytest.mark.parametrize("steps", [None, 100])
def test_separate_training_leaves_the_classifier_all_its_steps(task, name, steps):
    task = replace(task, settings=TrainOptions(steps=steps, embeddings="none"))
    settings, usual = (SYSTEMS[system].settings(task) for system in (name, "tmn"))
    own = settings["training"]["max_steps"] - settings["component"]["topic_steps"]
    assert own == usual["training"]["max_steps"] > settings["component"]["topic_steps"] > 0
    assert not settings["component"]["model"]["joint"]


def test_only_the_same_work_has_the_same_settings(task):
    alike = {}
    for name, system in SYSTEMS.items():
        alike.setdefault(str(sorted(system.settings(task).items())), []).append(name)
    hops = SYSTEMS["tmn"].settings(task)["component"]["model"]["memory"]["n_hops"]
    assert ["tmn", f"tmn-h{hops}"] in alike.values()
    assert ["svm-lda", "lda-ovr"] in alike.values()
    cnn, no_memory = (SYSTEMS[name].settings(task) for name in ("cnn", "tmn-no-memory"))
    assert cnn["component"] == no_memory["component"]
    assert len(alike) >= len(SYSTEMS) - 3


@pytest.mark.parametrize("name", BASELINES)
def test_a_baseline_config_has_at_least_the_defaults_steps(name):
    """Or a comparison would measure the schedule, not the architecture."""
    config, usual = read_config(name), read_config("default")["training"]
    steps = config["training"]["max_steps"]
    assert steps == config["training"]["optimizer"]["learn_rate"]["total_steps"]
    assert steps - config["components"]["textcat_tmn"].get("topic_steps", 0) >= usual["max_steps"]


@pytest.mark.parametrize("name", BASELINES)
@pytest.mark.slow
def test_plain_spacy_train_takes_a_baseline_config(name, corpus, tmp_path):
    overrides = {
        "paths.train": str(corpus.train),
        "paths.dev": str(corpus.dev),
        "training.max_steps": 1,
        "training.eval_frequency": 1,
        "initialize.components.textcat_tmn.embeddings": "none",
    }
    spacy_train(shipped_configs()[name], tmp_path, overrides=overrides)
    meta = spacy.util.load_meta(tmp_path / "model-best" / "meta.json")
    assert set(meta["labels"]["textcat_tmn"]) == set(corpus.labels)


def test_groups_and_names_mix():
    assert select(" Majority,hops,tmn") == ["majority", *GROUPS["hops"]]
    assert not set(GROUPS) & set(SYSTEMS)
    for names, message in [("tmn,nope", r"'nope'.*--list"), (",", "No system")]:
        with pytest.raises(TMNError, match=message):
            select(names)


def test_the_paired_test_counts_only_disagreements():
    right = np.array([True] * 6 + [True, True, False, False])
    reference = np.array([False] * 6 + [True, True, False, False])
    assert paired_test(right, reference) == {
        "difference": 0.6,
        "wins": 6,
        "losses": 0,
        "p": pytest.approx(2 / 2**6),
    }
    assert paired_test(right, right)["p"] == 1.0
