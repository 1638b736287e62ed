"""Training through `add_pipe`, `initialize` and `update`, as spaCy's own tests do."""

import random
import re

import numpy as np
import spacy
from spacy.training import Example
from spacy.util import fix_random_seed, minibatch
from thinc.api import Adam


def part(name, **settings):
    return {"@architectures": f"spacy_tmn.{name}.v1", **settings}


ROUNDING = 3e-4
"""How far a probability may move, because the table of words has 16 bits."""
PAPER = {
    "topics": part("PaperTopics", n_topics=5, hidden_width=16),
    "memory": part("PaperMemory", n_hops=2),
}
PLAIN = {
    "embeddings": None,
    "teacher": None,
    "use_label_names": False,
    "use_terms": False,
}
"""The network alone, with no download."""
MODELS = {
    "default": {},
    "one hop": {"memory": part("DotMemory", n_hops=1)},
    "six hops": {"memory": part("DotMemory", n_hops=6)},
    "paper": PAPER,
    "paper topics": {"topics": PAPER["topics"]},
    "no memory": {"memory": part("NoMemory"), "encoder": part("CNN", sum_words=False)},
    "topic features": {"memory": part("TopicFeatures")},
    "enriched words": {"memory": part("TopicEnrichedWords")},
    "deep cnn": {"encoder": part("CNN", depth=2, n_filters=16, dense_width=16)},
    "attention": {"encoder": part("LSTM", hidden_width=16)},
    "paper lstm": PAPER | {"encoder": part("LSTM", hidden_width=16, attention=False)},
}


def make_examples(nlp, rows):
    """Rows with "label", with "cats", or with neither."""
    examples = []
    for row in rows:
        cats = {row["label"]: 1.0} if "label" in row else row.get("cats", {})
        examples.append(Example.from_dict(nlp.make_doc(row["text"]), {"cats": cats}))
    return examples


def fit(rows, *, epochs=1, config=None, factory="textcat_tmn", seed=0, initialize=None, nlp=None):
    fix_random_seed(seed)
    nlp = nlp or spacy.blank("en")
    nlp.add_pipe(factory, config=config or {})
    nlp.config["initialize"]["components"][factory] = PLAIN | (initialize or {})
    examples = make_examples(nlp, rows)
    optimizer = nlp.initialize(lambda: examples, sgd=Adam(0.003))
    for _ in range(epochs):
        random.shuffle(examples)
        for batch in minibatch(examples, 50):
            nlp.update(batch, sgd=optimizer, drop=0.2)
    return nlp


def accuracy(nlp, rows):
    docs = nlp.pipe(row["text"] for row in rows)
    pairs = zip(docs, rows, strict=True)
    return np.mean([doc._.predicted_labels == [row["label"]] for doc, row in pairs])


def outputs(docs):
    """One row a Doc: its cats, then its topics."""
    return np.array([[*doc.cats.values(), *doc._.topics] for doc in docs])


def assert_same(docs, others, atol=1e-5):
    np.testing.assert_allclose(outputs(docs), outputs(others), atol=atol, rtol=0)


def rows_with(words, n_rows, label="billing"):
    """Texts that have these words, each before a word of its own. None is a copy of another."""
    return [{"text": f"{words} {'z' * (n + 2)}", "label": label} for n in range(n_rows)]


def chinese_rows():
    themes = {
        "体育": "足球 比赛 球员 冠军 教练 联赛 篮球 进球 球队 决赛 赢",
        "财经": "股票 银行 基金 市场 投资 利率 黄金 经济 债券 期货 涨",
    }
    rng = np.random.default_rng(0)
    return [
        {"text": "的".join(rng.choice(words.split(), 4)), "label": label}
        for label, words in list(themes.items()) * 60
    ]


def save_tiny_bert(folder, texts, more_pieces=()):
    """A BERT with random weights that knows the words of these texts. It needs no download."""
    from transformers import BertConfig, BertModel, BertTokenizerFast

    words = sorted({word for text in texts for word in re.findall(r"\w+", text.lower())})
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *dict.fromkeys([*words, *more_pieces])]
    folder.mkdir()
    (folder / "vocab.txt").write_text("\n".join(pieces), "utf-8")
    BertTokenizerFast.from_pretrained(folder).save_pretrained(folder)
    fix_random_seed(0)
    sizes = {"num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    BertModel(BertConfig(vocab_size=len(pieces), hidden_size=64, **sizes)).save_pretrained(folder)
    return folder
