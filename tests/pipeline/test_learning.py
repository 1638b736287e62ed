import math
from itertools import cycle

import numpy as np
import pytest
import spacy
import torch
from thinc.api import Adam

import spacy_tmn
from spacy_tmn import TMNError, TMNWarning
from spacy_tmn.nn.network import classification_loss
from spacy_tmn.pipeline import pretrained
from tests.helpers import MODELS, accuracy, assert_same, fit, make_examples, part, rows_with

MULTI = "textcat_tmn_multilabel"


def network_of(nlp):
    return nlp.pipeline[-1][1].classifier.network.module


@pytest.mark.parametrize(
    ("multi_label", "expected"),
    [
        (False, -(0.9 * math.log(3 / 4) + 0.1 * math.log(1 / 4))),
        (True, -(0.9 * math.log(3 / 4) + 0.1 * math.log(1 / 4) + math.log(1 / 2))),
    ],
)
def test_the_loss_is_smoothed_cross_entropy(multi_label, expected):
    logits, targets = torch.tensor([[[math.log(3), 0.0]]]), torch.tensor([[1.0, 0.0]])
    weights = torch.full((1, 1), 2.0)
    loss = classification_loss(logits, targets, weights, multi_label=multi_label, smoothing=0.2)
    assert loss.item() == pytest.approx(2 * expected)


@pytest.mark.slow
def test_self_training_learns_words_that_no_labelled_text_has():
    rng = np.random.default_rng(0)
    words = {label: [label + a + b for a in "abcde" for b in "fghij"] for label in ("x", "y", "z")}

    def rows(n_rows, n_words, length):
        return [
            {"text": " ".join(rng.choice(words[label][:n_words], length)), "label": label}
            for label in list(words) * n_rows
        ]

    train = rows(20, 5, 3) + [{"text": row["text"]} for row in rows(100, 25, 6)]
    test, scores = rows(50, 25, 1), []
    for start in (20, None):
        nlp = spacy.blank("en")
        for word in (word for group in words.values() for word in group):
            nlp.vocab.set_vector(word, rng.normal(size=50).astype("float32"))
        model = MODELS["no memory"] | {"topic_head": False}
        config = {"self_training_start": start, "topic_weight": 0.0, "model": model}
        scores.append(accuracy(fit(train, epochs=12, config=config, nlp=nlp), test))
    assert scores[0] > scores[1] + 0.15


@pytest.mark.slow
def test_a_seed_gives_the_same_model(sample_rows):
    first, second, other = (fit(sample_rows[:200], seed=seed).pipeline[0][1] for seed in (1, 1, 2))
    assert first.to_bytes() == second.to_bytes() != other.to_bytes()


def test_accumulated_gradients_equal_those_of_one_batch(sample_rows):
    still = part("WordEmbedding", vector_dropout=0.0, residual_dropout=0.0, word_dropout=0.0)
    config = {"topic_weight": 0.0, "model": {"embed": still, "memory": part("NoMemory")}}
    gradients = []
    for cuts in ([(0, 10)], [(0, 9), (9, 10)]):
        nlp = fit(sample_rows[:200], epochs=0, config=config)
        for start, end in cuts:
            nlp.update(make_examples(nlp, sample_rows[start:end]), sgd=False)
        gradients.append(network_of(nlp).output.weight.grad)
    torch.testing.assert_close(*gradients)


def test_the_rate_and_the_dropout_of_the_config_are_obeyed(model_dir, sample_rows):
    def after(rate, drop):
        spacy.util.fix_random_seed(0)
        nlp = spacy.load(model_dir)
        losses = nlp.update(make_examples(nlp, sample_rows[:50]), sgd=Adam(rate), drop=drop)
        return losses["textcat_tmn"], network_of(nlp).output.weight

    before = network_of(spacy.load(model_dir)).output.weight
    (calm_loss, unmoved), (noisy_loss, moved) = after(0.0, 0.0), after(0.01, 0.95)
    assert noisy_loss > 1.5 * calm_loss
    assert torch.equal(unmoved, before)
    assert (moved - before).abs().max().item() == pytest.approx(0.01, rel=0.05)


@pytest.mark.parametrize("start", [None, 0])
def test_unlabelled_docs_train_the_topics_and_later_the_classifier(start, sample_rows):
    nlp = fit(sample_rows[:200], epochs=0, config={"self_training_start": start})
    network = network_of(nlp)
    centres, output = network.topics.centres.clone(), network.output.weight.clone()
    nlp.update(make_examples(nlp, [{"text": row["text"]} for row in sample_rows[:50]]))
    assert not torch.equal(network.topics.centres, centres)
    assert torch.equal(network.output.weight, output) == (start is None)


