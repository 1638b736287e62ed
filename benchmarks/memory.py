"""What the topic memory adds to a CNN, by the number of labels and the outside knowledge.

    python benchmarks/memory.py snippets tagmynews hashtags --k 5 20 --seeds 0 1 2
    python benchmarks/memory.py --plot memory.png

Each run is added to memory.jsonl, and is not repeated. Empty that file when the recipe changes.
The networks of a draw get the same labels and the same unlabelled texts. None has the linear model
on words, which would hide them.
"""

import argparse
import itertools
import json
import random
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from draws import accuracy, draw, read_set, train_on_all
from scipy.stats import ttest_1samp

import spacy_tmn

TMN = "components.textcat_tmn"
NETWORKS: dict[str, dict[str, Any]] = {
    "DotMemory": {},
    "TopicFeatures": {f"{TMN}.model.memory": {"@architectures": "spacy_tmn.TopicFeatures.v1"}},
    "NoMemory": {
        f"{TMN}.model.memory": {"@architectures": "spacy_tmn.NoMemory.v1"},
        f"{TMN}.model.topic_head": False,
        f"{TMN}.topic_weight": 0.0,
    },
}
KNOWLEDGE: dict[str, dict[str, Any]] = {
    "none": {"embeddings": "none"},
    "vectors": {"teacher": "none"},
    "teacher": {},
}
TITLES = {"none": "No outside knowledge", "vectors": "Pretrained vectors", "teacher": "The teacher"}
RESULTS = Path(__file__).with_suffix(".jsonl")
N_UNLABELLED, N_DEV, ALL = 8000, 2000, 10**6


def run(name: str, k: int, knowledge: str, network: str, seed: int, args: Any) -> float:
    train, test = read_set(name)
    if args.dev:
        train = random.Random(0).sample(train, len(train))
        train, test = train[:-N_DEV], train[-N_DEV:]
    labelled, others = draw(train, k, seed)
    overrides = NETWORKS[network] | {f"initialize.{TMN}.use_terms": False} | args.set
    options = KNOWLEDGE[knowledge] | {"overrides": overrides, "seed": seed}
    return accuracy(train_on_all(labelled, others[:N_UNLABELLED], **options), test)


def read_results(path: Path) -> dict[tuple[Any, ...], float]:
    lines = path.read_text().splitlines() if path.exists() else []
    return {tuple(key): score for *key, score in map(json.loads, lines)}


def find_leads(results: dict[tuple[Any, ...], float]) -> dict[tuple[str, str, int], list[float]]:
    """List the memory's lead in each set and draw, by knowledge, other network and labels."""
    leads = defaultdict(list)
    for (name, k, knowledge, network, seed), score in sorted(results.items()):
        ours = results.get((name, k, knowledge, "DotMemory", seed))
        if network != "DotMemory" and ours is not None:
            leads[knowledge, network, k].append(ours - score)
    return dict(sorted(leads.items()))


def plot(leads: dict[tuple[str, str, int], list[float]], output: Path) -> None:
    from matplotlib.figure import Figure

    ks = sorted({k for *_, k in leads})
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    panels = figure.subplots(1, len(TITLES), sharey=True)
    for axes, (knowledge, title) in zip(panels, TITLES.items(), strict=True):
        for colour, network in enumerate(("NoMemory", "TopicFeatures")):
            found = {
                place + (colour - 0.5) / 8: leads[knowledge, network, k]
                for place, k in enumerate(ks)
                if (knowledge, network, k) in leads
            }
            means = list(map(np.mean, found.values()))
            axes.plot(list(found), means, "o-", color=f"C{colour}", label=f"over {network}")
            for place, values in found.items():
                axes.plot([place] * len(values), values, ".", color=f"C{colour}", alpha=0.3)
        axes.axhline(0, color="grey", linewidth=0.8)
        axes.set(title=title, xlabel="labels a class")
        axes.set_xticks(range(len(ks)), ["all" if k == ALL else str(k) for k in ks])
    panels[0].set(ylabel="the memory's lead in accuracy, points")
    panels[0].legend()
    figure.savefig(output, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--k", nargs="+", default=["5", "20", "100", "all"])
    parser.add_argument("--knowledge", nargs="+", choices=KNOWLEDGE, default=list(KNOWLEDGE))
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--dev", action="store_true", help="Score on a part of train")
    parser.add_argument("--set", type=json.loads, default={}, help="Config values, as JSON")
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    if (args.dev or args.set) and args.results == RESULTS:
        parser.error(f"{RESULTS.name} has the shipped recipe's test scores. Give --results FILE.")
    warnings.simplefilter("ignore", spacy_tmn.TMNWarning)
    ks = [ALL if k == "all" else int(k) for k in args.k]
    for key in itertools.product(args.sets, ks, args.knowledge, args.networks, args.seeds):
        if key not in read_results(args.results):
            line = json.dumps([*key, round(run(*key, args), 2)])
            print(line, flush=True)
            with args.results.open("a") as file:
                print(line, file=file)
    leads = find_leads(read_results(args.results))
    for (knowledge, network, k), values in leads.items():
        p = ttest_1samp(values, 0).pvalue if len(values) > 1 else np.nan
        found = f"{np.mean(values):+.1f} in {len(values)} pairs, p = {p:.3f}"
        print(f"{knowledge}, {'all' if k == ALL else k} a class, over {network}: {found}")
    if args.plot:
        plot(leads, args.plot)


if __name__ == "__main__":
    main()
