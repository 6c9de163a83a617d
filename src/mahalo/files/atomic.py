"""Replace a file in one step, so that a failure leaves the old one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mahalo.errors import DataError


def check_place(path: Path) -> None:
    """Refuse a path at which no file can be made."""
    target = Path(os.path.realpath(path))
    if target.is_symlink():
        raise DataError(f"{path} cannot be written: it is a link that leads back to itself.")
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise DataError(f"{path} cannot be written: name a file in a folder that exists.")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` if the block ends without error."""
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{secrets.token_hex(6)}.part")
    try:
        temporary.touch(exist_ok=False)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(path)) from None
    try:
        # Before any byte is written, so that a private file is never readable by others.
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
