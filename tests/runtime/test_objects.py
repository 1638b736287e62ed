"""Python objects in place of files, and the scikit-learn estimator."""

import pickle

import numpy as np
import pyarrow
import pytest
import spacy
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import spacy_tmn
from spacy_tmn import TMNError
from spacy_tmn.runtime.objects import as_rows

COLUMNS = {
    "text": ["late parcel", "charged twice", "hello"],
    "label": ["delivery", "billing", None],
}
ROWS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]


def hugging_face():
    datasets = pytest.importorskip("datasets")
    label = datasets.ClassLabel(names=["billing", "delivery"])
    features = datasets.Features(text=datasets.Value("string"), label=label)
    return datasets.Dataset.from_dict(COLUMNS | {"label": [1, 0, -1]}, features)


@pytest.mark.parametrize(
    "make",
    [
        lambda: ROWS,
        lambda: COLUMNS,
        lambda: zip(*COLUMNS.values(), strict=True),
        lambda: pyarrow.table(COLUMNS),
        lambda: pytest.importorskip("pandas").DataFrame(COLUMNS),
        lambda: pytest.importorskip("pandas").DataFrame(COLUMNS, dtype="string"),
        lambda: pytest.importorskip("polars").DataFrame(COLUMNS),
        hugging_face,
    ],
)
def test_tables_of_every_kind(make, nlp):
    assert list(as_rows(make())) == ROWS
    assert spacy_tmn.evaluate(nlp, make())["n_texts"] == 2
    assert len(spacy_tmn.load(nlp).predict(make())) == 3


@pytest.mark.slow
def test_a_data_frame_trains_and_a_mistake_names_no_temporary_file(sample_rows, tmp_path):
    frame = pytest.importorskip("pandas").DataFrame(sample_rows[:200])
    model = spacy_tmn.train(
        frame, tmp_path, dev=frame[:9], unlabelled=frame.text, embeddings="none", steps=1
    )
    found = spacy_tmn.load(model).predict(frame.text).to_frame()
    assert (len(found), found.columns[0]) == (200, "predicted_labels")
    with pytest.raises(TMNError, match=r"^the given file: no row has a label"):
        spacy_tmn.evaluate(model, frame.text)


@pytest.fixture
def estimator():
    return spacy_tmn.TMNClassifier(embeddings="none", steps=30)


@pytest.fixture(scope="module")
def data(sample_rows):
    rows = [row for row in sample_rows if row["label"] in ("billing", "delivery")]
    return [row["text"] for row in rows], [10 if row["label"] == "billing" else 2 for row in rows]


@pytest.mark.slow
def test_labels_keep_their_type_through_pickle_and_save(estimator, data, tmp_path):
    texts, labels = data
    fitted = pickle.loads(pickle.dumps(clone(estimator).fit(texts, [None] * 20 + labels[20:])))
    assert fitted.classes_.tolist() == [2, 10]
    assert fitted.predict(["charged twice", "late parcel"]).tolist() == [10, 2]
    assert fitted.predict_proba(["charged twice"])[0, 1] > 0.5
    assert fitted.transform(texts).shape == (len(texts), len(fitted.get_feature_names_out()))
    fitted.save(tmp_path)
    assert spacy.load(tmp_path)("charged twice")._.predicted_labels == ["10"]


@pytest.mark.slow
def test_columns_are_joined_and_numpy_numbers_are_parameters(estimator, data):
    texts, labels = data
    columns = np.array([["Hello", text] for text in texts])
    overrides = {"training.dropout": np.float32(0.25)}
    estimator.set_params(n_topics=np.int64(4), random_state=np.int32(1), overrides=overrides)
    assert estimator.fit(columns, labels).score(columns, labels) > 0.9
    expected = estimator.transform([f"Hello {text}" for text in texts])
    frame = pytest.importorskip("pandas").DataFrame(columns, columns=["subject", "body"])
    for table in (columns.tolist(), frame):
        np.testing.assert_allclose(estimator.transform(table), expected, atol=1e-6)
    with pytest.raises(TMNError, match="only the columns of text"):
        estimator.predict(frame.assign(price=1))


@pytest.mark.slow
def test_a_matrix_of_labels(estimator, data):
    texts, labels = data
    matrix = np.array(
        [[label == 10, label == 2, "my" in text] for text, label in zip(texts, labels, strict=True)]
    )
    assert (estimator.fit(texts, matrix).predict(texts) == matrix).mean() > 0.8


@pytest.mark.slow
def test_it_works_in_scikit_learns_tools(estimator, data):
    assert cross_val_score(estimator, *data, cv=2).mean() > 0.8
    pipeline = make_pipeline(estimator, LogisticRegression())
    search = GridSearchCV(pipeline, {"tmnclassifier__n_topics": [4]}, cv=2).fit(*data)
    assert search.best_estimator_[-1].n_features_in_ == 4
    assert search.best_score_ > 0.7


def test_a_random_state_gives_the_seed(data):
    def fitted(random_state):
        estimator = spacy_tmn.TMNClassifier(embeddings="none", steps=2, random_state=random_state)
        return estimator.fit(data[0][:150], data[1][:150]).predict_proba(data[0][:5])

    state = np.random.RandomState(0)
    first, second, again = fitted(state), fitted(state), fitted(np.random.RandomState(0))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, second)
