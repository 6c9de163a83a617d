"""Whether the statements on a report's page agree: with each other, and with the table.

The page is read as a colleague would read it, with nothing from the objects that made it.
"""

import contextlib
import io
import json
import math
import re
import shlex
from collections import Counter
from html.parser import HTMLParser

import numpy as np

from mahalo.cli.app import app

# The reader would stop to ask about a code for missing, or about names that are numbers.
READING = ("--na", "none", "--header")
_CELLS = re.compile(r"^[\d,]+ (?:(?:other )?cells? |values? of |rows? ha)")


class Page(HTMLParser):
    """The text of the opening `actions`, and each part's answer, text and tables, by its id."""

    def __init__(self, text):
        super().__init__()
        self.actions, self.answers, self.texts, self.tables, self.commands = [], {}, {}, {}, []
        self.failures, self._part, self._open = [], "header", []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self._part = attributes["id"] if tag == "section" else self._part
        if tag == "table":
            self.tables.setdefault(self._part, []).append([])
        if tag == "tr":
            self.tables[self._part][-1].append([])
        if tag in ("p", "li", "td", "th", "code"):
            self._open.append((attributes.get("class") or "", []))

    def handle_data(self, data):
        if self._open:
            self._open[-1][1].append(data)

    def handle_endtag(self, tag):
        if tag not in ("p", "li", "td", "th", "code"):
            return
        kind, pieces = self._open.pop()
        text = " ".join("".join(pieces).split())
        self.texts[self._part] = f"{self.texts.get(self._part, '')} {text}"
        if tag in ("td", "th"):
            self.tables[self._part][-1][-1].append(text)
        elif tag == "code":
            self.commands.append(text)
        elif tag == "li" and self._part == "header":
            self.actions.append(text)
        elif "answer" in kind:
            self.answers[self._part] = text
            self.failures += [text] * ("failure" in kind)

    def records(self, part):
        names, *lines = self.tables.get(part, [[[]]])[0]
        return [dict(zip(names, line, strict=True)) for line in lines]


def count(pattern, text):
    """The number that the # of a pattern stands for, or 0 if the text does not have it."""
    found = re.search(pattern.replace("#", r"(\d[\d,]*)"), text)
    return int(found[1].replace(",", "")) if found else 0


def figure(text):
    return float(text.replace(",", "").lstrip("<> ").rstrip("%"))


def agreements(page, frame):
    """Pairs of what must hold and whether it does, for a table that the page covers whole."""
    answers, opening = page.answers, " ".join(page.actions)
    lines = {line[0]: line for line in page.tables["columns"][0][1:]}
    yield "every part answers", not page.failures and all(answers.values())
    yield "every figure is drawn", "figure is left out" not in " ".join(page.texts.values())
    yield from _of_columns(page, frame, lines)
    yield from _of_suspects(page, frame, lines)
    clusters, groups = count("^# clusters", answers["groups"]), page.records("groups")
    if clusters:
        sizes = [count("#", group["rows"]) for group in groups]
        yield "the clusters listed are those counted", len(sizes) == min(clusters, 20)
        yield "the clusters hold every row", sum(sizes) == len(frame) or clusters > 20
        yield "the largest cluster is as said", f" {groups[0]['share']} " in answers["groups"]
        for name in re.findall(r"values of (.*?) are about .* times too", opening):
            alone = [group for group in groups if group["what sets it apart"].count("(others") == 1]
            blamed = any(group["what sets it apart"].startswith(f"{name} ") for group in alone)
            repaired = "after the repairs" in page.texts["groups"]
            yield "an error is not offered as a cluster", repaired or not blamed
    apart = "lies apart" in opening or "lies far" in opening
    yield "no group is denied and asserted", not (apart and answers["groups"] == "None found.")
    if "rescaling" not in answers:
        return
    warps = sum(bool(line[5]) for line in lines.values())
    yield "the warps advised are those listed", count("Warp #", answers["rescaling"]) == warps
    if costs := {
        each["family"]: figure(each["about the mean"]) for each in page.records("rescaling")
    }:
        best = set(re.findall(r"[Tt]he (\S+) family", page.texts["rescaling"]))
        yield "one family is best, and has a cost", len(best) <= 1 and best <= set(costs)
        yield "simpler families cost more", sorted(costs.values()) == list(costs.values())
    if tests := page.records("normality"):
        rejected = min(figure(each["p-value"]) for each in tests[:2])
        if rejected != 0.025:  # As printed, it could lie on either side.
            said = answers["normality"].startswith("No:")
            yield "the verdict follows Mardia's p-values", said == (rejected < 0.025)
        against = warps or clusters or apart or "more than chance" in answers["rows"]
        fits = answers["normality"].startswith("It may")
        yield "no Gaussian beside warps, groups or many flags", not (fits and against)


