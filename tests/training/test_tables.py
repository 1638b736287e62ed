"""Real tables: a title and a body, boilerplate, skewed classes and two levels of labels."""

import json
import random
import string

import numpy as np
import pytest
import spacy
from scipy.sparse import csr_array

import spacy_tmn
from spacy_tmn import TMNError
from spacy_tmn.data.splits import assign_folds
from spacy_tmn.pipeline.component import load_component
from spacy_tmn.runtime.terms import TermModel
from spacy_tmn.training.teacher.self_training import Prior
from spacy_tmn.training.terms import choose_terms, count_terms, fit_ridge, fit_shrinkage
from tests.conftest import write_jsonl
from tests.display.commands import run_command

FOOTER = "Diese Nachricht ist vertraulich. Bitte informieren Sie den Absender."
TRACE = '  File "/srv/shop/basket.py", line {}, in load_basket_items'


@pytest.fixture(scope="module")
def tickets(sample_rows):
    parents = {
        label: "AB"[n % 2] for n, label in enumerate(sorted({r["label"] for r in sample_rows}))
    }

    def ticket(n, row):
        words = row["text"].split()
        lines = ["Guten Tag,", " ".join(words[3:]), TRACE.format(n), FOOTER, "", "> zebra giraffe"]
        return {
            "kurz": " ".join(words[:3]),
            "lang": "\n".join(lines),
            "label": row["label"],
            "team": parents[row["label"]],
            "shop": "xy"[n % 2],
        }

    return [ticket(n, row) for n, row in enumerate(sample_rows)]


@pytest.fixture(scope="module")
def trained(tickets, tmp_path_factory):
    folder, lines = tmp_path_factory.mktemp("tickets"), []
    model = spacy_tmn.train(
        tickets[:1000],
        folder,
        options=spacy_tmn.ReadOptions(text_columns=("kurz", "lang")),
        parent_column="team",
        stop_words=["Parcel"],
        precision=0.9,
        embeddings="none",
        steps=60,
        log=lines.append,
    )
    return model, "\n".join(lines)


def test_every_way_of_predicting_reads_the_columns_that_were_trained_on(trained, tickets, tmp_path):
    nlp, rows = spacy.load(trained[0]), tickets[1000:]
    found = spacy_tmn.load(nlp).predict(rows)
    docs = list(nlp.pipe(f"{row['kurz']}\n{row['lang']}" for row in rows))
    assert found.probabilities == pytest.approx(
        np.array([[*d.cats.values()] for d in docs]), abs=1e-5
    )
    spacy_tmn.predict(nlp, rows, tmp_path / "out.jsonl")
    written = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert [row["predicted_labels"] for row in written] == found.predicted_labels
    assert [row["predicted_parent"] for row in written] == [doc._.predicted_parent for doc in docs]


def test_boilerplate_is_shown_and_makes_no_topics(trained):
    assert "'Diese Nachricht ist vertraulich.'" in trained[1] and "quoted replies" in trained[1]
    words = load_component(spacy.load(trained[0])).classifier.lexicon.topic_words
    assert "password" in words
    assert not {"vertraulich", "guten", "zebra", "srv", "parcel"} & set(words)


def test_an_explanation_points_into_the_original_text(trained):
    why = spacy_tmn.explain(trained[0], f"Help\nGuten Tag,\n<b>I forgot my password</b>\n{FOOTER}")
    assert "password" in why.tokens[int(np.argmax(why.token_shares))]


def test_a_text_that_is_unsure_between_siblings_goes_to_their_parent(trained, tickets, tmp_path):
    nlp, file = spacy.load(trained[0]), write_jsonl(tmp_path / "test.jsonl", tickets[1000:])
    metrics = spacy_tmn.evaluate(nlp, file, by="shop")
    assert metrics["parent_accuracy"] > metrics["accuracy"]
    assert metrics["parent_coverage"] >= metrics["coverage"] and metrics["parent_precision"] > 0.85
    assert np.mean([row["accuracy"] for row in metrics["by"].values()]) == pytest.approx(
        metrics["accuracy"]
    )
    assert "Parent accuracy" in run_command("evaluate", trained[0], file, "--by", "shop")

    state = load_component(nlp).classifier
    state.calibration = type(state.calibration)(min_confidence=0.8, parent_confidence=0.8)
    outputs = state.run(["refund"] * 3)
    outputs.logits[:] = 0
    outputs.logits[0, 0] = outputs.logits[1, [0, 2]] = outputs.logits[2, [0, 1]] = 9
    found = state.decide(outputs)
    assert (found.predicted_labels, found.predicted_parent) == (
        [[state.labels[0]], [], []],
        ["A", "A", None],
    )


