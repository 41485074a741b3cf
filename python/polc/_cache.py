"""The folder of compiled artifacts, and its limit."""

import atexit
import hashlib
import os
import re
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from polc._errors import InvalidArgument

DEFAULT_LIMIT_MB = 1024
_OUR_FOLDER = re.compile(r"[0-9a-f]{32}")


def cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    folder = Path(os.environ.get("POLC_CACHE") or Path(base, "polc", "artifacts")).absolute()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return _temporary_cache()
    return folder if os.access(folder, os.W_OK) else _temporary_cache()


@cache
def _temporary_cache() -> Path:
    """For a process whose home is read-only."""
    folder = tempfile.mkdtemp(prefix="polc-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def store(name: str, content: bytes) -> Path:
    """The bytes as a file in the cache. Any number of processes may do this at once."""
    path = cache_folder() / hashlib.sha256(content).hexdigest()[:32] / name
    path.parent.mkdir(exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(content)
    os.replace(file.name, path)
    return path


def mark_as_used(folder: Path) -> None:
    with suppress(OSError):
        os.utime(folder)


def limit_in_bytes() -> float:
    text = os.environ.get("POLC_CACHE_LIMIT_MB") or str(DEFAULT_LIMIT_MB)
    if not re.fullmatch(r"\d+(\.\d+)?", text):
        raise InvalidArgument(f"POLC_CACHE_LIMIT_MB must be a number of megabytes, not '{text}'")
    return float(text) * 1e6


def trim(limit: float, *needed: Path) -> None:
    """Removes the folders that were used longest ago, but nothing that polc did not put there."""
    entries = []
    for folder in cache_folder().iterdir():
        with suppress(OSError):  # Another process may be trimming too.
            if _OUR_FOLDER.fullmatch(folder.name):
                size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
                entries.append((folder.stat().st_mtime_ns, size, folder))
    total = sum(size for _, size, _ in entries)
    for _, size, folder in sorted(entries):
        if total > limit and folder not in needed:
            shutil.rmtree(folder, ignore_errors=True)
            total -= size
