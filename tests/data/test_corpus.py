import json

import pytest
import spacy
from spacy.tokens import DocBin

from spacy_tmn.data import corpus
from spacy_tmn.data.corpus import Corpus, write_docs
from spacy_tmn.data.rows import Row, read_rows
from spacy_tmn.errors import TMNError
from spacy_tmn.runtime.features import read_features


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


def test_user_data_stays_with_its_own_doc(tmp_path):
    rows = [Row("a", {}), Row("b", {}, True), Row("c", {}), Row("d", {}, False, {"via": "phone"})]
    write_docs(rows, spacy.blank("xx"), tmp_path / "train.spacy")
    docs = list(DocBin().from_disk(tmp_path / "train.spacy").get_docs(spacy.blank("xx").vocab))
    assert [corpus.SYNTHETIC in doc.user_data for doc in docs] == [False, True, False, False]
    assert list(map(read_features, docs)) == [{}, {}, {}, {"via": "phone"}]


@pytest.mark.parametrize(
    ("description", "message"),
    [({"format_version": 3, "new": 1}, "Upgrade"), ({"format_version": 1}, "convert"), ([], "not")],
)
def test_a_description_that_cannot_be_used_is_refused(description, message, write):
    with pytest.raises(TMNError, match=message):
        Corpus.open(write("corpus.json", json.dumps(description)).parent)
