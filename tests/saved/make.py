"""Save a tiny pipeline in the current format, with its output. Run once for each new version."""

import json
from pathlib import Path

from spacy.tokenizer import Tokenizer

from spacy_tmn.runtime.decisions import Calibration
from spacy_tmn.runtime.state import FORMAT_VERSION
from tests.conftest import SAMPLE
from tests.helpers import fit, outputs, part

TEXTS = ["I was charged twice", "the parcel is late", "I cannot log in to my account", "qwzx", ""]
TEXTS += ["<!DOCTYPE html><style> charged </style> the &lt;b&gt; parcel"]
TEXTS += ["Refund\nHello to all of you,\nit isn't in my account\n> the parcel is late"]


def main():
    folder = Path(__file__).parent / f"v{FORMAT_VERSION}"
    folder.mkdir()
    rows = [json.loads(line) for line in SAMPLE.read_text(encoding="utf-8").splitlines()]
    model = {
        "embed": part("WordEmbedding", width=8),
        "topics": part("EmbeddedTopics", n_topics=4, hidden_width=4),
        "encoder": part("CNN", n_filters=4),
    }
    rows = [row | {"text": f"Help\nHello to all of you,\n{row['text']}"} for row in rows[:400]]
    settings = {"max_words": 80, "max_topic_words": 30, "use_terms": True, "has_title": True}
    nlp = fit(rows, epochs=5, config={"model": model}, initialize=settings)
    pipe = nlp.get_pipe("textcat_tmn")
    pipe.calibration = Calibration(temperature=0.8, min_confidence=0.3, precision=0.9)
    pipe.set_topic_names({0: "First topic"})
    # spaCy's tokenizer rules and strings would be most of the size.
    nlp.tokenizer = Tokenizer(nlp.vocab)
    nlp.to_disk(folder)
    (folder / "vocab" / "strings.json").write_text("[]")
    expected = [
        {
            "text": doc.text,
            "scores": outputs([doc])[0].tolist(),
            "predicted_labels": doc._.predicted_labels,
            "topic_names": [topic["name"] for topic in doc._.topic_words],
        }
        for doc in nlp.pipe(TEXTS)
    ]
    folder.with_suffix(".json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
