"""A report as HTML. All text reaches the page through the templates, which escape it."""

from functools import cache
from typing import TYPE_CHECKING

import jinja2
import numpy as np
from markupsafe import Markup

from upslope.core import statistics
from upslope.core.versions import installed_versions
from upslope.reports import charts, wording
from upslope.reports.comparison import LEADERS, Comparison, differing

if TYPE_CHECKING:
    from upslope.reports.result import Report


def render(report: "Report") -> str:
    return _template().render(report=report, writer=installed_versions()["upslope"])


def _verdict(comparison: Comparison) -> Markup:
    """Names are the sentence's only words that are not ours, and `Markup.format` escapes them."""
    return Markup(comparison.verdict(Markup("<b><bdi>{}</bdi></b>").format))


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("upslope.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "charts": charts,
        "wording": wording,
        "statistics": statistics,
        "differing": differing,
        "verdict": _verdict,
        "median": np.median,
        "LEADERS": LEADERS,
    }
    return environment.get_template("page.html")
