"""Levels of a category that are another level, misspelt."""

import re
import unicodedata

import numpy as np

from mahalo.rows.arrays import Floats, Indices
from mahalo.rows.schema import Levels, spelling

# A level with a typing error has at most this share of the rows of the level that was meant.
_RARE = 0.02
# Shorter words differ by one letter, or by their case, too often by design: "Type A", "Aa".
_SHORTEST_CASED, _SHORTEST_TYPED, _SHORTEST_MISTYPED = 3, 4, 6
# A level with fewer rows may as well be the misspelt one.
_FEWEST_INTENDED = 5


def intended(levels: Levels, counts: Floats) -> Indices:
    """For each level, the place of the commoner one that was meant, or else its own."""
    order = np.argsort(-counts, kind="stable").tolist()
    texts = [spelling(level) for level in levels]
    folded = (unicodedata.normalize("NFKC", text).casefold() for text in texts)
    plain = [re.sub(r"[\s_]+", " ", text).strip().rstrip(".") for text in folded]
    meant = np.arange(len(levels))
    for rank, place in enumerate(order):
        for other in order[:rank] if isinstance(levels[place], str) else ():
            rare = counts[other] >= _FEWEST_INTENDED and counts[place] <= max(
                _RARE * counts[other], 1
            )
            if plain[place] == plain[other]:
                cased = texts[place].strip() != texts[other].strip()
                same = rare or not cased or sum(map(str.isalpha, plain[place])) >= _SHORTEST_CASED
            else:
                same = rare and _is_typo(plain[place], plain[other])
            if same and counts[other]:
                meant[place] = meant[other]
                break
    return meant


def _is_typo(text: str, meant: str) -> bool:
    """Whether one letter of a word is lost, added or mistyped, or two have changed places."""
    words, others = text.split(), meant.split()
    changed = [pair for pair in zip(words, others, strict=False) if pair[0] != pair[1]]
    if len(words) != len(others) or len(changed) != 1:
        return "".join(words) == "".join(others)
    word, other = changed[0]
    if len(other) < _SHORTEST_TYPED or not (word + other).isalpha():
        return False
    first = next(
        (at for at, pair in enumerate(zip(word, other, strict=False)) if len(set(pair)) > 1), None
    )
    if first is None:
        return abs(len(word) - len(other)) == 1
    word, rest = word[first:], other[first:]
    exchanged = word == rest[1::-1] + rest[2:]
    mistyped = word[1:] == rest[1:] and len(other) >= _SHORTEST_MISTYPED
    return exchanged or mistyped or word[1:] == rest or word == rest[1:]
