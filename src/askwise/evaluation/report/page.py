"""The report as HTML, with every picture inside it and no script."""

import base64
import io
from collections.abc import Sequence

import jinja2
import matplotlib
from matplotlib.figure import Figure

from askwise import __version__
from askwise._utils.arrays import Record
from askwise._utils.text import amount
from askwise.evaluation.behaviour import STEPS_SHOWN
from askwise.evaluation.metrics import RESAMPLES
from askwise.evaluation.report import plots, tables, wording
from askwise.policy.stops import REASONS

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("askwise.evaluation.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {
    "wording": wording,
    "tables": tables,
    "reasons": REASONS,
    "version": __version__,
    "last_step": STEPS_SHOWN,
    "resamples": RESAMPLES,
}
_TEMPLATES.filters |= {
    "amount": amount,
    "percent": wording.percent,
    "answer": wording.answer,
    "curve": wording.CURVES.__getitem__,
}


def as_html(facts: Record, strips: Sequence[bytes], whole_page: bool) -> str:
    charts = {
        "quality": plots.quality(facts),
        "all_curves": plots.all_curves(facts),
        "bills": plots.bills(facts),
        "calibration": plots.calibration(facts),
    }
    return render(
        "report.html",
        f"{facts['target']}: quality against cost" if whole_page else None,
        **facts,
        facts=facts,
        charts={name: as_image(figure) for name, figure in charts.items()},
        strips=[_embedded(strip, "png") for strip in strips],
    )


def render(template: str, title: str | None, /, **values: object) -> str:
    """With a `title`, a whole page. Without, a fragment whose styles leave a notebook around it alone."""
    if title is None:
        return _TEMPLATES.get_template(template).render(values)
    return _TEMPLATES.get_template("page.html").render(values, body=template, title=title)


def as_image(figure: Figure) -> str:
    """The `src` of an `img`."""
    file = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "askwise"}):
        figure.savefig(file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return _embedded(file.getvalue(), "svg+xml")


def _embedded(picture: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
