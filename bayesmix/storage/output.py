"""Files that are whole or absent, never half written."""

import contextlib
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

import psutil

from bayesmix.data.frames import PathLike


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block completes, and keeps its permissions."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {target}: the folder {target.parent} does not exist.")
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {target}: it is a folder. Name a file in it.")
    _clear_leftovers(target)
    scratch = target.with_name(f".bayesmix-{os.getpid()}-{uuid.uuid4().hex[:8]}.{target.name}")
    try:
        if target.is_file():
            scratch.touch(0o600)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.is_file():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def _clear_leftovers(target: Path) -> None:
    """Remove what killed processes had written of this file, which may be people's rows."""
    for file in target.parent.glob(".bayesmix-*"):
        named = re.fullmatch(rf"\.bayesmix-(\d+)-\w{{8}}\.{re.escape(target.name)}", file.name)
        if named and not psutil.pid_exists(int(named[1])):
            # In a shared folder it may be another user's.
            with contextlib.suppress(OSError):
                file.unlink()
