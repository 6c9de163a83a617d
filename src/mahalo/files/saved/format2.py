"""The records of format 2 that differ from today's. All others are read as they are stated now.

A record that only gained fields is listed in `_ADDED`. For one that changed otherwise, or whose
class is gone, its old statement stands here under `formerly`, above a function that takes the
fields and gives today's object. The records that it refers to have become objects by then.
"""

import functools

from mahalo.files.saved.checking import Json
from mahalo.persistence import STATEMENTS, Statement, stated_in

# By record, the value of each field that format 2 lacks, as the header would hold it.
_ADDED: dict[str, dict[str, Json]] = {
    "full": {"root": None},
    "mixture": {"encoding": None},
}

_FORMER: dict[str, Statement] = {}
formerly = functools.partial(stated_in, _FORMER)


def migrate(records: list[Json]) -> tuple[list[Json], dict[str, Statement]]:
    """The records with the fields that they lack, and the statements to read them by."""
    for record in records:
        record["fields"] |= _ADDED.get(record["class"], {})
    return records, STATEMENTS | _FORMER
