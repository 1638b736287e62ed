"""Accuracy on plain questions that are put into the layouts of real mail, and that are misspelt.

    python benchmarks/layouts.py MODEL test.csv [--wording dev]

MODEL was trained on plain texts, and the file has others with their labels. Settings are chosen
with the wording "dev" on texts from train. The wording "final" is kept for the reported figures.
All of the wording is model-written.
"""

import argparse
import random
import string
import textwrap
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import spacy_tmn
from spacy_tmn.data.rows import read_rows

N_TEXTS = 1000
SMALL_TALK_CHARS = 860


@dataclass(frozen=True)
class Wording:
    """What stands around a question. Each field has alternatives, of which one is drawn."""

    greetings: list[str]
    closings: list[str]
    footers: list[str]
    topical_footers: list[str]
    cover_notes: list[str]
    small_talk: list[str]
    fields: dict[str, list[str]]
    message_fields: list[str]
    headers: list[str]
    introductions: list[str]


DEV = Wording(
    greetings=["Hello,", "Dear support team,", "Good morning, I hope that you are well.", "Hi"],
    closings=["Thanks in advance.", "Kind regards,\n{name}", "Best\n{name}\nTel. {number}"],
    footers=[
        "This message is confidential. If you received it in error, please tell us and delete it.",
        "Please consider the environment before printing this e-mail.",
        "Our office is open from Monday to Friday. Follow us for news and offers.",
        "Sent from my phone",
    ],
    topical_footers=[
        "We will never ask for your card number or PIN. Fees and exchange rates may apply.",
        "Cards are issued under licence. See our website for fees on transfers and withdrawals.",
        "Lost your card? Call us at any time. Our fees are listed in the app.",
        "Order your new card today, with no monthly fee and free payments abroad.",
        "Card payments may be subject to a fee. For details of all charges, read our price list.",
        "Keep your card details safe. We charge no fees for cash machines in our network.",
        "We accept all major credit and debit cards. A handling fee applies to refunds.",
        "Ask about our premium card: lower fees, higher limits and travel insurance.",
    ],
    cover_notes=[
        "FYI",
        "Please see below.",
        "Can one of you take this?",
        "See below, thanks",
        "Forwarding this one to you.",
        "Over to you, see mail",
    ],
    small_talk=[
        "I hope you had a good weekend.",
        "We were at the coast with the children, and it rained the whole time.",
        "My sister has just moved to the north, so we have been driving a lot.",
        "Sorry for the long message, I never know where to begin.",
        "I have been a customer for many years and have always been happy.",
        "The garden is finally looking better after the winter.",
        "It has been a very busy month at work, and I am only now catching up on things.",
        "Our dog had to go to the vet, but he is fine again.",
        "I tried to write yesterday, but then the neighbours came round for dinner.",
        "Did you see the match last night?",
        "Next week we are celebrating my father's birthday, and everyone is coming.",
        "Anyway, I should get to the point.",
        "I am writing this on the train, so please excuse any mistakes.",
        "The weather here has been lovely for a change.",
        "My friend told me that you are always very helpful.",
    ],
    fields={
        "Name": ["{name}"],
        "Email": ["{address}"],
        "Phone": ["{number}"],
        "Country": ["UK", "Germany", "United States"],
        "Customer type": ["Personal", "Business"],
        "Preferred contact": ["Email", "Phone"],
        "Device": ["iPhone", "Android", "Desktop"],
    },
    message_fields=["Message", "Your question", "Description"],
    headers=[
        "---------- Forwarded message ---------\nFrom: {name} <{address}>\n"
        "Date: Mon, 2 Mar 2026 at 09:14\nSubject: Question\nTo: <help@example.com>",
        "-----Original Message-----\nFrom: {name}\nSent: 2 March 2026 09:14\nTo: Support\n"
        "Subject: Help",
    ],
    introductions=["On 2 March, {name} wrote:", "On Monday at 09:14 {name} <{address}> wrote:"],
)
FINAL = Wording(
    greetings=["Dear Sir or Madam,", "Hey there!", "To whom it may concern:", "Hi all,"],
    closings=["Many thanks,\n{name}", "Yours faithfully\n{name}\nHead of Sales", "Cheers"],
    footers=[
        "The contents of this email are intended solely for the addressee. Any views expressed "
        "are those of the author. No liability is accepted for damage caused by viruses.",
        "Registered in England and Wales, company number {number}.",
        "Get Outlook for Android",
        "To stop receiving these messages, change your preferences or unsubscribe.",
    ],
    topical_footers=[
        "Our cards work in 150 countries. Some banks add fees of their own.",
        "If you pay this invoice by card, a fee of 1.5% is added.",
        "Fraud warning: nobody from our firm will phone you about your card or about unpaid fees.",
        "Members get a gift card on joining, and pay no booking fees in their first year.",
    ],
    cover_notes=[
        "For your attention.",
        "Is this one of yours?",
        "Got this today, thanks",
        "F.Y.I.",
    ],
    small_talk=[
        "First of all, happy new year to the whole team.",
        "We have only just got back from visiting relatives in the mountains.",
        "The snow was wonderful, although the roads were terrible.",
        "My daughter starts university in the autumn, which keeps us all occupied.",
        "I am not very good with computers, so my grandson is helping me with this letter.",
        "You may remember that we spoke at the summer fair.",
        "Since retiring I have taken up painting and long walks.",
        "The builders are still in the kitchen, and there is dust everywhere.",
        "I know that you must get hundreds of these every day.",
        "How is everyone at the office?",
        "There was a wonderful concert in the town hall on Saturday.",
        "My husband sends his regards as well.",
        "I meant to do this weeks ago, but you know how it is.",
        "We are thinking of getting a cat.",
        "Well, enough about me.",
    ],
    fields={
        "First name": ["{name}"],
        "E-mail address": ["{address}"],
        "Account number": ["{number}"],
        "Country of residence": ["France", "Ireland", "Spain"],
        "Plan": ["Standard", "Premium"],
        "Priority": ["Normal", "High"],
        "I accept the terms": ["Yes"],
    },
    message_fields=["How can we help", "Comments", "Details"],
    headers=[
        "Begin forwarded message:\n\nFrom: {name} <{address}>\nSubject: Query\n"
        "Date: 9 April 2026 at 16:02:11 BST\nTo: service@example.org",
        "________________________________\nFrom: {name} <{address}>\n"
        "Sent: Thursday, April 9, 2026 4:02 PM\nTo: Customer Care\nSubject: Re: Hello",
    ],
    introductions=["{name} wrote on 9 April 2026:", "Quoting {name} <{address}>:"],
)


