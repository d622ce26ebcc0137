"""Standard error as a log, for when no terminal is watching."""

import io
from datetime import datetime


class TimestampedLog(io.TextIOWrapper):
    """A text stream that begins each line with the local time."""

    _mid_line = False

    def write(self, text: str) -> int:
        for line in text.splitlines(keepends=True):
            if not self._mid_line:
                super().write(f"{datetime.now().astimezone().isoformat(timespec='seconds')} ")
            super().write(line)
            self._mid_line = not line.endswith("\n")
        return len(text)
