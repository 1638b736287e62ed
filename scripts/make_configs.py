"""Write the shipped configs other than default.cfg, each as that one with a few changes.

python scripts/make_configs.py
"""

import textwrap
from pathlib import Path
from typing import Any

from spacy.util import load_config

from spacy_tmn.pipeline.config import set_value

FOLDER = Path(__file__).parent.parent / "configs"
TMN = "components.textcat_tmn"
MODEL = f"{TMN}.model"
MPNET = "sentence-transformers/all-mpnet-base-v2"
TAUGHT = ("encoder", "encoder-large")
UNTAUGHT = {
    f"initialize.{TMN}.{key}": value
    for key, value in [
        ("teacher", "none"),
        ("use_label_names", False),
        ("use_terms", False),
        ("boilerplate", "keep"),
    ]
}
"""Other systems are compared as their papers have them."""


def part(name: str, /, **settings: Any) -> dict[str, Any]:
    return {"@architectures": f"spacy_tmn.{name}.v1", **settings}


def schedule(steps: int, learn_rate: float = 0.002) -> dict[str, Any]:
    return {
        "training.max_steps": steps,
        "training.optimizer.learn_rate.total_steps": steps,
        "training.optimizer.learn_rate.initial_rate": learn_rate,
    }


NO_TOPICS = {
    f"{TMN}.topic_weight": 0.0,
    f"{MODEL}.topic_head": False,
    f"{MODEL}.memory": part("NoMemory"),
}
FIXED_TOPICS = schedule(1500) | {
    f"{TMN}.topic_steps": 500,
    f"{MODEL}.joint": False,
    f"{MODEL}.topic_head": False,
}
CASCADE = {"cascade": True, "n_neighbours": 0}
BILSTM = {f"{MODEL}.encoder": part("LSTM", hidden_width=100)}