class Layouts:
    """Puts a question into each layout. `other` is a question with another label."""

    def __init__(self, wording: Wording, rng: random.Random) -> None:
        self.wording, self.rng = wording, rng

    def draw(self, choices: list[str]) -> str:
        rng = self.rng
        names = ["".join(rng.choices(string.ascii_lowercase, k=6)) for _ in range(2)]
        name, address = " ".join(names).title(), f"{names[0]}@example.com"
        return rng.choice(choices).format(name=name, address=address, number=rng.randrange(10**9))

    def letter(self, body: str, footers: list[str] | None = None) -> str:
        parts = [self.draw(self.wording.greetings), body, self.draw(self.wording.closings)]
        return "\n\n".join([*parts, self.draw(footers)] if footers else parts)

    def quote(self, text: str) -> str:
        lines = (f"> {line}" for line in textwrap.wrap(text, 70))
        return "\n".join([self.draw(self.wording.introductions), *lines])

    def chat(self, n_chars: int) -> str:
        sentences = self.rng.sample(self.wording.small_talk, len(self.wording.small_talk))
        ends = np.cumsum([len(sentence) + 1 for sentence in sentences])
        return " ".join(sentences[: np.searchsorted(ends, n_chars) + 1])

    def fill_in(self, question: str) -> list[tuple[str, str]]:
        fields = [(key, self.draw(values)) for key, values in self.wording.fields.items()]
        return [*fields, (self.draw(self.wording.message_fields), question)]

    def __call__(self, question: str, other: str) -> dict[str, str]:
        wording, draw = self.wording, self.draw
        note, form = draw(wording.cover_notes), self.fill_in(question)
        return {
            "alone": question,
            "between a greeting and a footer": self.letter(question, wording.footers),
            "quoted under a note": f"{note}\n\n{self.quote(question)}",
            "forwarded under a note": f"{note}\n\n{draw(wording.headers)}\n\n{question}",
            "in a postscript": f"{self.letter(self.chat(40))}\n\nP.S. {question}",
            "after small talk": f"{self.chat(SMALL_TALK_CHARS)} {question}",
            "above a footer on cards and fees": f"{question}\n\n{draw(wording.topical_footers)}",
            "above a quoted, different question": f"{question}\n\n{self.quote(other)}",
            "the last field of a form": "\n".join(f"{key}: {value}" for key, value in form),
            "in a table": "\n".join(f"| {key} | {value} |" for key, value in form),
        }


def misspell(word: str, rng: random.Random) -> str:
    """Swap, drop, double or replace a letter other than the first."""
    at = rng.randrange(1, len(word) - 1)
    start, letter, end = word[:at], word[at], word[at + 1 :]
    other = rng.choice(string.ascii_lowercase)
    slips = [start + end[0] + letter + end[1:], start + end, start + 2 * letter + end]
    return rng.choice([slip for slip in [*slips, start + other + end] if slip != word])


def score_words(predict: Callable[[list[str]], spacy_tmn.Prediction], texts: list[str]) -> None:
    """Print how key words fare with one slip, and how often gibberish gets a label."""
    rng = random.Random(0)
    words = sorted({w for text in texts for w in text.lower().split() if w.isalpha() and w[4:]})
    probs = predict(words).probabilities
    keys = np.argsort(-probs.max(1))[:100].repeat(5)
    found = predict([misspell(words[key], rng) for key in keys])
    kept = found.decisions[np.arange(len(keys)), probs[keys].argmax(1)]
    print(f"misspelt key words that keep their label: {kept.mean():.1%}")
    noise = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(5, 12))) for _ in keys]
    print(f"gibberish that gets a label: {predict(noise).decisions.any(1).mean():.1%}")


def lay_out(texts: list[str], labels: list[str], wording: Wording) -> dict[str, list[str]]:
    rng, found = random.Random(0), {}
    layouts = Layouts(wording, rng)
    for text, label in zip(texts, labels, strict=True):
        other = rng.choice([t for t, its in zip(texts, labels, strict=True) if its != label])
        for name, ticket in layouts(text, other).items():
            found.setdefault(name, []).append(ticket)
    return found


def main(model: str, file: str, wording: str) -> None:
    rows = list(read_rows(file).rows)
    rows = random.Random(0).sample(rows, min(N_TEXTS, len(rows)))
    texts, labels = [row.text for row in rows], [row.labels[0] for row in rows]
    predictor = spacy_tmn.load(model)
    for name, tickets in lay_out(texts, labels, DEV if wording == "dev" else FINAL).items():
        best = np.array(predictor.labels)[predictor.predict(tickets).probabilities.argmax(1)]
        print(f"{name}: {np.mean(best == labels):.1%}", flush=True)
    score_words(predictor.predict, texts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("file")
    parser.add_argument("--wording", choices=["dev", "final"], default="final")
    main(**vars(parser.parse_args()))
