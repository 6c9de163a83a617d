"""One page that says what the methods make of a table."""

import functools
from collections.abc import Callable
from importlib.metadata import version
from importlib.resources import files

import jinja2

from mahalo.display import printable
from mahalo.errors import Spelling, worded
from mahalo.report import changes, columns, episodes, grouping, rescaling, suspects
from mahalo.report.actions import actions
from mahalo.report.page import Action, Part, plain_style, writing
from mahalo.report.study import Baseline, Study

__all__ = ["Baseline", "Study", "render", "write"]


def write(study: Study) -> tuple[list[Action], list[Part]]:
    """What to look at first, and each question with its answer or the reason why it has none."""
    writers: list[tuple[str, str, Callable[[Study, Part], None]]] = [
        *[("changes", "What has changed?", changes.changes)] * bool(study.baseline),
        ("columns", "What was read?", columns.reading),
        ("cells", "Which cells seem wrong?", suspects.cells),
        ("rows", "When were the rows unusual, and why?", episodes.alarms)
        if study.ordered
        else ("rows", "Which rows are unusual, and why?", suspects.rows),
        ("groups", "How well do the classes separate?", grouping.classes)
        if study.label
        else ("groups", "Are there clusters?", grouping.clusters),
    ]
    if len(study.numbers):
        writers.append(("rescaling", "Which rescaling describes it best?", rescaling.rescaling))
        writers.append(("normality", "Does one Gaussian describe it?", rescaling.normality))
    parts = {anchor: Part(anchor, question) for anchor, question, _ in writers}
    with plain_style():
        for anchor, _, writer in writers:
            with writing(parts[anchor]):
                writer(study, parts[anchor])
    return actions(study, parts), list(parts.values())


def render(title: str, first: list[Action], parts: list[Part], spell: Spelling) -> str:
    """The page. `spell` writes the options in the library's messages as flags."""
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if hasattr(value, "__html__") else printable(str(value)),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = environment.from_string((files(__name__) / "page.html").read_text("utf-8"))
    reword = functools.partial(worded, spell=spell)
    return template.render(
        title=title, actions=first, parts=parts, reword=reword, version=version("mahalo")
    )
