"""What a user can say about how to read a file, and the part of it that a saved model keeps."""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from mahalo.errors import DataError
from mahalo.rows.schema import NUMBERS, Schema

NO_CODES = "none"
_NUMERIC_CODE = re.compile(
    r"(?i)(?:(.+)=)?([+-]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?|inf|infinity))"
)
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class ReadOptions:
    """How to read. Whatever is left at its default is worked out from the file."""

    columns: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    """Columns that stay out of the fit, and that `Batch.text` gives as text."""
    categories: tuple[str, ...] = ()
    """Columns that are categories, whatever their cells look like."""
    takes_categories: Literal["all", "named"] | None = None
    """Whether the job takes every category, or those that `columns` and `categories` name."""
    weights: str | None = None
    """A column that stays out of the fit, and says how much each row counts."""
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip: int | None = None
    header: bool | None = None
    ignore_lines: tuple[int, ...] = ()
    keep_totals: bool = False
    na: tuple[str, ...] = ()
    """Codes for a missing cell: -9, or age=99 for one column. "none" says there are no others."""
    sheet: str | None = None
    patch: int | None = None
    text_suffices: bool = False
    """Whether the job can do without a numeric column."""
    model_columns: tuple[str, ...] | None = None
    """A saved model's columns, if it names any. A file without names gives them by position."""
    model_schema: Schema = NUMBERS
    """Which of a saved model's columns are categories, and their levels."""

    def __post_init__(self) -> None:
        if self.separator is not None:
            separator = _SEPARATOR_NAMES.get(self.separator.lower(), self.separator)
            if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
                raise DataError(
                    f"--separator takes one character, 'tab' or 'space', not {self.separator!r}."
                )
            object.__setattr__(self, "separator", separator)
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
            except (LookupError, ValueError):
                raise DataError(
                    f"--encoding {self.encoding!r} is not a known text encoding."
                ) from None
            object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)
        if self.decimal not in (None, ".", ","):
            raise DataError(f"--decimal takes '.' or ',', not {self.decimal!r}.")
        if self.patch is not None and self.patch < 1:
            raise DataError(f"--patch takes a side of 1 pixel or more, not {self.patch}.")
        if self.skip is not None and self.skip < 0:
            raise DataError(f"--skip takes a number of lines, not {self.skip}.")

    @property
    def codes(self) -> tuple[str, ...]:
        """The codes for a missing cell, without the word "none"."""
        return tuple(code.strip() for code in self.na if code.lower() != NO_CODES)

    @property
    def numeric_codes(self) -> list[tuple[str | None, float]]:
        """The codes that are numbers, each after its column, or None if it holds for all."""
        found = filter(None, map(_NUMERIC_CODE.fullmatch, self.codes))
        return [(code[1], float(code[2].replace(",", "."))) for code in found]

    @property
    def seeks_codes(self) -> bool:
        """Whether an evident code that was not declared is refused."""
        return len(self.codes) == len(self.na)

    def labelled_by(self, column: str | None) -> "ReadOptions":
        """These options, with the label columns if any are named, as in "a" or "a,b"."""
        return self if column is None else replace(self, labels=(column,))

    def to_saved(self) -> dict[str, object]:
        """What a model must remember to read new rows alike. Layout belongs to each file."""
        return {"patch": self.patch, "na": list(self.na)}

    def with_saved(self, saved: Mapping[str, object]) -> "ReadOptions":
        """Add what `to_saved` kept. Every key is optional, and unknown keys are ignored."""
        patch, na = saved.get("patch"), saved.get("na", [])
        if not (
            (patch is None or (type(patch) is int and patch > 0))
            and isinstance(na, list)
            and all(isinstance(code, str) for code in na)
        ):
            raise DataError("The model's reading settings are damaged. Fit and save it again.")
        if patch and self.patch not in (None, patch):
            raise DataError(f"The model was fitted with --patch {patch}, not {self.patch}.")
        return replace(self, patch=patch or self.patch, na=(*na, *self.na))
