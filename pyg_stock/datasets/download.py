"""Downloading files so that a broken connection loses nothing and leaves no half of one."""

import http.client
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from pyg_stock.errors import UserError, plural
from pyg_stock.files import atomic_path

ATTEMPTS = 3
CONNECTIONS = 8
MAX_BYTES = 256 * 2**20
MAX_WAIT_SECONDS = 120
PAUSE_SECONDS = 0.5
TIMEOUT_SECONDS = 20


class DownloadError(UserError):
    """A file could not be fetched, or is not what it should be."""


def download_all(files: dict[str, Path], check: Callable[[bytes], bool], title: str) -> None:
    """Fetch each URL to its path, unless it is there. Only what passes ``check`` is kept."""
    wanted = {url: path for url, path in files.items() if not path.exists()}
    if not wanted:
        return
    columns = (title, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    pool, wait = ThreadPoolExecutor(CONNECTIONS), _Wait()
    try:
        with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
            task = progress.add_task(title, total=len(files), completed=len(files) - len(wanted))
            for _ in pool.map(lambda url: _download(url, wanted[url], check, wait), wanted):
                progress.advance(task)
    finally:
        pool.shutdown(cancel_futures=True)


class _Wait:
    """When the server next wants to be asked. It holds for every connection."""

    until = 0.0

    def heed(self, retry_after: str) -> None:
        """Take in a ``Retry-After`` header: a number of seconds, or a date."""
        if retry_after.isdecimal():
            self.until = max(self.until, time.time() + int(retry_after))
        elif date := parsedate_tz(retry_after):
            self.until = max(self.until, mktime_tz(date))

    def sit_out(self) -> None:
        while (left := self.until - time.time()) > 0:
            if left > MAX_WAIT_SECONDS:
                raise DownloadError(f"The server asks us to wait {plural(left / 60, 'minute')}.")
            time.sleep(left)


def _download(url: str, path: Path, check: Callable[[bytes], bool], wait: _Wait) -> None:
    for attempt in range(ATTEMPTS):
        time.sleep(PAUSE_SECONDS * attempt**2)
        wait.sit_out()
        try:
            with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response:
                data = response.read(MAX_BYTES)
                cut_off = bool(response.length) or len(data) == MAX_BYTES
        except urllib.error.HTTPError as error:
            error.close()
            cause, retry_after = f"HTTP {error.code}", error.headers.get("Retry-After", "").strip()
            wait.heed(retry_after)
            if error.code < 429 and not retry_after:
                break
        except (OSError, http.client.HTTPException) as error:
            cause = str(getattr(error, "reason", error))
        else:
            if not cut_off and check(data):
                with atomic_path(path) as scratch:
                    scratch.write_bytes(data)
                return
            cause = "it arrived cut off" if cut_off else "it is not the expected file"
    raise DownloadError(f"Cannot download {url} ({cause}).")
