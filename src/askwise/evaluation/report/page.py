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
from askwise.evaluation.report import plots, wording

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("askwise.evaluation.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {
    "wording": wording,
    "version": __version__,
    "zip": zip,
    "last_step": STEPS_SHOWN,
    "resamples": RESAMPLES,
}
_TEMPLATES.filters |= {"amount": amount, "percent": wording.percent, "answer": wording.answer}


def as_html(facts: Record, strips: Sequence[bytes], whole_page: bool) -> str:
    """Without `whole_page`, a fragment whose styles leave the notebook around it alone."""
    charts = {
        "quality": plots.quality(facts),
        "bills": plots.bills(facts),
        "calibration": plots.calibration(facts),
    }
    return _TEMPLATES.get_template("page.html" if whole_page else "report.html").render(
        facts,
        facts=facts,
        charts={name: _embedded(_svg(figure), "svg+xml") for name, figure in charts.items()},
        strips=[_embedded(strip, "png") for strip in strips],
    )


def _svg(figure: Figure) -> bytes:
    file = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "askwise"}):
        figure.savefig(file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return file.getvalue()


def _embedded(picture: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
