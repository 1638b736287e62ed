"""The public data sets, each read into rows in the order that its split depends on."""

import csv
import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..hashtags import HashtagRecipe
from .download import remote_files

Examples = Iterator[tuple[str, list[str]]]

# The project's own sample is a file in the data folder, and is split as any file is.
SAMPLE = "sample"
_TWEET_RECIPE = HashtagRecipe(
    top=50,
    drop=("repost", "tbt", "mcm", "wcw", "latergram", "nofilter", "instagood"),
    merge=(("la", "losangeles"),),
)


@dataclass(frozen=True)
class PublicSet:
    """How to read a data set.

    Attributes:
        read: Gives the rows of the folder that holds its files.
        lang: Its language.
        sizes: Its own train and dev come first and have this many rows. None: the paper's split.
    """

    read: Callable[[Path], Examples]
    lang: str = "en"
    sizes: tuple[int, int] | None = None


def _lines(folder: Path, *names: str) -> Iterator[str]:
    for name in names:
        with (folder / name).open(encoding="utf-8", newline="\n") as file:
            yield from (line.rstrip("\r\n") for line in file)


def _read_tagmynews(folder: Path) -> Examples:
    for line in _lines(folder, "tagmynews.tsv"):
        text, _concepts, label = line.split("\t")
        yield text, [label]


def _read_snippets(folder: Path) -> Examples:
    for line in _lines(folder, "snippets.txt"):
        text, label = line.rsplit(maxsplit=1)
        yield text, [label]


def _read_hashtags(folder: Path) -> Examples:
    tweets = list(_lines(folder, "train_text.txt", "test_text.txt"))
    chosen = _TWEET_RECIPE.choose(tweets)
    for tweet in tweets:
        text, tags = _TWEET_RECIPE.extract(tweet, chosen)
        if len(tags) == 1:
            yield text, tags


def _read_thucnews(folder: Path) -> Examples:
    classes = list(_lines(folder, "class.txt"))
    for line in _lines(folder, "dev.txt", "test.txt"):
        text, number = line.rsplit("\t", 1)
        yield text, [classes[int(number)]]


def read_reuters_stories(folder: Path) -> list[dict[str, Any]]:
    """Every story of Reuters-21578 with all its fields, from the `folder` that `fetch` gives."""
    paths = [folder.parent / remote.file for remote in remote_files("reuters")]
    return [story for path in paths for story in json.loads(path.read_text("utf-8"))]


def _read_reuters(folder: Path) -> Examples:
    stories = read_reuters_stories(folder)
    counts = Counter(topic for story in stories for topic in story.get("topics", []))
    top = {topic for topic, _ in counts.most_common(10)}
    for story in stories:
        topics = sorted(top.intersection(story.get("topics", [])))
        if topics and story.get("body"):
            yield " ".join(f"{story.get('title', '')}. {story['body']}".split()), topics


def _read_banking77(folder: Path) -> Examples:
    for name in ("train.csv", "test.csv"):
        with (folder / name).open(encoding="utf-8", newline="") as file:
            yield from ((row["text"], [row["category"]]) for row in csv.DictReader(file))


def _read_clinc150(folder: Path) -> Examples:
    splits = json.loads((folder / "data_full.json").read_text("utf-8"))
    for split in ("train", "val", "test"):
        yield from ((text, [label]) for text, label in splits[split])


PUBLIC_SETS = {
    "tagmynews": PublicSet(_read_tagmynews),
    "snippets": PublicSet(_read_snippets),
    "hashtags": PublicSet(_read_hashtags),
    "thucnews": PublicSet(_read_thucnews, lang="zh"),
    "reuters": PublicSet(_read_reuters),
    "banking77": PublicSet(_read_banking77),
    "clinc150": PublicSet(_read_clinc150, sizes=(15_000, 3_000)),
}
