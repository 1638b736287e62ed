"""configs/transformer.cfg with the real MiniLM, which these tests download."""

import pytest
import spacy
import torch

import spacy_tmn
from spacy_tmn import TMNError
from spacy_tmn.pipeline.embeddings import ENGLISH_EMBEDDINGS, load_embeddings
from tests.conftest import write_jsonl
from tests.helpers import accuracy, assert_same

transformers = pytest.importorskip("transformers")
pytest.importorskip("spacy_transformers")
TEXT = "My parcel has not arrived"


def test_the_transformer_config(tmp_path, sample_rows):
    try:
        load_embeddings(ENGLISH_EMBEDDINGS, lang="en", words=[])
    except TMNError:
        pytest.skip("The Hugging Face hub cannot be reached.")
    data = write_jsonl(tmp_path / "data.jsonl", sample_rows[:250])
    model = spacy_tmn.train(data, tmp_path / "out", config="transformer", steps=21)
    nlp = spacy.load(model)
    assert accuracy(nlp, sample_rows[1200:]) > 0.5

    def first_query(module):
        return module.encoder.layer[0].attention.self.query.weight

    pretrained = transformers.AutoModel.from_pretrained(ENGLISH_EMBEDDINGS)
    tuned = nlp.get_pipe("transformer").model.transformer
    assert not torch.equal(first_query(tuned), first_query(pretrained))

    texts = ["", TEXT, " ", "refund " * 300]
    docs = list(nlp.pipe(texts))
    assert_same(docs, map(nlp, texts), atol=1e-4)
    assert docs[0]._.predicted_labels == []
    assert len(docs[1]._.topic_words) == 3
    why = nlp.get_pipe("textcat_tmn").explain(docs[1])
    assert why.method == "exact, in context"
    total = why.bias + sum(why.token_shares) + sum(why.topic_shares)
    assert total == pytest.approx(why.logit, abs=1e-4)

    with nlp.select_pipes(disable="transformer"), pytest.raises(TMNError, match="Enable"):
        nlp(TEXT)

    again = spacy_tmn.train(data, tmp_path / "again", init_from=model, steps=1)
    assert accuracy(spacy.load(again), sample_rows[1200:1260]) > 0.5
