"""Which files of a folder hold its rows, and the columns that its subfolders' names give."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from mahalo.errors import DataError
from mahalo.files.formats import ARROW, PARQUET, TEXT

# These keep deleted and unfinished rows in their parts, and only their log tells which.
_LOGGED_TABLES = {
    "_delta_log": "a Delta",
    "metadata/*.metadata.json": "an Iceberg",
    ".hoodie": "a Hudi",
    "_spark_metadata": "a Spark streaming",
}
_SHARD = re.compile(r"(.*)-\d+-of-(\d+)\b.*").fullmatch
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"


def find_parts(folder: Path, notes: list[str]) -> list[Path]:
    """The Parquet or Arrow files in and below a folder, with a note on other tables there."""
    inner = folder.resolve()
    while ("=" in inner.name or inner.name == "data") and inner != inner.parent:
        _refuse_logged_table(inner := inner.parent)
    files = list(_files_in(folder, set()))
    parts = [path for path in files if _is_part(path)]
    if not parts:
        raise ValueError("it is a folder without Parquet or Arrow files. Name a file in it")
    if len({path.suffix.lower() in ARROW for path in parts}) > 1:
        raise DataError(
            f"{folder} has both Parquet and Arrow files, which may hold the same rows. "
            "Name the files to read."
        )
    totals: dict[tuple[Path, str], str] = {}
    for path in parts:
        shard = _SHARD(path.name)
        if shard and totals.setdefault((path.parent, shard[1]), shard[2]) != shard[2]:
            raise DataError(
                f"{path.parent} was saved twice: it has shards out of "
                f"{int(totals[path.parent, shard[1]])} and out of {int(shard[2])}. Remove the "
                "stale ones, or name the files to read."
            )
    others = [p for p in set(files) - set(parts) if {*p.suffixes} & {*TEXT, *PARQUET, *ARROW}]
    if others:
        more = f" and {len(others) - 1:,} more" * (len(others) > 1)
        notes.append(f"{folder}: read its Parquet or Arrow parts, and not {min(others)}{more}.")
    return parts


def _refuse_logged_table(folder: Path) -> None:
    for log, kind in _LOGGED_TABLES.items():
        if any(folder.glob(log)):
            raise DataError(
                f"{folder} is {kind} table, whose files can hold deleted or unfinished rows. "
                "Export its current rows as Parquet, with the library that wrote it."
            )


def _files_in(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Every file that could be a part, with part 10 after part 9."""
    if folder.resolve() in seen:  # A link leads back to it.
        return
    seen.add(folder.resolve())
    _refuse_logged_table(folder)
    if (folder / "dataset_dict.json").is_file():
        splits = ", ".join(sorted(str(path.parent) for path in folder.glob("*/state.json")))
        raise DataError(
            f"{folder} is a Hugging Face DatasetDict. Name one or more of its splits: {splits}."
        )
    if shards := _listed_shards(folder):
        yield from shards
        return
    paths = sorted(folder.iterdir(), key=lambda p: re.sub(r"\d+", lambda n: n[0].zfill(20), p.name))
    for path in paths:
        # Writers keep unfinished parts and their own records under such names.
        if not re.fullmatch(r"\..*|_[^=]*|cache-.*\.arrow", path.name):
            yield from _files_in(path, seen) if path.is_dir() else [path]


def _listed_shards(folder: Path) -> list[Path]:
    """Hugging Face lists its current shards, and leaves those of an earlier save in place."""
    try:
        listed = json.loads((folder / "state.json").read_bytes())["_data_files"]
        return [folder / Path(shard["filename"]).name for shard in listed]
    except (FileNotFoundError, LookupError, TypeError):
        return []


def _is_part(path: Path) -> bool:
    if path.suffix or not path.is_file():
        return path.suffix.lower() in PARQUET + ARROW
    with path.open("rb") as file:  # Hive and Athena give their parts no extension.
        return file.read(4) == b"PAR1"


def keys_of(parts: Sequence[Path], folder: Path) -> pl.DataFrame:
    """A row for each part, with a column for each subfolder's name such as year=2024."""
    rows = [
        {unquote(key): unquote(value) for key, value in re.findall(r"([^/=]+)=([^/]*)/", inner)}
        for inner in (part.relative_to(folder).as_posix() for part in parts)
    ]
    names = dict.fromkeys(name for row in rows for name in row)
    keys = (pl.Series(name, [row.get(name) for row in rows], pl.String) for name in names)
    return pl.DataFrame([_typed(key.replace(_NULL_KEY, None)) for key in keys])


def _typed(key: pl.Series) -> pl.Series:
    """A key in the first type that spells it alike, so that 007 stays text."""
    typed = (
        key.cast(pl.Int64, strict=False),
        key.cast(pl.Float64, strict=False),
        key.str.to_date("%F", strict=False),
        key == "true",
    )
    return next((column for column in typed if column.cast(pl.String).equals(key)), key)
