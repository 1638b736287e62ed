"""Sentence vectors on disk, so that no run encodes what an earlier one has.

The cache is one SQLite file, whose transactions make it safe under several processes and a kill.
It holds hashes and vectors, and no text. Whatever goes wrong with it only costs time.
"""

import os
import sqlite3
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

MAX_BYTES = 1 << 30
"""Beyond this size, the vectors that have gone unused for longest are dropped."""
_FILE = "vectors.sqlite"
_DROPPED_SHARE = 0.25
_KEYS_A_QUERY = 500
_WAIT_SECONDS = 10
_DAY_SECONDS = 86_400
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB, checksum INT, day INT)"
)


def cache_file() -> Path | None:
    """Locate the cache in the folder that `SPACY_TMN_CACHE` names, or else in the user's cache.

    If that variable is "none", return None.
    """
    from platformdirs import user_cache_path

    folder = os.environ.get("SPACY_TMN_CACHE") or user_cache_path("spacy_tmn") / "vectors"
    return None if str(folder).lower() == "none" else Path(folder).expanduser() / _FILE


def read_vectors(keys: Sequence[bytes]) -> dict[bytes, bytes]:
    """Look up these keys, and return the vectors that the cache has undamaged."""
    found: dict[bytes, bytes] = {}
    with suppress(sqlite3.Error, OSError), _connect() as database:
        stale = []
        for start in range(0, len(keys), _KEYS_A_QUERY):
            batch = keys[start : start + _KEYS_A_QUERY]
            query = f"SELECT * FROM vectors WHERE key IN ({','.join('?' * len(batch))})"
            for key, vector, checksum, day in database.execute(query, batch):
                if isinstance(vector, bytes) and zlib.crc32(key + vector) == checksum:
                    found[key] = vector
                    if day != _today():
                        stale.append((_today(), key))
        database.executemany("UPDATE vectors SET day = ? WHERE key = ?", stale)
    return found


def write_vectors(vectors: Mapping[bytes, bytes]) -> None:
    """Store vectors by their keys, and drop the least recently used if the cache is too large."""
    rows = [(key, vector, zlib.crc32(key + vector), _today()) for key, vector in vectors.items()]
    with suppress(sqlite3.Error, OSError), _connect() as database:
        database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?, ?)", rows)
        while _size(database) > MAX_BYTES:
            n_rows = _ask(database, "SELECT count(*) FROM vectors")
            if not n_rows:
                break
            oldest = "SELECT rowid FROM vectors ORDER BY day, rowid LIMIT ?"
            n_dropped = max(1, int(_DROPPED_SHARE * n_rows))
            database.execute(f"DELETE FROM vectors WHERE rowid IN ({oldest})", [n_dropped])


@contextmanager
def _connect() -> Iterator[sqlite3.Connection]:
    """Open one transaction. A file that proves damaged is removed, so that it fills again."""
    path = cache_file()
    if path:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
    try:
        with closing(sqlite3.connect(path or ":memory:", _WAIT_SECONDS)) as database, database:
            database.execute(_SCHEMA)
            yield database
    except sqlite3.DatabaseError as error:
        if path and type(error) is sqlite3.DatabaseError:  # Its subclasses are for other faults.
            path.unlink()
        raise


def _size(database: sqlite3.Connection) -> int:
    """Count the bytes in use. SQLite fills freed pages before it lets the file grow."""
    n_pages = _ask(database, "PRAGMA page_count") - _ask(database, "PRAGMA freelist_count")
    return n_pages * _ask(database, "PRAGMA page_size")


def _ask(database: sqlite3.Connection, query: str) -> int:
    return database.execute(query).fetchone()[0]


def _today() -> int:
    return int(time.time() // _DAY_SECONDS)
