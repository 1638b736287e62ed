"""Which encoding some bytes are in."""

import codecs
import re

from ...errors import TMNError, warn

_MARKS = [  # UTF-32's little-endian mark starts with UTF-16's, so the order matters.
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
]
_LEGACY = ["gb18030", "big5", "cp932", "euc_jp", "cp949", "koi8_r", "cp874"]
_LEGACY += [f"cp{page}" for page in range(1250, 1258)]


def marked_encoding(head: bytes) -> str | None:
    """The encoding that a byte order mark gives away, or the zero bytes of UTF-16."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    even, odd = head[::2].count(0), head[1::2].count(0)
    if abs(even - odd) > max(len(head) / 50, (even + odd) / 2, 1):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def detect_encoding(data: bytes, name: str) -> str:
    """UTF-8 if possible, and otherwise the likeliest legacy encoding, with a warning."""
    text = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(data)
    n_bad = len(re.findall("[\udc80-\udcff]", text))
    n_good = len(re.findall("[^\x00-\x7f]", text)) - n_bad
    if n_good >= n_bad:
        return "utf-8"  # Damaged, if anything is bad: the decoder will name the line.
    sample = b"\n".join(line for line in data.split(b"\n") if not line.isascii())
    encoding = _guess_legacy(sample)
    if encoding is None:
        raise TMNError(
            f"{name}: cannot tell the file's encoding. Name it with --encoding, or save the "
            "file as UTF-8."
        )
    example = re.search(".{0,20}[^\x00-\x7f].{0,20}", _decode(sample, encoding)[:10_000])
    shown = f', which gives "{example[0].strip()}"' if example else ""
    warn(f"{name} is not UTF-8. It was read as {encoding}{shown}. If wrong, use --encoding.")
    return encoding


def _guess_legacy(sample: bytes) -> str | None:
    # Statistics mislead on a few accents or a few short rows, so the two commonest
    # encodings are first recognised by their shape.
    if _is_western(_decode(sample, "cp1252")):
        return "cp1252"
    if _is_chinese(_decode(sample, "gb18030")):
        return "gb18030"
    from charset_normalizer import from_bytes

    whole_lines = sample.rpartition(b"\n")[0] if len(sample) > 10_000 else sample
    match = from_bytes(whole_lines or sample, cp_isolation=_LEGACY).best()
    return match.encoding if match else None


def _is_western(text: str) -> bool:
    """Whether characters outside ASCII are scattered, as accents are, and not in runs."""
    runs = re.findall("[^\x00-\x7f]+", text)
    in_long_runs = sum(len(run) for run in runs if len(run) > 3)
    symbols_in_words = len(re.findall("[a-z][¹³¿±¶¼¾£¥]", text))
    n_outside = sum(map(len, runs))
    return bool(text) and in_long_runs <= n_outside / 5 and symbols_in_words <= n_outside / 10


def _is_chinese(text: str) -> bool:
    """Whether nearly all is punctuation or among GB 2312's 3,755 frequent characters."""
    codes = [char.encode("gb18030") for char in text[:10_000] if not char.isascii()]
    leads = [code[0] for code in codes if len(code) == 2 and code[1] >= 0xA1]
    frequent = sum(lead in (0xA1, 0xA3) or 0xB0 <= lead <= 0xD7 for lead in leads)
    # Korean lands on the first two thirds of the same table, and never on the rest.
    beyond_korean = any(0xC9 <= lead <= 0xD7 for lead in leads)
    return frequent >= 0.9 * len(codes) and beyond_korean


def _decode(sample: bytes, encoding: str) -> str:
    """The text, or "" if it is not in this encoding. The sample may end in mid-character."""
    try:
        return codecs.getincrementaldecoder(encoding)().decode(sample)
    except UnicodeDecodeError:
        return ""
