"""How often `trends` raises a false alarm, and how well it finds a change that was put in.

    python benchmarks/trends.py train.csv test.csv --other questions.csv --keep models

The files and the models are as for counting.py. Test rows are dealt at random over 12 weeks. The
new kind of text is a label of the table `--other`. Each check returns what went wrong in a draw.
"""

import argparse
import datetime
import random
from collections import Counter
from collections.abc import Callable
from typing import Any

from counting import load_model, parse_args
from spacy.language import Language
from tables import Table, read_table

import spacy_tmn

WEEKS = [str(datetime.date(2026, 1, 5) + datetime.timedelta(weeks=n)) for n in range(12)]
CHECKS = ("training", "unchanged", "new", "tripling", "footer")
A_WEEK = 150
N_NEW = 70
RARE_A_WEEK = 10
FOOTER = "Sent from the Acme mobile app. Please do not share card or account details by e-mail."


def deal(rows: Table, weeks: list[str], n_rows: int, rng: random.Random) -> Table:
    return [row | {"week": rng.choice(weeks)} for row in rng.sample(rows, min(n_rows, len(rows)))]


def follow(nlp: Language, rows: Table) -> dict[str, Any]:
    return spacy_tmn.trends(nlp, rows, date_column="week", period="week")


def findings(found: dict[str, Any]) -> list[str]:
    changes = [f"{change['kind']} {change['name']}" for change in found["changes"]]
    return changes + [" ".join(group["words"]) for group in found["emerging"]]


def against_training(nlp: Language, train: Table, test: Table, rng: random.Random) -> list[str]:
    """Nothing has changed if test is of the same kind as train, as with `--shuffle`."""
    found = spacy_tmn.trends(nlp, rng.sample(test, min(1000, len(test) // 2)), baseline=train)
    return findings(found) + [passage["text"] for passage in found["passages"]]


def unchanged(nlp: Language, test: Table, rng: random.Random) -> list[str]:
    found = follow(nlp, deal(test, WEEKS, A_WEEK * len(WEEKS), rng))
    return findings(found) + [passage["text"] for passage in found["passages"]]


def new_kind(nlp: Language, test: Table, other: Table, rng: random.Random) -> list[str]:
    sizes = Counter(row["label"] for row in other)
    label = rng.choice(sorted(label for label, size in sizes.items() if size >= N_NEW))
    weeks, blank = WEEKS[-rng.choice([2, 3]) :], dict.fromkeys(test[0], "")
    new = [blank | {"body": row["body"]} for row in other if row["label"] == label]
    rows = deal(test, WEEKS, A_WEEK * len(WEEKS), rng) + deal(new, weeks, N_NEW, rng)
    groups = [(group["since"], group["n_texts"]) for group in follow(nlp, rows)["emerging"]]
    is_right = groups and groups[0][0] == weeks[0] and abs(groups[0][1] - N_NEW) <= N_NEW / 3
    return [] if is_right else [f"{label} since {weeks[0]}: {groups}"]


def tripling(nlp: Language, test: Table, label: str | None, rng: random.Random) -> list[str]:
    """A label is three times as common in the last four weeks."""
    sizes = [RARE_A_WEEK] * 8 + [3 * RARE_A_WEEK] * 4
    counts = Counter(row["label"] for row in test)
    label = label or rng.choice(sorted(name for name, n in counts.items() if n >= sum(sizes)))
    own = rng.sample([row for row in test if row["label"] == label], sum(sizes))
    rows = deal([row for row in test if row["label"] != label], WEEKS, A_WEEK * len(WEEKS), rng)
    weeks = [week for week, size in zip(WEEKS, sizes, strict=True) for _ in range(size)]
    rows += [row | {"week": week} for row, week in zip(own, weeks, strict=True)]
    found = findings(follow(nlp, rows))
    return [] if f"labels {label}" in found else [f"{label}: {found}"]


def footer(nlp: Language, test: Table, rng: random.Random) -> list[str]:
    rows = deal(test, WEEKS, A_WEEK * len(WEEKS), rng)
    for row in rows:
        if row["week"] >= WEEKS[-3]:
            row["body"] += f"\n\n{FOOTER}"
    found = follow(nlp, rows)
    passages = [(passage["text"], passage["since"]) for passage in found["passages"]]
    return findings(found) + ([] if passages == [(FOOTER, WEEKS[-3])] else [str(passages)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=CHECKS)
    parser.add_argument("--label", help="The label that triples, by default a random one")
    args, train, test = parse_args(parser)
    other = read_table(args.other) if args.other else []
    checks: dict[str, Callable[[Language, random.Random], list[str]]] = {
        "training": lambda nlp, rng: against_training(nlp, train, test, rng),
        "unchanged": lambda nlp, rng: unchanged(nlp, test, rng),
        "new": lambda nlp, rng: new_kind(nlp, test, other, rng),
        "tripling": lambda nlp, rng: tripling(nlp, test, args.label, rng),
        "footer": lambda nlp, rng: footer(nlp, test, rng),
    }
    for name in args.models:
        nlp = load_model(name, train, args.keep)
        for check in args.checks:
            draws = (checks[check](nlp, random.Random(seed)) for seed in range(args.n_draws))
            faults = list(filter(None, draws))
            right = f"{args.n_draws - len(faults)} of {args.n_draws}"
            print(f"{name}, {check}: right in {right}", *faults, sep="\n  ", flush=True)


if __name__ == "__main__":
    main()
