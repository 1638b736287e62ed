"""Read e-mail: an mbox file, or one .eml message."""

import email.policy
import mailbox
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from .cells import RawTable
from .source import Source

MBOX_START = re.compile(rb"From \S+ [^\n]*\d\d:\d\d[^\n]*\n[\w-]+:")
_MAIL_COLUMNS = ["subject", "body", "from", "to", "date"]


def read_mail(source: Source, *, is_mbox: bool) -> RawTable:
    """Read one row for each message."""
    source.notes.append("format: mbox" if is_mbox else "format: e-mail")
    messages = _split_mbox(source) if is_mbox else [source.seekable().read()]
    rows = enumerate(map(_parse_mail, messages), 1)
    return RawTable(rows, _MAIL_COLUMNS, text_columns=["subject", "body"])


def _split_mbox(source: Source) -> Iterator[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        # `mailbox` needs a path, and opens it for writing.
        with (path := Path(folder, "mbox")).open("wb") as copy:
            shutil.copyfileobj(source.seekable(), copy)
        with closing(mailbox.mbox(path)) as box:
            for key in box.iterkeys():
                yield re.sub(rb"(?m)^>(>*From )", rb"\1", box.get_bytes(key))


def _parse_mail(data: bytes) -> dict[str, str]:
    message: Any = email.message_from_bytes(data, policy=email.policy.default)
    row = {name: _mail_header(message, name) for name in _MAIL_COLUMNS}
    if (part := message.get_body(("plain", "html"))) is not None:
        body = part.get_payload(decode=True)
        try:
            row["body"] = body.decode(part.get_content_charset("utf-8"), "replace")
        except (LookupError, ValueError):  # A charset such as "unknown-8bit".
            row["body"] = body.decode("utf-8", "replace")
    return row


def _mail_header(message: Any, name: str) -> str:
    """Decode a header as plain text, since the parser of addresses raises on malformed ones."""
    value = next((value for key, value in message.raw_items() if key.lower() == name), "")
    return str(message.policy.header_fetch_parse("subject", value))
