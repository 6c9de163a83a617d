"""One page that says what the methods make of a table."""

import functools
from importlib.metadata import version
from importlib.resources import files

import jinja2

from mahalo.display import printable
from mahalo.errors import Spelling, worded
from mahalo.report import episodes, grouping, overview, unusual
from mahalo.report.page import Part, plain_style, writing
from mahalo.report.study import Study

__all__ = ["Study", "render", "write_parts"]


def write_parts(study: Study) -> list[Part]:
    """The five questions, each with its answer or the reason why there is none."""
    writers = {
        "What was read?": overview.reading,
        "Which rescaling describes it best?": overview.rescaling,
        "Does one Gaussian describe it?": unusual.adequacy,
    }
    if study.ordered:
        writers["When were the rows unusual, and why?"] = episodes.alarms
    else:
        writers["Which rows are unusual, and why?"] = unusual.rows
    if study.label is None:
        writers["Are there clusters?"] = grouping.clusters
    else:
        writers["How well do the classes separate?"] = grouping.classes
    parts = [Part(question) for question in writers]
    with plain_style():
        for part, write in zip(parts, writers.values(), strict=True):
            with writing(part):
                write(study, part)
    return parts


def render(title: str, parts: list[Part], spell: Spelling) -> str:
    """The page. `spell` writes the options in the library's messages as flags."""
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(str(value)),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = environment.from_string((files(__name__) / "page.html").read_text("utf-8"))
    reword = functools.partial(worded, spell=spell)
    return template.render(title=title, parts=parts, reword=reword, version=version("mahalo"))
