"""A file or standard input, read once from start to end: gzip, encodings and lines."""

import codecs
import gzip
import io
import os
import re
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from ...errors import TMNError, warn

MAX_ROW_CHARS = 50_000_000
_CHUNK_BYTES = 1 << 16
_HEAD_BYTES = 1 << 24
"""How much of a file is read at once to tell its format and encoding. A pipe gives one chunk."""
_SUPERSETS = {None: "utf-8", "ascii": "utf-8", "iso8859-1": "cp1252"}
"""chardet's own `prefer_superset` would also read ISO 8859-2 as cp1250, which garbles letters."""
_OPENING_FENCE = re.compile(r"\s*(`{3,}|~{3,})[\w -]*(?:\r\n?|\n)")
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


class Source:
    """An open input. It never seeks, so a pipe reads just as a file does.

    Attributes:
        name: What messages call the input.
        suffix: The file's ending, in lower case and without ".gz".
        head: The first bytes, decompressed.
        notes: The choices made so far, for the user to check.
        first_line: The number of the line at which `text` starts.
    """

    def __init__(self, path: str | Path, stack: ExitStack) -> None:
        self.stack, is_piped = stack, str(path) == "-"
        self.name = "standard input" if is_piped else str(path)
        self.suffix = Path(os.fspath(path).lower().removesuffix(".gz")).suffix
        self.notes: list[str] = []
        self.first_line = 1
        try:
            raw: Any = sys.stdin.buffer if is_piped else stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
        except OSError as error:
            raise TMNError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
        self._file: Any = io.BufferedReader(raw)
        stack.callback(self._file.detach)  # Or it would close standard input.
        if self._file.peek().startswith(b"\x1f\x8b"):
            self._file = gzip.open(self._file)  # noqa: SIM115
        self.head = self._read(_CHUNK_BYTES if is_piped else _HEAD_BYTES)

    def error(self, problem: str, line: int | None = None) -> TMNError:
        return error_at(self.name, problem, line)

    def seekable(self) -> IO[bytes]:
        """All bytes as a file that can seek, which Excel and Parquet need."""
        if isinstance(self._file, io.BufferedReader) and self._file.seekable():
            self._file.seek(0)
            return self._file
        copy = self.stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        copy.write(self.head)
        copy.writelines(iter(self._read, b""))
        copy.seek(0)
        return copy

    def text(self, encoding: str | None) -> Iterator[str]:
        """The decoded text, in pieces, without the code fence that a pasted table may have.

        A byte order mark overrides the `encoding`.
        """
        import chardet

        if not encoding or self.head.startswith(_BYTE_ORDER_MARKS):
            found = chardet.detect(self.head, max_bytes=_HEAD_BYTES, compat_names=False)["encoding"]
            encoding = _SUPERSETS.get(found) or str(found)
            if not encoding.startswith(("utf-8", "utf-16", "utf-32")):
                warn(f"{self.name} was read as {encoding}. If letters look wrong, use --encoding.")
        self.notes.append(f"encoding: {encoding}")
        head = iter(partial(io.BytesIO(self.head).read, _CHUNK_BYTES), b"")
        pieces = self._decode(chain(head, iter(self._read, b"")), encoding)
        first = next(pieces)
        if (opening := _OPENING_FENCE.match(first)) and len(self.head) < _HEAD_BYTES:
            first += "".join(islice(pieces, _HEAD_BYTES // _CHUNK_BYTES))
            inside, fence, after = first[opening.end() :].rstrip().rpartition(opening[1])
            if fence and not after and inside.endswith(("\n", "\r")):
                first = inside
                self.first_line += opening[0].count("\n")
        return chain([first], pieces)

    def lines(self, pieces: Iterator[str]) -> Iterator[str]:
        """Lines with their endings. Unlike in `str.splitlines`, only CR and LF end one."""
        rest, count = "", 0
        for piece in pieces:
            if "\n" in piece or "\r" in piece:
                *lines, rest = io.StringIO(rest + piece, newline="")  # The last may be incomplete.
                count += len(lines)
                yield from lines
            else:
                rest += piece
            if len(rest) > MAX_ROW_CHARS:
                problem = f"this row has over {MAX_ROW_CHARS:,} characters. Save one text a row."
                raise self.error(problem, count + 1)
        yield from io.StringIO(rest, newline="")

    def _decode(self, chunks: Iterator[bytes], encoding: str) -> Iterator[str]:
        line = 1
        try:
            "".encode(encoding)  # Also refuses codecs that are not for text, such as "hex".
            decoder = codecs.getincrementaldecoder(encoding)()
        except LookupError:
            raise TMNError(
                f"Unknown encoding '{encoding}'. Give --encoding a name such as utf-8 or cp1252."
            ) from None
        for chunk in chain(chunks, [b""]):
            try:
                text = decoder.decode(chunk, final=not chunk)
            except UnicodeError as error:
                if isinstance(error, UnicodeDecodeError):
                    line += error.object[: error.start].decode(encoding, "ignore").count("\n")
                raise self.error(
                    f"this is not valid {encoding}. Name the file's encoding with --encoding, "
                    "or mend the line and save the file as UTF-8.",
                    line,
                ) from None
            line += text.count("\n")
            yield text

    def _read(self, size: int | None = None) -> bytes:
        try:
            return self._file.read(size or _CHUNK_BYTES)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise self.error(f"the gzip data is damaged ({error}). Copy it again.") from error


def error_at(name: str, problem: str, line: int | str | None = None) -> TMNError:
    return TMNError(f"{name}: {problem}" if line is None else f"{name}, line {line}: {problem}")
