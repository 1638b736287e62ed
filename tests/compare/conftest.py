import pytest

import spacy_tmn
from spacy_tmn.compare.task import Task
from spacy_tmn.training.settings import TrainOptions
from tests.conftest import write_jsonl


def converted(tmp_path_factory, rows, **settings):
    folder = tmp_path_factory.mktemp("compare")
    source = write_jsonl(folder / "rows.jsonl", rows)
    return spacy_tmn.convert(source, folder / "corpus", **settings)


@pytest.fixture(scope="session")
def three_labels(sample_rows):
    return [row for row in sample_rows if row["label"] in ("account", "billing", "delivery")]


@pytest.fixture(scope="session")
def corpus(tmp_path_factory, three_labels):
    return converted(tmp_path_factory, three_labels)


@pytest.fixture(scope="session")
def multi_label_corpus(tmp_path_factory, three_labels):
    """Texts with one label, with two, and with none."""
    rows = []
    for index, row in enumerate(three_labels):
        parts = [row, three_labels[index - 1]] if index % 2 else [row]
        labels = sorted({part["label"] for part in parts} - {"delivery"})
        rows.append({"text": " ".join(part["text"] for part in parts), "labels": labels})
    return converted(tmp_path_factory, rows)


@pytest.fixture
def task(corpus, tmp_path):
    return Task(corpus, tmp_path, TrainOptions(steps=4, embeddings="none"))
