"""The public data sets: downloading, verifying and reading them."""

import csv
import json
import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import pooch

from ..errors import TMNError
from .options import HashtagRecipe

Examples = Iterator[tuple[str, list[str]]]

# The project's own sample is a file in the data folder, and is split as any file is.
SAMPLE = "sample"
_TWEET_RECIPE = HashtagRecipe(
    top=50,
    drop=("repost", "tbt", "mcm", "wcw", "latergram", "nofilter", "instagood"),
    merge=(("la", "losangeles"),),
)
LOCAL_COPY = "SPACY_TMN_DATA"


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
    """Read every story of Reuters-21578 with all its fields, from the `folder` of `fetch`."""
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


class RemoteFile(NamedTuple):
    file: str
    sha256: str
    url: str


def remote_files(name: str) -> list[RemoteFile]:
    lines = resources.files(__package__).joinpath("sources.tsv").read_text("utf-8").splitlines()
    files = [RemoteFile(**row) for row in csv.DictReader(lines, delimiter="\t")]
    return [remote for remote in files if remote.file.startswith(f"{name}/")]


def default_data_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "spacy-tmn"


def obtain(name: str, data_dir: Path | None, log: Callable[[str], None] | None = None) -> Path:
    """Return the folder of a data set's files, after checking each against its SHA-256.

    They come from the folder in SPACY_TMN_DATA if that is set. Otherwise, those that are
    missing from `data_dir` or damaged are downloaded.
    """
    local_copy = os.environ.get(LOCAL_COPY)
    root = Path(local_copy or data_dir or default_data_dir()).expanduser()
    pooch.get_logger().setLevel("WARNING")  # `log` reports the downloads.
    for remote in remote_files(name):
        path = root / remote.file
        if path.is_file() and pooch.file_hash(str(path)) == remote.sha256:
            continue
        if local_copy:
            fault = "does not have the expected SHA-256" if path.exists() else "is missing"
            raise TMNError(
                f"{path} {fault}. Copy it from {remote.url}, or unset {LOCAL_COPY} to download it."
            )
        if log:
            log(f"Downloading {remote.url}")
        try:
            pooch.retrieve(remote.url, remote.sha256, path.name, path.parent)
        except (OSError, ValueError) as error:
            cause = error if isinstance(error, OSError) else "it does not have the expected SHA-256"
            remedy = f"Try again, or set {LOCAL_COPY} to a folder that holds {remote.file}."
            raise TMNError(f"Cannot download {remote.url}: {cause}. {remedy}") from error
    return root / name


def fetch(
    name: str, *, data_dir: str | Path | None = None, log: Callable[[str], None] | None = None
) -> Path:
    """Download a public data set unless it is at hand, verify it, and return where it is.

    Args:
        name: A public set, or "sample" for sample.jsonl in `data_dir`.
        data_dir: Where downloads are kept. By default, in the user's cache folder.
        log: Called with a line for each download.
    """
    if name in PUBLIC_SETS:
        return obtain(name, Path(data_dir) if data_dir else None, log)
    if name != SAMPLE:
        raise TMNError(f"There is no data set '{name}'. Choose from {list_names()}.")
    path = Path(data_dir or "assets") / "sample.jsonl"
    if not path.is_file():
        raise TMNError(f"{path} is missing. `spacy-tmn init` writes it. Or give --data-dir.")
    return path


def list_names() -> str:
    return ", ".join([SAMPLE, *PUBLIC_SETS])
