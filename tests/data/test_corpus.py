import json

import pytest
import spacy

from spacy_tmn.data import corpus
from spacy_tmn.data.corpus import Corpus, write_docs
from spacy_tmn.data.rows import Row, read_rows
from spacy_tmn.errors import TMNError


@pytest.mark.parametrize("n_rows", [0, 3, 8, 50])
def test_docs_come_back_in_order_from_a_file_or_shards(n_rows, tmp_path, monkeypatch):
    monkeypatch.setattr(corpus, "SHARD_SIZE", 50)
    rows = [Row(f"word{n}  财经", {"a": 0.25} if n % 2 else {}) for n in range(n_rows)]
    nlp, path = spacy.blank("xx"), tmp_path / "train.spacy"
    assert write_docs(iter(rows), nlp, path) == 3 * n_rows
    assert "word49" not in nlp.vocab.strings
    assert path.is_dir() == (n_rows > 3)
    examples = spacy.training.Corpus(path)(nlp)
    assert [Row(example.text, example.reference.cats) for example in examples] == rows
    assert read_rows(path, require_labels=False).rows == rows


@pytest.mark.parametrize(
    ("description", "message"),
    [({"format_version": 3, "new": 1}, "Upgrade"), ({"format_version": 1}, "convert"), ([], "not")],
)
def test_a_description_that_cannot_be_used_is_refused(description, message, write):
    with pytest.raises(TMNError, match=message):
        Corpus.open(write("corpus.json", json.dumps(description)).parent)
