"""configs/transformer.cfg with the real MiniLM, which these tests download."""

import re

import pytest
import spacy
import torch

import spacy_tmn
from spacy_tmn import TMNError
from spacy_tmn.pipeline.pretrained import ENGLISH_EMBEDDINGS
from tests.helpers import accuracy, assert_same

TEXT = "My parcel has not arrived"


@pytest.mark.slow
def test_the_transformer_config(tmp_path, sample_rows):
    pytest.importorskip("spacy_transformers")
    import transformers

    rows, dev = sample_rows[:210], sample_rows[210:250]
    model = spacy_tmn.train(rows, tmp_path / "out", dev=dev, config="transformer", steps=21)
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

    vectors = nlp.get_pipe("textcat_tmn").classifier.lexicon.vectors
    assert re.fullmatch(f"{ENGLISH_EMBEDDINGS}@[0-9a-f]{{40}}", vectors.source)