def test_self_training_waits_for_a_labelled_text(sample_rows):
    texts = [{"text": row["text"]} for row in sample_rows[:200]]
    labels = sorted({row["label"] for row in sample_rows})
    nlp = fit(texts, epochs=0, config={"self_training_start": 0}, initialize={"labels": labels})
    moved = []
    for rows in (texts, sample_rows[:20], texts):
        before = network_of(nlp).output.weight.clone()
        nlp.update(make_examples(nlp, rows), sgd=Adam(0.003, beta1=0.0, L2=0.0))
        moved.append(not torch.equal(network_of(nlp).output.weight, before))
    assert moved == [False, True, True]


def test_unlabelled_docs_do_not_count_in_the_score(nlp, sample_rows):
    rows = sample_rows[1100:]
    scores = nlp.evaluate(make_examples(nlp, rows + [{"text": row["text"]} for row in rows]))
    assert scores["cats_accuracy"] == pytest.approx(accuracy(nlp, rows))
    assert scores["cats_micro_f"] == pytest.approx(scores["cats_accuracy"])
    assert nlp.evaluate(make_examples(nlp, [{"text": "refund"}]))["cats_accuracy"] is None


def test_the_score_counts_unknown_labels_as_missed_and_absent_ones_not_at_all(nlp):
    right = {"text": "I was charged twice on my card", "label": "billing"}
    assert nlp.evaluate(make_examples(nlp, [right]))["cats_macro_f"] == pytest.approx(1)
    assert nlp.evaluate(make_examples(nlp, [right, right | {"label": "x"}]))["cats_accuracy"] == 0.5


@pytest.mark.parametrize("weights", ["balanced", {"rare": 20.0}])
def test_class_weights_raise_a_rare_label(weights, sample_rows):
    rows = [
        row | {"label": "usual" if i % 20 else "rare"} for i, row in enumerate(sample_rows[:300])
    ]
    texts = [row["text"] for row in sample_rows[300:400]]
    plain, weighted = (
        np.mean([doc.cats["rare"] for doc in fit(rows, config=config).pipe(texts)])
        for config in ({}, {"class_weights": weights})
    )
    assert weighted > 2 * plain


def test_several_labels_a_text(multi_label_nlp, multi_label_rows):
    doc = multi_label_nlp("The courier lost my parcel. I forgot my password and cannot log in.")
    assert doc._.predicted_labels == ["account", "delivery"]
    rows = [
        {"text": row["text"], "cats": {label: float(label in row["labels"]) for label in doc.cats}}
        for row in multi_label_rows[1100:]
    ]
    assert multi_label_nlp.evaluate(make_examples(multi_label_nlp, rows))["cats_micro_f"] > 0.6


def test_a_label_absent_from_cats_is_unknown(multi_label_nlp):
    rows = [{"text": "my parcel is late", "cats": {"billing": 0.0}}]
    multi_label_nlp.update(make_examples(multi_label_nlp, rows), sgd=False)
    taught = network_of(multi_label_nlp).output.bias.grad.nonzero().flatten().tolist()
    assert taught == [multi_label_nlp.get_pipe(MULTI).labels.index("billing")]


def test_no_negatives_is_an_error(sample_rows):
    with pytest.raises(TMNError, match="no negatives"):
        fit(sample_rows[:200], epochs=0, factory=MULTI)


def test_use_before_training():
    nlp = spacy.blank("en")
    pipe = nlp.add_pipe("textcat_tmn")
    examples = make_examples(nlp, [{"text": "a text", "label": "a"}])
    for use in (lambda: nlp("a text"), pipe.get_topics, lambda: nlp.update(examples)):
        with pytest.raises(TMNError, match=r"nlp\.initialize"):
            use()


@pytest.mark.parametrize(
    ("cats", "remedy"),
    [
        ({"a": 1.0}, "Add examples of another label"),
        ({"a": 1.0, "b": 1.0}, MULTI),
        ({"a": 2.0, "b": 0.0}, "from 0 to 1"),
    ],
)
def test_bad_labels(cats, remedy, sample_rows):
    with pytest.raises(TMNError, match=remedy):
        fit([{"text": row["text"], "cats": cats} for row in sample_rows[:50]])