CONFIGS: dict[str, tuple[str, dict[str, Any]]] = {
    "encoder": (
        "TMN beside a frozen sentence encoder, which is saved with it. The encoder's scores are "
        "added to the network's where that is unsure, or for every text with cascade = false. "
        "With n_neighbours above 0, the nearest training texts vote too. "
        "The model then keeps their vectors, from which their content can partly be recovered.",
        {f"{MODEL}.sentence_encoder": part("SentenceEncoder", name="auto", **CASCADE)},
    ),
    "encoder-large": (
        "The encoder config with MPNet in place of MiniLM, as both the word vectors and the "
        "sentence encoder. It is for English only.",
        {
            f"{MODEL}.sentence_encoder": part("SentenceEncoder", name=MPNET, **CASCADE),
            f"initialize.{TMN}.embeddings": MPNET,
        },
    ),
    "paper": (
        'The equations and sizes of Zeng et al. (2018), "Topic Memory Networks for Short Text '
        'Classification". topic_weight is its 1 / lambda. It has 500 filters, and does not give '
        "their widths. To train the topics separately, as in its Table 3, set model.joint to "
        "false and topic_steps to the steps that they get before the classifier starts.",
        schedule(2000, 0.001)
        | {
            "training.optimizer.L2": 0.1,
            f"{TMN}.topic_weight": 1.0,
            f"{TMN}.topic_steps": 0,
            f"{TMN}.label_smoothing": 0.0,
            f"{TMN}.self_training_start": None,
            f"{MODEL}.joint": True,
            f"{MODEL}.topic_head": False,
            f"{MODEL}.embed.width": 200,
            f"{MODEL}.embed.vector_dropout": 0.4,
            f"{MODEL}.embed.word_dropout": 0.2,
            f"{MODEL}.topics": part("PaperTopics", n_topics=50),
            f"{MODEL}.memory": part("PaperMemory", n_hops=5, gamma=0.8),
            f"{MODEL}.encoder": part("CNN", windows=[1, 2], n_filters=250, sum_words=False),
        },
    ),
    "transformer": (
        "TMN over a transformer that is fine-tuned with it. Needs the `transformers` extra. The "
        "optimizer's rate suits the transformer, and the rest learns learn_rate_scale times as "
        "fast. The topic model keeps its static vectors.",
        {
            "nlp.pipeline": ["transformer", "textcat_tmn"],
            "nlp.batch_size": 128,
            "components.transformer": {
                "factory": "transformer",
                "model": {
                    "@architectures": "spacy-transformers.TransformerModel.v3",
                    "name": "sentence-transformers/all-MiniLM-L6-v2",
                    "mixed_precision": False,
                    "get_spans": {
                        "@span_getters": "spacy-transformers.strided_spans.v1",
                        "window": 128,
                        "stride": 96,
                    },
                    "tokenizer_config": {"use_fast": True},
                },
            },
            f"{TMN}.label_smoothing": 0.1,
            f"{MODEL}.learn_rate_scale": 10.0,
            f"{MODEL}.tok2vec": {
                "@architectures": "spacy-transformers.TransformerListener.v1",
                "grad_factor": 1.0,
                "pooling": {"@layers": "reduce_mean.v1"},
            },
            f"{MODEL}.embed.residual_rate": 5.0,
            f"{MODEL}.topics.word_dropout": 0.0,
            "training.eval_frequency": 500,
            "training.batcher.size": 64,
            "training.optimizer.learn_rate.initial_rate": 0.00015,
        },
    ),
    "baselines/cnn": (
        "A CNN (Kim, 2014): the default network without topics or memory.",
        NO_TOPICS,
    ),
    "baselines/att-bilstm": (
        "A two-way LSTM with attention, sized as in Zeng et al. (2018). No topics.",
        NO_TOPICS | BILSTM,
    ),
    "baselines/cnn-ntm": (
        "CNN+NTM of Zeng et al. (2018): the topic mixture joins the CNN's output. The topics "
        "are learned first, without the labels.",
        FIXED_TOPICS | {f"{MODEL}.memory": part("TopicFeatures")},
    ),
    "baselines/cnn-tewe": (
        "CNN+TEWE (Ren et al., 2016): each word is joined to an embedding of its text's topics. "
        "The topics are learned first, without the labels.",
        FIXED_TOPICS | {f"{MODEL}.memory": part("TopicEnrichedWords")},
    ),
    "baselines/lstm": (
        'The LSTM of Nho and Ng, "Paragraph Topic Classification": one layer of 200 cells, '
        "classified by its last state. No topics.",
        NO_TOPICS
        | schedule(2000, 0.006)
        | {
            "training.optimizer.grad_clip": 1.0,
            f"{MODEL}.encoder": part(
                "LSTM", hidden_width=200, bidirectional=False, attention=False
            ),
        },
    ),
    "baselines/static-cnn": (
        'The CNN of Nho and Ng, "Paragraph Topic Classification": static vectors and an extra '
        "dense layer. They try a depth of 1 to 3. No topics.",
        NO_TOPICS
        | {
            f"{MODEL}.embed.residual": False,
            f"{MODEL}.encoder": part("CNN", depth=1, dense_width=128, sum_words=False),
        },
    ),
    "baselines/tmn-bilstm": (
        "The topic memory, read by a two-way LSTM with attention in place of the CNN.",
        BILSTM,
    ),
}


def render(name: str) -> str:
    """The text of a shipped config."""
    about, changes = CONFIGS[name]
    config = load_config(FOLDER / "default.cfg")
    for key, value in (changes if name in TAUGHT else UNTAUGHT | changes).items():
        set_value(config, key, value)
    comment = textwrap.fill(about, 88, initial_indent="# ", subsequent_indent="# ")
    origin = "# scripts/make_configs.py writes this file from default.cfg."
    return f"{comment}\n#\n{origin}\n\n{config.to_str(interpolate=False)}\n"


if __name__ == "__main__":
    for name in CONFIGS:
        (FOLDER / f"{name}.cfg").write_text(render(name), "utf-8")
