"""A folder of results that holds one run's files, whole, and never loses anyone else's."""

import contextlib
import hashlib
import json
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import filelock

# Which command wrote the folder, and a digest of each file, so that an edited one counts as the user's.
RECORD = ".bayesmix.json"
_SCRATCH = ".bayesmix-unfinished"


@dataclass(frozen=True)
class ResultsFolder:
    """`names` are the files that `command` may write."""

    path: Path
    command: str
    names: Sequence[str]

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Refuse at once a folder that another run is using, or in which this one would replace a file."""
        if self.path.is_file():
            raise NotADirectoryError(f"{self.path} is a file, but --out names a folder for the results.")
        self._require_replaceable()
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / ".bayesmix.lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise ValueError(f"Another run is writing to {self.path}. Wait for it, or choose another --out.") from None
        try:
            # What a killed run was writing, people's rows among it. Under the lock, it is no living run's.
            for leftover in self.path.glob(".bayesmix-*/"):
                if {part.name for part in leftover.iterdir()} <= {"new", "old"}:
                    shutil.rmtree(leftover)
            yield
        finally:
            lock.release()

    @contextlib.contextmanager
    def replacing(self) -> Iterator[Path]:
        """Yield an empty folder, whose files take the place of all the last run's if the block completes."""
        scratch = self.path / _SCRATCH
        new, old = scratch / "new", scratch / "old"
        try:
            # On Windows, a file made in a private folder stays private wherever it is moved.
            scratch.mkdir(0o777 if sys.platform == "win32" else 0o700)
            new.mkdir()
            old.mkdir()
            yield new
            self._require_replaceable()
            written = [name for name in self.names if (new / name).exists()]
            record = {"command": self.command, "files": {name: _digest(new / name) for name in written}}
            (new / RECORD).write_text(json.dumps(record, indent=1), encoding="utf-8")
            former = [name for name in (*self.names, RECORD) if (self.path / name).exists()]
            for name in set(former) & set(written):
                shutil.copymode(self.path / name, new / name)
            # The old files leave first, so that not even a killed process leaves two runs' together.
            moves = [(self.path / name, old / name) for name in former]
            _move_all(moves + [(new / name, self.path / name) for name in (RECORD, *written)])
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _require_replaceable(self) -> None:
        command, digests = recorded(self.path)
        if command not in (None, self.command) and any((self.path / name).exists() for name in digests):
            raise ValueError(f"{self.path} holds the results of {command}. Choose another --out.")
        for name in self.names:
            if (file := self.path / name).exists() and not (file.is_file() and _digest(file) == digests.get(name)):
                cause = (
                    "it is not as bayesmix left it" if name in digests else "there is no record that bayesmix wrote it"
                )
                raise ValueError(f"{file} would be replaced, but {cause}. Move it, or choose another --out.")


def recorded(folder: Path) -> tuple[str | None, dict[str, str]]:
    """The command that wrote a folder and its files' digests. Without a sound record, nothing there is ours."""
    try:
        record = json.loads((folder / RECORD).read_text(encoding="utf-8"))
        return str(record["command"]), dict(record["files"])
    except (OSError, ValueError, KeyError, TypeError):
        return None, {}


def _digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """All of them or, after Ctrl-C or a file that another program holds, none."""
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(begun):
            if not source.exists():
                target.replace(source)
        raise