@pytest.mark.parametrize("n_texts", [2, 3])
@pytest.mark.usefixtures("less_augmentation")
def test_a_few_texts_train_with_pretrained_vectors(n_texts, tiny_encoder, monkeypatch):
    monkeypatch.setattr(pretrained, "ENGLISH_EMBEDDINGS", str(tiny_encoder))
    texts = {"My card was charged": "money", "My parcel is late": "post", "Late again": "post"}
    rows = [{"text": text, "label": label} for text, label in texts.items()][:n_texts]
    nlp = spacy.blank("en")
    nlp.add_pipe("textcat_tmn")
    examples = make_examples(nlp, rows)
    with pytest.warns(TMNWarning, match="Pass all your training texts"):
        optimizer = nlp.initialize(lambda: examples)
    for _ in range(20):
        nlp.update(examples, sgd=optimizer)
    assert accuracy(nlp, rows) == 1


def test_too_few_examples_for_a_vocabulary():
    rows = [{"text": "I am so happy", "label": "glad"}, {"text": "I am so angry", "label": "mad"}]
    with pytest.raises(TMNError, match="pretrained or occur in 3 different texts"):
        fit(rows)
    nlp = spacy.blank("en")
    pipe = nlp.add_pipe("textcat_tmn")
    assert [pipe.add_label(label) for label in "aba"] == [1, 1, 0]
    with pytest.raises(TMNError, match="Pass all your training texts"):
        nlp.initialize()


def test_a_new_label_for_a_trained_model_names_init_from(nlp):
    with pytest.raises(TMNError, match="init_from"):
        nlp.get_pipe("textcat_tmn").add_label("new")
    with pytest.raises(TMNError, match="init_from"):
        nlp.update(make_examples(nlp, [{"text": "a text", "label": "new"}]))


def test_a_nan_loss_stops_training(nlp, sample_rows):
    optimizer = Adam(1e30)
    with pytest.raises(TMNError, match=r"NaN.*learn_rate"):
        for _ in range(5):
            nlp.update(make_examples(nlp, sample_rows[:20]), sgd=optimizer)


def test_init_from_starts_where_the_saved_model_stands(nlp, model_dir, sample_rows):
    rows = sample_rows[:100] + rows_with("aardvark", 3)  # A new word moves the others' rows.
    resumed = fit(rows, epochs=0, initialize={"init_from": str(model_dir)})
    old, new = (it.get_pipe("textcat_tmn").classifier for it in (nlp, resumed))
    assert set(new.lexicon.words) - set(old.lexicon.words) == {"aardvark"}
    assert accuracy(resumed, sample_rows[1100:]) > accuracy(nlp, sample_rows[1100:]) - 0.03
    # The terms' weights are corrected at once by the new rows, and the network waits for a step.
    old.terms = new.terms = None
    old.calibration, old.prior = new.calibration, new.prior
    texts = [row["text"] for row in sample_rows[1100:]]
    assert_same(resumed.pipe(texts), nlp.pipe(texts), atol=0.01)


def test_init_from_refuses_another_architecture(model_dir, sample_rows):
    with pytest.raises(TMNError, match="another architecture"):
        config = {"model": {"memory": part("DotMemory", n_hops=2)}}
        fit(sample_rows[:100], config=config, initialize={"init_from": str(model_dir)})


def test_init_from_keeps_a_tok2vec_of_the_components_own(sample_rows, tmp_path):
    tok2vec = {"@architectures": "spacy.HashEmbedCNN.v2", "width": 16, "depth": 1}
    tok2vec |= {"embed_size": 100, "window_size": 1, "maxout_pieces": 2}
    tok2vec |= {"subword_features": False, "pretrained_vectors": None}
    config = {"model": {"tok2vec": tok2vec}}
    old = fit(sample_rows[:200], config=config)
    old.to_disk(tmp_path)
    new = fit(
        sample_rows[:200], epochs=0, seed=1, config=config, initialize={"init_from": str(tmp_path)}
    )
    texts = [row["text"] for row in sample_rows[:5]]
    assert_same(new.pipe(texts), old.pipe(texts))


def test_rows_that_each_answer_for_one_label_train(sample_rows, tmp_path):
    """Prodigy writes such rows. The other labels of each text are unknown."""
    rows = [
        row | {"label": asked, "answer": "accept" if row["label"] == asked else "reject"}
        for row, asked in zip(sample_rows[:600], cycle(["billing", "delivery"]))
    ]
    nlp = spacy.load(spacy_tmn.train(rows, tmp_path, embeddings="none", steps=40))
    charged, late = nlp.pipe(["I was charged twice on my invoice", "The courier lost my parcel"])
    assert charged.cats["billing"] > late.cats["billing"]
    assert charged.cats["delivery"] < late.cats["delivery"]
