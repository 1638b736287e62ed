"""A scikit-learn estimator."""

import inspect
import tempfile
from collections.abc import Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, check_random_state

from spacy_tmn_settings import FLAGS, keyword_parameters, shows

from ..data.options import ReadOptions
from ..errors import TMNError
from ..pipeline.component import load_component, load_model
from ..pipeline.loading import load_on_device, save_pipeline
from ..runtime.decisions import Prediction
from ..runtime.labels import label_key, match_labels
from ..runtime.model import Model
from ..runtime.objects import as_rows, as_texts
from ..runtime.text import join_cells
from .train import train

_OF_FILES = ("dev", "unlabelled", "multi_label", "ignore_labels", "parent_column", "seed")
"""The flags of `train` that are not arguments here. `X` and `y` stand for most of them."""
_PARAMETERS = [
    *keyword_parameters(name for name in FLAGS if name not in _OF_FILES),
    inspect.Parameter("random_state", inspect.Parameter.KEYWORD_ONLY, default=0),
]


class TMNClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Classifies strings, and transforms them into topic mixtures.

    The arguments are those of `TrainOptions`, and `random_state` is its `seed`.

    Attributes:
        classes_: The labels, sorted, and of the type that `fit` was given.
        nlp_: The trained spaCy pipeline.
    """

    @shows(_PARAMETERS)
    def __init__(self, **arguments: Any) -> None:
        bound = inspect.Signature(_PARAMETERS).bind(**arguments)
        bound.apply_defaults()
        self.__dict__.update(bound.arguments)

    def fit(self, X: Any, y: Any = None) -> "TMNClassifier":
        """Train on texts.

        Args:
            X: The texts. Several columns are a title and a body, unless one is named "text"
                or they are among the `feature_columns`.
            y: A label for each text, where None is unlabelled, or a (texts, labels) matrix of
                0 and 1 for several labels a text. Without it, only topics are learned.
        """
        texts, features = _read_cells(X, (), self.get_params()["feature_columns"] or ())
        cells, classes, multi_label = _read_targets([None] * len(texts) if y is None else y)
        if len(cells) != len(texts):
            raise TMNError(f"There are {len(texts):,} texts, but {len(cells):,} labels.")
        columns = tuple(dict.fromkeys(name for text in texts for name in text))
        target = "label" + "_" * max(
            len(name) for row in (*texts, *features, ["_"]) for name in row
        )  # No column has this name.
        rows = [
            text | own | {target: cell}
            for text, own, cell in zip(texts, features, cells, strict=True)
        ]
        reading = ReadOptions(
            text_columns=columns,
            label_column=None if y is None else target,
            real_labels=tuple(map(str, classes)),
        )
        options = self.get_params()
        seed = options.pop("random_state")
        options["seed"] = seed if isinstance(seed, Integral) else _draw_seed(seed)
        with tempfile.TemporaryDirectory() as folder:
            self.nlp_ = load_on_device(
                train(rows, folder, multi_label=multi_label, options=reading, **options), -1
            )
        labels = load_component(self.nlp_).labels
        names = match_labels(map(str, classes), labels)
        kept = [value for value in classes if names[str(value)] in labels]  # Blank rows are gone.
        self.classes_ = np.array(kept, dtype=None if len(set(map(type, kept))) == 1 else object)
        self._columns = [labels.index(names[str(value)]) for value in kept]
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Give each text its label, or make a matrix of 0 and 1 as `y` was.

        A classifier cannot abstain, so a text that would get no label gets its best one.
        """
        model = self._model()
        model.require_labels("A prediction")
        found = self._run(X)
        best = model.best_labels(found.probabilities)
        if model.multi_label and model.calibration.label_precision:
            best = found.decisions
        elif model.multi_label:
            best |= found.decisions
        else:
            best = np.where(found.decisions.any(1, keepdims=True), found.decisions, best)
        best = best[:, self._columns]
        return best.astype(int) if model.multi_label else self.classes_[best.argmax(1)]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """(texts, labels), in the order of `classes_`."""
        self._model().require_labels("A prediction")
        return self._run(X).probabilities[:, self._columns]

    def transform(self, X: Any) -> NDArray[np.float32]:
        """The (texts, topics) mixtures."""
        return self._run(X).topics

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """The topics' names."""
        return np.array([t["name"] for t in self._model().get_topics()], dtype=object)

    def save(self, path: str | Path) -> None:
        """Write the pipeline, for `spacy.load`, `spacy_tmn.load` and the commands."""
        check_is_fitted(self)
        save_pipeline(self.nlp_, path)

    def _model(self) -> Model:
        check_is_fitted(self)
        return load_model(self.nlp_)

    def _run(self, X: Any) -> Prediction:
        model = self._model()
        rows, features = _read_cells(X, model.text_columns, model.feature_columns)
        return model.predict([join_cells(filter(None, row.values())) for row in rows], features)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.classifier_tags.multi_label = True
        return tags


def _draw_seed(random_state: Any) -> int:
    """Draw from a `RandomState`, or from NumPy's global one for None."""
    return int(check_random_state(random_state).randint(2**31 - 1))


def _read_cells(
    X: Any, columns: Sequence[str], feature_columns: Sequence[str]
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Read each row's text cells, and its features.

    The texts are those of the model's `columns`, or else "text", or else all the others.
    """
    if isinstance(X, str):
        as_texts(X)  # This refuses it.
    rows: list[dict[str, Any]] = []
    features, wanted = [], set(map(label_key, feature_columns))
    for row in as_rows(X, pairs=False):
        features.append({name: row.pop(name) for name in list(row) if label_key(name) in wanted})
        names = next((c for c in (columns, ["text"]) if c and all(map(row.__contains__, c))), row)
        rows.append({name: row[name] for name in names})
        if not all(isinstance(cell, str | None) for cell in rows[-1].values()):
            raise TMNError(
                f"Row {len(rows)} of X has a value that is no string: "
                f"{list(rows[-1].values())!r:.80}. Pass only the columns of text."
            )
    return rows, features


def _read_targets(y: Any) -> tuple[list[Any], list[Any], bool]:
    """Each row's label as a file would have it, the sorted classes, and whether it is a matrix."""
    y = y.toarray() if hasattr(y, "toarray") else y
    if np.ndim(np.asarray(y, dtype=object)) == 2 and np.shape(y)[1] > 1:
        matrix = np.asarray(y)
        if not np.isin(matrix, [0, 1]).all():
            raise TMNError("For several labels a text, y must be a matrix of 0 and 1.")
        cells = [{str(n): float(value) for n, value in enumerate(row)} for row in matrix]
        return cells, list(range(matrix.shape[1])), True
    rows = as_rows([[cell] for cell in np.ravel(np.asarray(y, dtype=object))])
    values = [row["text"] for row in rows]
    if any(isinstance(value, list | set | tuple) for value in values):
        raise TMNError("For several labels a text, y must be a matrix of 0 and 1.")
    classes = sorted(set(values) - {None}, key=lambda value: (isinstance(value, str), value))
    if len({label_key(str(value)) for value in classes}) < len(classes):
        raise TMNError(
            "Some labels in y differ only in case, spacing or type. Rename or merge them."
        )
    return [None if value is None else str(value) for value in values], classes, False
