"""A file or standard input, read once from start to end: gzip, encodings and lines."""

import codecs
import gzip
import io
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from ...errors import TMNError
from .encodings import detect_encoding, marked_encoding

MAX_ROW_CHARS = 50_000_000
_CHUNK_BYTES = 1 << 16
_EVIDENCE_CHUNKS = 16
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


class Source:
    """An open input. It never seeks, so a pipe reads just as a file does.

    Attributes:
        name: What messages call the input.
        suffix: The file's ending, in lower case and without ".gz".
        head: The first bytes, decompressed.
        notes: The choices made so far, for the user to check.
    """

    def __init__(self, path: str | Path, stack: ExitStack) -> None:
        self.stack = stack
        self.name = "standard input" if str(path) == "-" else str(path)
        self.suffix = Path(str(path).lower().removesuffix(".gz")).suffix
        self.notes: list[str] = []
        self._file: Any = sys.stdin.buffer if str(path) == "-" else self._open(Path(path))
        self.head = self._read()
        if self.head.startswith(b"\x1f\x8b"):
            self._file = gzip.GzipFile(fileobj=_Rewound(self.head, self._file))
            self.head = self._read()

    def error(self, problem: str, line: int | None = None) -> TMNError:
        return error_at(self.name, problem, line)

    def seekable(self) -> IO[bytes]:
        """The bytes, for formats that keep their index at the end."""
        if isinstance(self._file, io.BufferedReader) and self._file.seekable():
            self._file.seek(0)
            return self._file
        copy = self.stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        copy.write(self.head)
        shutil.copyfileobj(self._file, copy)
        copy.seek(0)
        return copy

    def text(self, encoding: str | None) -> Iterator[str]:
        """The decoded text, in pieces.

        Detection waits for the first byte outside ASCII, however late that comes.
        """
        chunks: Iterator[bytes] = chain([self.head], iter(self._read, b""))
        encoding = marked_encoding(self.head) or encoding
        line = 1
        if encoding is None:
            for chunk in chunks:
                if not chunk.isascii():
                    evidence = chunk + b"".join(islice(chunks, _EVIDENCE_CHUNKS))
                    encoding = detect_encoding(evidence, self.name)
                    chunks = chain([evidence], chunks)
                    break
                line += chunk.count(b"\n")
                yield chunk.decode("ascii")
        if encoding is not None:
            self.notes.append(f"encoding: {encoding}")
            yield from self._decode(chunks, encoding, line)

    def lines(self, pieces: Iterator[str]) -> Iterator[str]:
        """Lines with their endings. Unlike in `str.splitlines`, only CR and LF end one."""
        rest, count = "", 0
        for piece in pieces:
            if "\n" in piece or "\r" in piece:
                *lines, rest = _LINE.findall(rest + piece)  # The last may go on, even after CR.
                count += len(lines)
                # Joining files leaves byte order marks at the start of lines.
                yield from (line.lstrip("\ufeff") for line in lines)
            else:
                rest += piece
            if len(rest) > MAX_ROW_CHARS:
                raise self.too_long(count + 1)
        yield from (line.lstrip("\ufeff") for line in _LINE.findall(rest))

    def too_long(self, line: int) -> TMNError:
        return self.error(
            f"this row has over {MAX_ROW_CHARS:,} characters. Save the file with one text a "
            "row, as CSV or JSONL.",
            line,
        )

    def _decode(self, chunks: Iterator[bytes], encoding: str, line: int) -> Iterator[str]:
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

    def _open(self, path: Path) -> IO[bytes]:
        try:
            return self.stack.enter_context(path.open("rb"))
        except OSError as error:
            raise TMNError(f"Cannot read {path}: {error.strerror}. Check the path.") from error

    def _read(self) -> bytes:
        try:
            return self._file.read(_CHUNK_BYTES)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise self.error(f"the gzip data is damaged ({error}). Copy it again.") from error


def error_at(name: str, problem: str, line: int | None = None) -> TMNError:
    return TMNError(f"{name}: {problem}" if line is None else f"{name}, line {line}: {problem}")


class _Rewound(io.BytesIO):
    """A stream with its first bytes put back."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        super().__init__(head)
        self._rest = rest

    def read(self, size: int | None = -1, /) -> bytes:
        size = -1 if size is None else size
        data = super().read(size)
        return data + self._rest.read(size - len(data) if size >= 0 else -1)
