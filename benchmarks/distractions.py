"""How much accuracy a model loses to a negated subject, and to an e-mail's boilerplate.

    python benchmarks/distractions.py CORPUS MODEL [MODEL ...]

CORPUS is a folder made by `spacy-tmn convert`, in English, whose labels have names made of words.
"""

import argparse
import random
import string
from pathlib import Path

import numpy as np

import spacy_tmn
from spacy_tmn.data.formats import read_docs

N_TEXTS = 1000
NEGATIONS = ("This is not about {}.", "I am not asking about {}.", "I have no problem with {}.")
GREETINGS = ("Hello,", "Dear support team,", "Good morning, I hope that you are well.")
CLOSINGS = ("Thanks in advance.", "Kind regards,\nAccounts Office", "Sent from my phone")
REPLIES = ("Your request has reached us.", "Could you tell us more?", "Has that solved it?")
FOOTERS = (
    "This message is confidential. If you received it in error, please tell us and delete it.",
    "Please consider the environment before printing this e-mail.",
    "Our office is open from Monday to Friday. Follow us for news and offers.",
)


def as_varied_email(text: str, rng: random.Random) -> str:
    """With a signature of its own, and often with a footer or a quoted reply."""
    name = " ".join("".join(rng.choices(string.ascii_lowercase, k=6)).title() for _ in range(2))
    signature = f"{rng.choice(CLOSINGS)}\n{name}\nTel. {rng.randrange(10**9)}"
    quote = f"On {rng.randint(1, 28)} March, Support wrote:\n> {rng.choice(REPLIES)}"
    ends = [part for part in (rng.choice(FOOTERS), quote) if rng.random() < 0.6]
    return "\n\n".join([rng.choice(GREETINGS), text, signature, *ends])


def variants(text: str, other_labels: list[str], rng: random.Random) -> dict[str, str]:
    """The text as it is, after a sentence that rules out another label, and as an e-mail."""
    negation = rng.choice(NEGATIONS).format(rng.choice(other_labels).replace("_", " "))
    parts = [rng.choice(GREETINGS), text, rng.choice(CLOSINGS), rng.choice(FOOTERS)]
    return {"plain": text, "negation": f"{negation} {text}", "e-mail": "\n\n".join(parts)}


def main(corpus: Path, models: list[str]) -> None:
    rng, docs = random.Random(0), list(read_docs(corpus / "test.spacy"))
    docs = rng.sample(docs, min(N_TEXTS, len(docs)))
    gold = [max(doc.cats, key=doc.cats.get) for doc in docs]
    rows = [
        variants(doc.text, sorted(set(gold) - {label}), rng)
        for doc, label in zip(docs, gold, strict=True)
    ]
    for model in models:
        predictor = spacy_tmn.load(model)
        for kind in rows[0]:
            best = predictor.predict([row[kind] for row in rows]).probabilities.argmax(1)
            print(f"{model}, {kind}: {np.mean(np.array(predictor.labels)[best] == gold):.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("models", nargs="+")
    main(**vars(parser.parse_args()))
