"""What one customer wrote is in no saved file, however often it was copied or quoted."""

import random
import string
import textwrap
import zipfile

import pytest
import spacy
from spacy.cli.train import train as spacy_train

import spacy_tmn
from spacy_tmn.pipeline.component import load_component
from spacy_tmn.runtime.reader import cut_words
from spacy_tmn.runtime.text import clean
from spacy_tmn.training.privacy import Whitelist, find_originals
from tests.conftest import ROOT
from tests.helpers import assert_same, fit

CARD, CODE = "4929 7183 5526 9047", "zq4711"


def quote(text):
    return textwrap.indent(text, "> ")


REPEATS = [
    lambda ticket, other, rng: ticket,
    lambda ticket, other, rng: ticket.upper(),
    lambda ticket, other, rng: f"[#{rng.randrange(10**6)}] {ticket}",
    lambda ticket, other, rng: f"<div>{ticket.replace(chr(10), '<br>')}</div>",
    lambda ticket, other, rng: f"{other} {ticket}",
    lambda ticket, other, rng: f"{other}\n\nOn Monday, a customer wrote:\n{quote(ticket)}",
    lambda ticket, other, rng: f"{quote(textwrap.fill(ticket, rng.randrange(30, 70)))}\n{other}",
    lambda ticket, other, rng: f"{quote(rng.choice(ticket.splitlines()))}\n{other}",
    lambda ticket, other, rng: "RE: " + ticket.replace("\n", f"\n{other}\n", 1),
    lambda ticket, other, rng: (
        f"{other}\n---- Forwarded ----\nFrom: a@example.com\nDate: today\nSubject: help\n\n{ticket}"
    ),
]
"""The ways in which a ticket comes again, with the words of an `other` text."""


def plant(texts, seed):
    """Write a ticket with secrets, and return those and the texts that have them."""
    rng = random.Random(seed)
    name, password, user = ("".join(rng.choices(string.ascii_lowercase, k=9)) for _ in range(3))
    lines = [
        f"{rng.choice(texts)} {name.title()}",
        f"My password {password}7 fails. {rng.choice(texts)}",
        f"Write to {user}@example.org please. {rng.choice(texts)}",
    ]
    ticket = "\n".join(rng.sample(lines, len(lines)))
    ways = rng.choices(REPEATS, k=rng.randrange(3, 20))
    return [name, password, user], [ticket, *(way(ticket, rng.choice(texts), rng) for way in ways)]


@pytest.mark.parametrize("seed", range(40))
def test_copies_and_quotes_count_once(seed, sample_rows):
    texts = [row["text"] for row in sample_rows[:150]]
    secrets, planted = plant(texts, seed)
    originals = find_originals(list(map(clean, texts + planted)))
    shared = " ".join(Whitelist.count(originals, cut_words).shared)
    assert [secret for secret in secrets if secret in shared] == []


@pytest.fixture(scope="module")
def planted(sample_rows):
    """Rows with two such tickets, and with a card and an error code in many different texts."""
    texts, secrets = [row["text"] for row in sample_rows[:150]], CARD.split()
    rows = sample_rows[:150]
    for seed in (0, 1):
        own, copies = plant(texts, seed)
        secrets += own
        rows += [{"text": text, "label": "account"} for text in copies]
    for n, row in enumerate(sample_rows[150:162]):
        card = CARD.replace(" ", ["", " ", "-"][n % 3])
        rows.append(row | {"text": f"Error {CODE}. {row['text']} Card {card}"})
    return secrets, rows


def assert_keeps_secrets(saved, secrets):
    """Check the files in a folder or a wheel. Four digits could be in any array by chance."""
    root = zipfile.Path(saved) if saved.is_file() else saved
    paths, found = [root], set()
    for path in paths:
        if path.is_dir():
            paths += path.iterdir()
            continue
        data = path.read_bytes().lower()
        for secret in [*secrets, CARD.replace(" ", ""), CODE]:
            spellings = [f'"{secret}"', f"\n{secret}\n"] if len(secret) == 4 else [secret]
            if any(spelling.encode() in data for spelling in spellings):
                found.add(secret)
    assert found == {CODE}


@pytest.mark.usefixtures("less_augmentation")
@pytest.mark.parametrize("is_pretrained", [False, True])
def test_train_and_export(is_pretrained, planted, tiny_encoder, tmp_path):
    secrets, rows = planted
    embeddings = tiny_encoder if is_pretrained else "none"
    model = spacy_tmn.train(rows, tmp_path, embeddings=embeddings, phrases=True, steps=2)
    assert_keeps_secrets(model, secrets)
    assert_keeps_secrets(spacy_tmn.export(model, tmp_path / "dist", name="a"), secrets)


def test_a_loop_and_to_disk(planted, tmp_path):
    secrets, rows = planted
    nlp = fit(rows, initialize={"use_terms": True})
    nlp.to_disk(tmp_path / "model")
    assert_keeps_secrets(tmp_path / "model", secrets)
    assert not any(secret.encode() in nlp.to_bytes() for secret in secrets if len(secret) > 4)
    assert_same([spacy.load(tmp_path / "model")(rows[0]["text"])], [nlp(rows[0]["text"])])


def test_spacy_train(planted, tmp_path):
    secrets, rows = planted
    corpus = spacy_tmn.convert(rows, tmp_path / "corpus", test_size=0)
    overrides = {
        "paths.train": str(corpus.train),
        "paths.dev": str(corpus.dev),
        "initialize.components.textcat_tmn.embeddings": "none",
        "training.max_steps": 2,
        "training.eval_frequency": 2,
    }
    spacy_train(ROOT / "configs" / "default.cfg", tmp_path / "out", overrides=overrides)
    assert_keeps_secrets(tmp_path / "out", secrets)


def test_the_encoder_config_keeps_no_vector_of_a_text(planted, tiny_encoder, tmp_path):
    secrets, rows = planted
    overrides = {"components.textcat_tmn.model.sentence_encoder.name": str(tiny_encoder)}
    options = {"config": "encoder", "embeddings": "none", "teacher": "none", "steps": 2}
    model = spacy_tmn.train(rows, tmp_path, overrides=overrides, **options)
    assert_keeps_secrets(model, secrets)
    assert load_component(model).classifier.head.vectors.size == 0


def test_the_order_of_the_words_says_nothing(sample_rows, tiny_encoder):
    """Words of the pretrained vocabulary are stored even if only one text has them."""
    rare = [word for row in sample_rows[900:905] for word in cut_words(row["text"].lower())]
    settings = {"embeddings": str(tiny_encoder), "use_terms": True}
    lists = []
    for words in (rare, rare[::-1]):
        rows = [*sample_rows[:100], {"text": " ".join(words), "label": "account"}]
        model = load_component(fit(rows, epochs=0, initialize=settings)).classifier
        lists.append([model.lexicon.words, model.lexicon.topic_words, model.terms.index.words])
    assert lists[0] == lists[1]
    assert set(filter(str.isalpha, rare)) <= set(lists[0][0])
