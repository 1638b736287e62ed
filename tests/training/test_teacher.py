import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

from spacy_tmn.runtime.vectors import nearest, unit
from spacy_tmn.training.labels import label_texts
from spacy_tmn.training.teacher.graph import neighbour_graph
from spacy_tmn.training.teacher.probe import fit_probe
from spacy_tmn.training.teacher.self_training import Evidence, Prior, fit_teacher
from spacy_tmn.training.teacher.trust import Trust, fit_trust

CENTRES = unit(np.random.default_rng(0).normal(size=(4, 30)))


def blobs(sizes, noise=0.25):
    labels = np.arange(4).repeat(sizes)
    return unit(
        CENTRES[labels] + noise * np.random.default_rng(1).normal(size=(len(labels), 30))
    ), labels


def teach(vectors, labels, known, names=CENTRES[:0], name_labels=(), multi_label=False):
    gold = np.where(known[:, None], np.eye(4, dtype="float32")[labels], np.nan)
    texts = csr_array(np.ones((len(vectors) + len(names), 1), "float32"))
    prior = Prior(np.full(4, 0.25), np.full(4, 4.0), np.zeros(4, bool))
    evidence = Evidence(vectors, gold, names, np.array(name_labels, int), texts, prior, multi_label)
    return fit_teacher(evidence)


def firsts(labels, n):
    return np.arange(len(labels)) - np.searchsorted(labels, labels) < n


def test_the_probe_is_logistic_regression():
    vectors, labels = blobs(20)
    centre, targets = vectors.mean(0), np.eye(4, dtype="float32")[labels]
    probe = fit_probe(vectors, centre, targets, np.ones(80), c=10, multi_label=False)
    expected = LogisticRegression(C=10, fit_intercept=False).fit(unit(vectors - centre), labels)
    np.testing.assert_allclose(probe.weights, expected.coef_.T, atol=0.03)


def test_nearest_agrees_with_a_full_sort(monkeypatch):
    monkeypatch.setattr("spacy_tmn.runtime.vectors._BLOCK_CELLS", 500)
    vectors, _ = blobs(20)
    expected = np.argsort(vectors @ vectors.T)[:, -3:]
    assert (np.sort(nearest(vectors, vectors, 3)[0]) == np.sort(expected)).all()


def test_unlabelled_texts_help():
    vectors, labels = blobs(150, noise=0.3)
    known = firsts(labels, 1)
    alone, _ = teach(vectors[known], labels[known], known[known])
    _, soft = teach(vectors, labels, known)
    assert (soft.argmax(1) == labels).mean() > (alone(vectors).argmax(1) == labels).mean() + 0.05


def test_as_many_labels_for_each_class_do_not_make_the_classes_equal():
    vectors, labels = blobs([420, 60, 60, 60], noise=0.2)
    assert (teach(vectors, labels, firsts(labels, 10))[1].argmax(1) == labels).mean() > 0.9


def teach_by_shares(vectors, labels, known):
    gold = np.where(known[:, None], np.eye(4, dtype="float32")[labels], np.nan)
    prior = Prior.of(gold, np.zeros(len(gold), bool), np.full(4, np.nan), [], multi_label=False)
    texts, no_names = csr_array(np.ones((len(vectors), 1), "float32")), np.zeros(0, int)
    _, soft = fit_teacher(Evidence(vectors, gold, CENTRES[:0], no_names, texts, prior, False))
    return soft.argmax(1)[~known]


def test_rare_labels_that_are_hard_to_tell_are_not_given_too_often():
    vectors, labels = blobs([1200, 130, 130, 140], noise=0.8)
    known = np.random.default_rng(0).random(len(labels)) < 0.12
    assert (teach_by_shares(vectors, labels, known) == labels[~known]).mean() > 0.72


def test_shares_are_not_trusted_if_one_label_was_sought_out(monkeypatch):
    vectors, labels = blobs(400, noise=0.35)
    known = firsts(labels, 12) | (firsts(labels, 150) & (labels == 0))
    found = teach_by_shares(vectors, labels, known)
    monkeypatch.setattr("spacy_tmn.training.teacher.self_training.fit_trust", lambda *_: Trust())
    untuned = teach_by_shares(vectors, labels, known)
    assert (found == labels[~known]).mean() >= (untuned == labels[~known]).mean() - 0.01


def test_neighbours_that_say_nothing_of_the_label_are_not_asked():
    vectors, _ = blobs(100)
    labels = np.random.default_rng(2).integers(4, size=len(vectors))
    targets, graph = np.eye(4, dtype="float32")[labels], neighbour_graph(vectors)
    weights = (np.arange(len(labels)) % 2).astype("float32")
    trust = fit_trust(vectors, csr_array(targets), targets, weights, graph, 1.0)
    assert trust.neighbours < Trust().neighbours and trust.terms > Trust().terms


def test_independent_labels_are_given_at_all():
    vectors, labels = blobs(100, noise=0.2)
    probe, soft = teach(vectors, labels, firsts(labels, 3), multi_label=True)
    for chosen in (soft > 0.5, probe(vectors) > 0):
        assert (chosen == np.eye(4)[labels]).all(1).mean() > 0.85


def test_names_alone_teach_and_misleading_ones_are_ignored():
    vectors, labels = blobs(100, noise=0.2)
    _, soft = teach(vectors, labels, firsts(labels, 0), CENTRES, range(4))
    assert (soft.argmax(1) == labels).mean() > 0.9
    known = firsts(labels, 2)
    misled = teach(vectors, labels, known, CENTRES, [1, 2, 3, 0])
    plain = teach(vectors, labels, known)
    np.testing.assert_allclose(misled[1], plain[1], atol=1e-3)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["card_arrival", "LostCard", "w2"], ["card arrival", "Lost Card", "w2"]),
        (["3", "L17", "L18"], []),
        (["class_1", "class_2"], []),
        (["体育", "财经"], ["体育", "财经"]),
    ],
)
def test_names_count_where_they_are_words(labels, expected):
    assert [text for _, text in label_texts(labels, {})] == expected
    assert label_texts(labels, {labels[1]: "about"})[-1] == (1, "about")