def _of_columns(page, frame, lines):
    yield "the rows are the table's", count("^# row", page.answers["columns"]) == len(frame)
    kinds = (count(f"# columns? of {kind}", page.answers["columns"]) for kind in ("num", "cat"))
    yield "each column has a line", sum(kinds) == len(lines)
    for name, (_, _, values, missing, *_) in lines.items():
        cells = frame[name]
        yield "missing cells are the table's", count("^#", missing) == cells.isna().sum()
        if ends := re.match(r"(\S+) to (\S+) (?:median (\S+)$|\S+ \()", values):
            low, high = map(figure, ends.groups()[:2])
            middle = figure(ends[3]) if ends[3] else cells.median()
            errors = np.array([low - cells.min(), high - cells.max(), middle - cells.median()])
            yield "ranges and medians are the table's", np.abs(errors).max() <= (high - low) / 1000
    incomplete = frame[list(lines)].isna().any(axis=1).sum()
    said = count("missing in # row", " ".join(page.actions))
    yield "incomplete rows are the table's", said == incomplete


def _of_suspects(page, frame, lines):
    opening, cells, rows = " ".join(page.actions), page.records("cells"), page.records("rows")
    wrong = count(", # seems? wrong", page.answers["cells"])
    by_column = Counter({name: count("#", line[4]) for name, line in lines.items()})
    listed = Counter(cell["column"] for cell in cells)
    yield "suspect cells add up over the columns", by_column.total() == wrong
    yield (
        "listed cells are among those counted",
        listed <= by_column and len(cells) == min(wrong, 12),
    )
    likely = count(r"\. # (?:is|are) likelier", page.answers["cells"])
    yield "suspect cells are in the opening", not wrong or any(map(_CELLS.search, page.actions))
    for action in page.actions:
        if found := re.match(
            r"[\d,]+ (other )?cells? (?:is|are) (probably wrong|doubtful)", action
        ):
            sure = count("^#", action) * (found[2] != "doubtful")
            total = count("^#", action) + count("and # more", action)
            agrees = (
                total < wrong and sure <= likely if found[1] else (total, sure) == (wrong, likely)
            )
            yield "the opening counts those cells", agrees
            if not found[1]:
                first = cells[0]
                told = f"{first['column']} is {first['has']} in {first['where']}"
                best = told.replace("'", "") in action.replace("'", "")
                yield (
                    "the opening's cell is the first listed",
                    best or first["chance wrong"] == "> 99%",
                )
    flagged = count("Flagged #", page.answers["rows"])
    if "Flagged" in opening:
        yield "the opening counts those rows", count("Flagged #", opening) == flagged
    if "Ranked" not in page.answers["rows"]:
        yield "listed rows are those flagged", len(rows) == min(flagged, 12)
        yield "listed rows are under the level", all(figure(r["p-value"]) <= 1e-3 for r in rows)
    shared = r"^(\d[\d,]*) (?:rows? ha|values? of (?!.*usual spelling))"
    counts = [count("^#", action) for action in page.actions if re.match(shared, action)]
    if counts:
        yield "findings concern flagged rows", sum(counts) <= flagged
    # Errors come first, and use up their column's suspect cells.
    left = by_column.copy()
    for action in page.actions:
        if found := re.match(r"(\d[\d,]*) values? of (.*?) (?:is|are) ", action):
            size, excused = count("#", found[1]), "well be true" in action
            yield "a finding's cells are suspect, or excused", (left[found[2]] >= size) != excused
            left[found[2]] -= size * (not excused)
        elif "a wild cell" in action:
            yield "a finding's cells are suspect, or excused", wrong or "well be true" in action
    yield (
        "a suspect cell would fit another value",
        all(c["has"] != c.get("would fit") for c in cells),
    )
    yield "nothing is said to be clean beside faults", not (opening.startswith("Nothing") and wrong)
    fitting = {(cell["where"], cell["column"]): cell["would fit"] for cell in cells}
    for line in rows:
        if other := fitting.get((line["where"], line.get("stands out in"))):
            yield "a cell gets one suggestion", other == line["would fit"]
    for line in cells + rows:
        if (column := line.get("column") or line.get("stands out in")) and line.get("has"):
            value = frame[column].iloc[count("line #", line["where"]) - 2]
            if " to " in lines[column][2]:
                yield (
                    "a quoted cell is the table's",
                    math.isclose(figure(line["has"]), value, rel_tol=1e-6),
                )


def repetitions(page):
    """Whether each command under a part gives that part's answer. Run them beside the table."""
    answers = page.answers
    for line in dict.fromkeys(page.commands):
        verb, *words = shlex.split(line)[1:]
        with contextlib.redirect_stdout(said := io.StringIO()), contextlib.suppress(SystemExit):
            app([verb, *words, "--json"], standalone_mode=False)
        yield "every command runs", bool(said.getvalue())
        found = json.loads(said.getvalue() or "{}")
        pairs = {
            "check": (found.get("wrong"), count(", # seems? wrong", answers["cells"])),
            "outliers": (found.get("flagged"), count("Flagged #", answers["rows"])),
            "cluster": (found.get("clusters"), count("^# clusters", answers["groups"]) or 1),
            "compare": (
                len(found.get("warps") or ()),
                count("Warp #", answers.get("rescaling", "")),
            ),
        }
        if verb in pairs:
            yield f"`mahalo {verb}` gives the page's count", pairs[verb][0] == pairs[verb][1]
