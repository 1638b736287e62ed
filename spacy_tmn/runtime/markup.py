"""Finding the parts of a text that a reader of it as a web page would not see."""

from html.parser import HTMLParser

import regex

Edit = tuple[int, int, str]
"""The start and end of a part of a text, and the string that takes its place."""

_INLINE = {"b", "big", "em", "font", "i", "mark", "small", "span", "strong", "u", "wbr"}
"""These elements can lie inside a word. Any other tag separates words."""
_COMMON = _INLINE | {"a", "body", "br", "div", "hr", "html", "li", "ol", "p", "td", "tr", "ul"}
"""These count as tags even with no attribute and no end tag."""
_BLOCKS = {
    "blockquote",
    "br",
    "div",
    "h1",
    "h2",
    "h3",
    "h4",
    "hr",
    "li",
    "p",
    "pre",
    "summary",
    "tr",
}
"""These start a new line."""
_NOT_HTML = {"script", "style"}
_UNSEEN = _NOT_HTML | {"head", "noscript", "template", "title"}
_HIDING_STYLE = regex.compile(r"(?i)display\s*:\s*none|visibility\s*:\s*hidden")
_END_TAG = regex.compile(r"</([A-Za-z][\w:-]*+)\s*+>")
_CANDIDATE = regex.compile(
    r"""
    (?<code> ```(?:[^`]++|`(?!``))*+``` | (?<![\w`])`[^`\n]++` )
    | (?<declaration> <(?:!(?i:doctype|\[(?:end)?if)|\?xml)[^<>]*+> | <!\[CDATA\[ )
    | <(?<end>/)?(?<name>[A-Za-z][\w:-]*+)(?=[\s/>])(?=(?<value>\s++[\w:-]++\s*+=)?)(?:
        (?<attributes>\s*+[^\s"'<>/=]++(?:\s*+=\s*+(?:"[^"]*+"|'[^']*+'|[^\s"'<>]++))?)*+\s*+/?>
        | (?<malformed>\s++[\w:-]++\s*+=[^<>]*+)>
    )
    | <(?:!--)?
    """,
    regex.VERBOSE,
)


def find_markup(text: str) -> list[Edit]:
    """Find the edits that take out a text's tags, comments and hidden elements. Entities stay."""
    if "<" not in text or ">" not in text or "<" not in (masked := _mask(text)):
        return []
    reader = _PageReader()
    reader.feed(masked)
    reader.close()
    ends = [start for start, _ in reader.parts[1:]] + [len(text)]
    parts = zip(reader.parts, ends, strict=False)
    return [(start, end, new) for (start, new), end in parts if new is not None]


def _mask(text: str) -> str:
    """Mask a text, keeping its length, so that every "<" starts complete and plain markup.

    Most texts are no web pages, and a parser would take `List<String>` or "a<b and c>d" for a
    tag. Python's parser also needs quadratic time for markup that is never closed.
    """
    last_end_tags = {_key(match[1]): match.start() for match in _END_TAG.finditer(text)}
    last_comment_end = text.rfind("-->")

    def is_tag(match: regex.Match[str]) -> bool:
        name = _key(match["name"])
        if match["end"] or last_end_tags.get(name, -1) > match.start():
            return True
        is_common = name in _COMMON and not match["attributes"]
        is_type_variable = len(name) == 1 and match["name"] not in (name, "P")
        is_plain = match["value"] or match[0].endswith("/>") or (is_common and not is_type_variable)
        return bool(is_plain) and name.lower() not in _NOT_HTML

    def mask(match: regex.Match[str]) -> str:
        found = match[0]
        if match["declaration"]:  # In this form, the parser takes it for a comment.
            return f"<!_{found[3:-1]}>"
        if match["name"] and is_tag(match):
            if match["malformed"] or match["end"]:
                return text[match.start() : match.end("name")].ljust(len(found) - 1) + ">"
            return found
        is_comment = found == "<!--" and match.end() <= last_comment_end
        return found if is_comment else found.replace("<", "_")

    masked = _CANDIDATE.sub(mask, text)
    masked = masked.replace("]]>", "<!>") if "<![CDATA[" in text else masked
    # On one line and without entities, the parser's column is the place in the text.
    return masked.replace("\n", " ").replace("&", "_")


def _key(name: str) -> str:
    """Normalise a tag's name. Tags are written in one case, so `<Table>` is not `<table>`."""
    return name.lower() if name.isupper() else name


def _separator(tag: str) -> str:
    """Choose the white space that takes a tag's place."""
    if tag in _INLINE:
        return ""
    return "\n" if tag in _BLOCKS else " "


class _PageReader(HTMLParser):
    """Cuts a masked text into parts, each of which lasts until the next one starts.

    Attributes:
        parts: Each part's start, and what takes its place, or None if a reader sees it.
    """

    # Later versions of Python add to these, and a model must answer alike on all of them.
    CDATA_CONTENT_ELEMENTS = tuple(_NOT_HTML)  # type: ignore[misc]
    RCDATA_CONTENT_ELEMENTS = ()  # type: ignore[misc]

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[tuple[int, str | None]] = []
        # For each open element of a name: if it is hidden, how many parts there were at its start.
        self._open: dict[str, list[int | None]] = {}

    def _add(self, replacement: str | None) -> None:
        self.parts.append((self.getpos()[1], replacement))

    def handle_data(self, data: str) -> None:
        self._add(None)

    def handle_comment(self, data: str) -> None:
        self._add("")

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._add(_separator(tag))
        values = dict(attrs)
        hides = "hidden" in values or _HIDING_STYLE.search(values.get("style") or "")
        self._open.setdefault(tag, []).append(len(self.parts) if hides or tag in _UNSEEN else None)

    def handle_endtag(self, tag: str) -> None:
        if self._open.get(tag) and (n_parts := self._open[tag].pop()) is not None:
            del self.parts[n_parts:]
        self._add(_separator(tag))