def test_a_label_with_two_parents_names_its_rows(tmp_path):
    rows = [{"text": f"text {n}", "label": "ab"[n % 2], "team": "XYXZ"[n]} for n in range(4)]
    with pytest.raises(TMNError, match=r"'b' has 2 parents: 'Y' \(line 2\), 'Z' \(line 4\)"):
        spacy_tmn.train(rows, tmp_path, parent_column="team")


def test_terms_are_scikit_learns_tf_idf_and_ridge(sample_rows):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import Ridge

    texts = [
        " ".join(filter(str.isalpha, row["text"].lower().split())) for row in sample_rows[:300]
    ]
    index = choose_terms(texts, has_title=False)
    targets = np.eye(3, dtype=np.float32)[np.arange(300) % 3]
    weights = fit_ridge(count_terms(index, texts), targets, np.ones(300, np.float32))
    matrix = TfidfVectorizer(
        ngram_range=(1, 2), sublinear_tf=True, min_df=2, token_pattern=r"\w+"
    ).fit_transform(texts)
    expected = (
        Ridge(fit_intercept=False, tol=1e-8).fit(matrix, targets - targets.mean(0)).predict(matrix)
    )
    assert TermModel(index, weights, 1.0, np.float32(2))(texts) == pytest.approx(
        expected + 2, abs=1e-3
    )


def test_texts_that_differ_only_in_numbers_share_a_fold(sample_rows):
    texts = [row["text"] for row in sample_rows[:50]] + [f"Order {n}.5 is late" for n in range(5)]
    assert len(set(assign_folds(texts, np.ones((55, 1), bool), 5, 0)[50:])) == 1


def test_stated_shares_hold_and_the_others_divide_the_rest():
    gold, stated = np.eye(3)[[0, 1, 2, 2, 2]], np.array([0.6, np.nan, np.nan])
    prior = Prior.of(gold, np.zeros(5, bool), stated, [], multi_label=False)
    assert prior.shares == pytest.approx([0.6, 0.1, 0.3], abs=1e-3)


def test_shares_come_from_the_file_of_names(sample_rows, tmp_path):
    (names := tmp_path / "names.csv").write_text("label,share\nbilling,70%\ndelivery,\nreturns,\n")
    texts = [row["text"] for row in sample_rows[:100]]
    model = spacy_tmn.train(texts, tmp_path, label_names=names, embeddings="none", steps=2)
    assert load_component(spacy.load(model)).classifier.prior == pytest.approx([0.7, 0.15, 0.15])


@pytest.mark.slow
def test_gibberish_is_unsure_and_slips_are_not(sample_rows, tmp_path):
    """Every string of letters has pieces in this table, as it has in a real encoder's."""
    from tests.helpers import save_tiny_bert

    pieces = [*string.ascii_lowercase, *(f"##{c}" for c in string.ascii_lowercase)]
    bert = save_tiny_bert(tmp_path / "bert", (row["text"] for row in sample_rows), pieces)
    model = spacy_tmn.train(sample_rows[:600], tmp_path / "out", embeddings=bert, steps=20)
    rng, predictor = random.Random(0), spacy_tmn.load(model)
    noise = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 12))) for _ in range(500)]
    assert np.mean(list(map(bool, predictor.predict(noise).predicted_labels))) <= 0.02
    assert all(
        predictor.predict(["pasword", "refnud!", "refundrequest", "zzxq is"]).predicted_labels
    )


def test_terms_count_only_as_far_as_they_predict_held_out_labels():
    rng = np.random.default_rng(0)
    labels = np.eye(4, dtype=np.float32)[rng.integers(4, size=80)]
    noise = (rng.random((80, 30)) < 0.1).astype(np.float32)
    weights = np.ones(80, np.float32)
    assert fit_shrinkage(csr_array(noise), labels, weights) < 0.4
    assert fit_shrinkage(csr_array(np.hstack([noise, labels])), labels, weights) > 0.9
