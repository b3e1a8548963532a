"""Older records of the methods and of the simulator."""

from itertools import pairwise

import numpy as np

from askwise._utils.arrays import Record
from askwise.models.mixture import Simulator
from askwise.models.mixture.components import Components
from askwise.models.mixture.encoding import Encoding


def upgraded_model(method: str, model: Record, version: int, whole: Record) -> Record:
    """`model` is the record of one method, and `whole` that of the file which holds it."""
    # A method that reads images as a table lies inside the record of `OnPatches`.
    own = model["inner"] if whole["kind"] == "images" and "inner" in model else model
    if method == "auto":
        _upgrade_auto(own)
    elif method == "mixture":
        _upgrade_mixture(own)
    elif method == "panel" and "predictors" not in own:
        _upgrade_panel(own)
    elif method == "acflow":
        _upgrade_flow(own["settings"])
    return model


def upgraded_simulator(whole: Record) -> Record | None:
    """Format 1 had a table of answers in its place, which format 2 kept when such a model was saved again."""
    table = whole.pop("answer_table", None)
    if table:
        return _simulator_of_answers(table, has_classes="labels" in whole["task"]).to_record()
    if not whole["simulator"]:
        return None
    is_category = whole["simulator"]["encoding"].pop("is_category")
    return Simulator.of(Components.from_record(whole["simulator"]), is_category).to_record()


def _upgrade_auto(model: Record) -> None:
    blend = model["blend"]
    if "mixture" not in blend:
        # In format 1 it had no mixture and one target, and its weights did not depend on how much is known.
        blend["mixture"] = None
        blend["std_corrections"] = [blend.pop("widths")]
        for name in ("tree_share", "sharpness"):
            blend[name] = [[0.0], [blend[name]]]
        model["mixture_gain_share"] = 0.0
    follow_ups = model["follow_ups"] = model.pop("partners")
    if follow_ups:
        follow_ups["has_synergy"] = follow_ups.pop("opens")
    model["rival_bonus"] = 1.0
    blend["rival"] = None
    if blend["mixture"]:
        _upgrade_mixture(blend["mixture"])


def _upgrade_mixture(model: Record) -> None:
    for ensemble in model["ensembles"]:
        for mixture in ensemble["mixtures"]:
            del mixture["encoding"]["is_category"]


def _upgrade_panel(model: Record) -> None:
    """In format 1 it had one target, no linear start, and only the mean as the prior of a number."""
    stages = zip(model.pop("boosters"), model.pop("errors")[1:], strict=True)
    model["predictors"] = [[{"booster": booster, "loss": loss, "start": None}] for booster, loss in stages]
    if len(model["prior"]) == 1:
        model["prior"] = np.array([0.0, 1.0])


def _upgrade_flow(settings: Record) -> None:
    """A flow of format 1 had neither bins nor a direct estimate of the class. Format 2 left it as it was."""
    settings["has_direct_estimate"] = "direct_share" in settings
    if not settings["has_direct_estimate"]:
        settings |= {"most_bins": 0, "direct_share": 0.0, "direct_gains": False}


def _simulator_of_answers(table: Record, has_classes: bool) -> Simulator:
    """The table was a mixture of independent binned columns, with the target as its last column.

    The least, the median and the greatest value of each bin become three knots that share a code.
    """
    *columns, target = (np.arange(start, end) for start, end in pairwise(table["starts"]))
    of_class = table["chances"][target] if has_classes else np.ones((1, len(table["weights"])))
    values = np.nan_to_num(np.c_[table["low"], table["typical"], table["high"]])
    is_seen = ~np.isnan(table["low"])
    columns = [bins[is_seen[bins]] if is_seen[bins].any() else bins[:1] for bins in columns]

    counts = np.array([len(bins) for bins in columns])
    codes = np.concatenate([np.arange(count).repeat(3) for count in counts])
    knots = values[np.concatenate(columns)].ravel()
    encoding = Encoding(3 * np.r_[0, counts.cumsum()], knots, codes.astype(float), counts)
    chances = [table["chances"][bins].astype(float) for bins in columns]
    tables = np.tile(np.concatenate([each / each.sum(axis=0) for each in chances]), len(of_class))
    log_priors = np.log(table["weights"] * of_class, dtype=float)[:, None]
    no_variables = np.zeros((0, log_priors.size))
    return Simulator(
        Components(encoding, log_priors, no_variables, np.zeros((0, 0, log_priors.size)), tables), codes
    )
