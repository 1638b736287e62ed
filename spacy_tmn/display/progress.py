"""Saying how long work will take, in lines that suit a terminal and a log file alike."""

import time
from collections.abc import Callable

Log = Callable[[str], None]

_FIRST_SECONDS = 2
"""After this long, the speed is known well enough for a first estimate."""
_PAUSE_SECONDS = 15


def silent(message: str) -> None:
    """Drop a message. It is the `Log` of a caller who gave none."""


class Progress:
    """Tells when a line is due, and how long the rest of `total` units of work will take."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._start = time.monotonic()
        self._due = self._start + _FIRST_SECONDS

    def is_due(self) -> bool:
        if time.monotonic() < self._due:
            return False
        self._due = time.monotonic() + _PAUSE_SECONDS
        return True

    def time_left(self, done: int) -> str:
        """Estimate the time left in words, once `done` units are done."""
        seconds = (time.monotonic() - self._start) * (self._total - done) / done
        if seconds < 90:
            return f"about {seconds:.0f} s left"
        return f"about {seconds / 60:.0f} min left"
