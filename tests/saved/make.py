"""Save tiny pipelines in the installed release's format, and record what they answer.

Run it once for each new format, as `python tests/saved/make.py`. It uses only public names, so
it also runs under the release that wrote an older format. It never replaces a pipeline.
"""

import json
import random
import re
import shutil
import tempfile
from collections import Counter
from contextlib import chdir
from pathlib import Path

import spacy

import spacy_tmn

FOLDER = Path(__file__).parent
SAMPLE = FOLDER.parent.parent / "assets" / "sample.jsonl"
TEXTS = {
    "plain": [
        "I was charged twice",
        "the parcel is late",
        "I cannot log in to my account",
        "",
    ],
    "punctuation": [
        "Why was I charged twice?! Refund me, please...",
        "My parcel (order #4417) hasn't arrived - it's 5km away; e.g. at the depot :)",
        'The "log-in" page/app says ERROR: see https://example.com/help or mail help@example.com',
        "I paid $1,299.50  for   it\tand it doesn't work",
    ],
    "html": [
        "<p>I was <b>charged</b> twice<br/></p>",
        "<!DOCTYPE html><style> charged </style> the &lt;b&gt; parcel &amp; my&nbsp;order",
        "if a<b and c>d my parcel is late",
    ],
    "unicode": [
        "I was ｃｈａｒｇｅｄ twice 😡😡",
        "my par\u200dcel for the cafe\u0301 is LATE, and the ﬁle is lost",
        "STRASSE ılık οδός: the parcel",
    ],
    "unknown": ["qwzx", "parcle", "qwzx vbnk my"],
    "long": [
        "Refund\nHello to all of you,\nit isn't in my account\n> the parcel is late",
        "Help\nDear team,\nI was charged twice.\nKind regards,\nA Customer",
        "The parcel is late and nobody tells me why. " * 30 + "I was charged twice. " * 40,
    ],
    "chinese": ["球队赢了足球比赛", "银行的股票和黄金涨了！", "我的parcel在哪里？"],
}
THEMES = {
    "体育": "足球 比赛 球员 冠军 教练 联赛 篮球 进球 球队 决赛 赢",
    "财经": "股票 银行 基金 市场 投资 利率 黄金 经济 债券 期货 涨",
}
MODEL = "components.textcat_tmn.model"
TINY = {
    f"{MODEL}.embed.width": 8,
    f"{MODEL}.topics.n_topics": 4,
    f"{MODEL}.topics.hidden_width": 4,
    f"{MODEL}.encoder.n_filters": 4,
    "initialize.components.textcat_tmn.max_words": 120,
    "initialize.components.textcat_tmn.max_topic_words": 40,
}


def answers(nlp):
    """What a pipeline says of each of the `TEXTS`, by their kind."""
    return {
        kind: [
            {
                "cats": [round(score, 6) for score in doc.cats.values()],
                "topics": [round(weight, 6) for weight in doc._.topics],
                "predicted_labels": doc._.predicted_labels,
                "topic_names": [topic["name"] for topic in doc._.topic_words],
                "novelty": doc._.novelty if doc.has_extension("novelty") else None,
            }
            for doc in nlp.pipe(texts)
        ]
        for kind, texts in TEXTS.items()
    }


def save_encoder(folder, texts):
    """A sentence encoder with random weights, whose pieces are common words and single letters."""
    from sentence_transformers import SentenceTransformer
    from transformers import BertConfig, BertModel, BertTokenizerFast

    counts = Counter(re.findall(r"\w+|\S", " ".join(texts).lower()))
    letters = "abcdefghijklmnopqrstuvwxyz"
    words = [*(word for word, _ in counts.most_common(150)), *letters, *(f"##{c}" for c in letters)]
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *dict.fromkeys(words)]
    bert = folder / "bert"
    bert.mkdir()
    (bert / "vocab.txt").write_text("\n".join(pieces), "utf-8")
    BertTokenizerFast.from_pretrained(bert).save_pretrained(bert)
    spacy.util.fix_random_seed(0)
    sizes = {"num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    sizes |= {"hidden_size": 16, "max_position_embeddings": 128, "vocab_size": len(pieces)}
    BertModel(BertConfig(**sizes)).save_pretrained(bert)
    SentenceTransformer(str(bert)).save(str(folder / "encoder"), create_model_card=False)


def train_all(folder):
    """Yield the name and the path of each kind of pipeline that the release can train."""
    rng = random.Random(0)
    rows = [json.loads(line) for line in SAMPLE.read_text("utf-8").splitlines()][:400]
    save_encoder(folder, [row["text"] for row in rows])
    mails = [
        {"title": "Help", "body": f"Hello to all of you,\n{row['text']}", "label": row["label"]}
        for row in rows
    ]
    chinese = [
        {"text": "的".join(rng.sample(words.split(), 4)), "labels": [label]}
        for label, words in list(THEMES.items()) * 60
    ]
    columns = spacy_tmn.ReadOptions(text_columns=("title", "body"))
    encoder = {f"{MODEL}.sentence_encoder.name": "encoder"}
    runs = {
        "mail": (mails, {"embeddings": "bert", "phrases": True, "options": columns}, {}),
        "chinese": (chinese, {"embeddings": "none", "lang": "zh", "multi_label": True}, {}),
        "encoder": (rows, {"embeddings": "bert", "config": "encoder"}, encoder),
    }
    for name, (data, options, overrides) in runs.items():
        if name == "encoder" and not hasattr(spacy_tmn, "Predictor"):
            continue  # The first release had no such config.
        Path("data.jsonl").write_text("".join(json.dumps(row) + "\n" for row in data))
        yield (
            name,
            spacy_tmn.train("data.jsonl", name, steps=200, overrides=TINY | overrides, **options),
        )


def main():
    with tempfile.TemporaryDirectory() as name, chdir(name):
        for kind, path in train_all(Path()):
            version = json.loads(next(path.glob("*/component.json")).read_text())["format_version"]
            if not (saved := FOLDER / f"v{version}-{kind}").exists():
                shutil.copytree(path, saved)
                (saved / "vocab" / "strings.json").write_text("[]")
    for saved in filter(Path.is_dir, FOLDER.glob(f"v{version}*")):
        lines = (f"{json.dumps(k)}: {json.dumps(v)}" for k, v in answers(spacy.load(saved)).items())
        saved.with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
