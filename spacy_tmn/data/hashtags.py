"""Labels from hashtags, by the recipe in section 3.1 of Zeng et al. (2018)."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

# \w lacks combining marks, without which most words in Indic scripts and Thai end early.
_WORD = r"[\w\u0300-\u036f\u0900-\u0963\u0966-\u0e7f]+"
# Weibo closes a tag with a second sign, which does not open another.
_HASHTAG = re.compile(rf"[#＃]({_WORD})(?:(?<=[\u4e00-\u9fff])[#＃])?")


@dataclass(frozen=True, kw_only=True)
class HashtagRecipe:
    """Which hashtags become labels. Tags are compared in lower case, and numbers never count.

    Attributes:
        top: How many of the most frequent tags to keep.
        drop: Tags that mark no topic, such as "repost".
        merge: Pairs of a tag and the tag that it counts as.
    """

    top: int = 50
    drop: tuple[str, ...] = ()
    merge: tuple[tuple[str, str], ...] = ()

    def choose(self, texts: Iterable[str]) -> set[str]:
        """The tags that the most texts carry."""
        counts = Counter(tag for text in texts for tag in self._find(text))
        return {tag for tag, _ in counts.most_common(self.top)}

    def extract(self, text: str, chosen: Collection[str]) -> tuple[str, list[str]]:
        """The text without its chosen tags, which would give the answer away, and those tags."""
        tags = [tag for tag in self._find(text) if tag in chosen]
        if not tags:
            return text, []
        text = _HASHTAG.sub(lambda tag: " " if self._resolve(tag[1]) in chosen else tag[0], text)
        return " ".join(text.split()), tags

    def _find(self, text: str) -> list[str]:
        tags = dict.fromkeys(map(self._resolve, _HASHTAG.findall(text)))
        return [tag for tag in tags if tag and not tag.isdigit()]

    def _resolve(self, tag: str) -> str:
        """What a tag counts as: itself, another tag, or "" if it is dropped."""
        tag = tag.lower()
        for _ in range(len(self.merge) + 1):  # Follows a chain of merges, but not a cycle.
            if tag not in self._aliases:
                break
            tag = self._aliases[tag]
        return tag

    @cached_property
    def _aliases(self) -> dict[str, str]:
        pairs = [*self.merge, *((tag, "") for tag in self.drop)]
        return {old.strip("# ").lower(): new.strip("# ").lower() for old, new in pairs}


def tags_of(labels: Iterable[str]) -> set[str]:
    """The hashtags that stand for a trained model's labels."""
    return {label.lower() for label in labels}
