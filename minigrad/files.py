"""Writing a file so that a failure leaves the old one as it was."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

if sys.platform != "win32":
    import fcntl

_DRAFT = ".minigrad-{}.tmp"


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {target.parent} does not exist")
    _remove_dead_drafts(target.parent)
    draft = target.with_name(_DRAFT.format(os.urandom(8).hex()))
    try:
        with draft.open("xb") as file:
            with suppress(OSError):  # where there are no locks, no draft is taken for dead
                _lock(file, wait=True)
            if not draft.exists():  # another writer came by before it was locked
                return write_atomically(path, content)
            if target.exists():
                draft.chmod(target.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
            if sys.platform == "win32":
                file.close()
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _remove_dead_drafts(folder: Path) -> None:
    """A writer that was killed has left its draft, but not its lock."""
    for draft in folder.glob(_DRAFT.format("[0-9a-f]" * 16)):
        with suppress(OSError):
            if sys.platform == "win32":  # which refuses to remove an open file
                draft.unlink()
            with draft.open("rb") as file:
                _lock(file, wait=False)
                draft.unlink()


def _lock(file: BinaryIO, wait: bool) -> None:
    if sys.platform != "win32":
        fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_SH | fcntl.LOCK_NB)
