"""Brings the record of an older model file up to the present format.

This package is the only code that knows what earlier releases wrote. Where an old model behaved otherwise
than a new one, the migration stores that as an ordinary setting.
"""

from itertools import pairwise

import numpy as np

from askwise._store.overlap import RowSketch
from askwise._utils import limits
from askwise._utils.arrays import Ints, Record
from askwise.models.mixture import Simulator
from askwise.models.mixture.components import Components
from askwise.models.mixture.encoding import Encoding
from askwise.schema.far_values import around, rounded

FORMAT = 3
_FORMAT_1_ORIGIN = {
    "decimal": None,
    "na_is_word": True,
    "percent_is_fraction": True,
    "joins_header_rows": False,
    "joins_instruments": False,
}
"""The first release learned its categories, numbers and names from files that were read in this way."""
_MAY_BE_CLASSES = ["na", "n/a", "null", "unk", "missing", *map(str, (-1, 7, 8, 9, 77, 88, 97, 98, 99, 999))]
"""No earlier format says which outcomes were real, and these were learned as they stood."""


def upgraded(record: Record, version: int) -> Record:
    """`record` was written in the format `version`. It is changed in place."""
    if version == FORMAT:
        return record
    if version == 1:
        _from_format_1(record)
    record["seen_rows"] = _as_sketches(record.pop("fingerprints"), record["settings"]["rows"])
    record["stopping"] = None
    record["approved"] = None
    record["standing_cutoffs"] = {"set_at": None}
    for part in record["task"].get("parts", [record["task"]]):
        _complete_target(part)
    record["catalog"].setdefault("empty_columns", [])
    for entry in record["catalog"]["entries"]:
        entry.setdefault("clauses", [])
    if record["kind"] == "table":
        record["schema"] = upgraded_schema(record["schema"], version)
    record["simulator"] = _upgraded_simulator(record)
    advisors = {"advisor": record["advisor"]} | record["baselines"]
    for name, advisor in advisors.items():
        is_main = name == "advisor"
        if isinstance(advisor, dict) and not (is_main and record["own_method"]):
            method = record["settings"]["method"] if is_main else name
            advisor["model"] = _upgraded_model(method, advisor["model"], record)
    return record


def _as_sketches(hashes: Ints, rows: int) -> list[Record]:
    """Older files hold the distinct hashes of up to 2,000 rows, from which those rows can be recovered."""
    if not len(hashes):
        return []
    sampled = min(rows, 2000)
    sketch = RowSketch.of_hashes(hashes, sampled, pairs=max(0, sampled - len(hashes)))
    share = sampled / rows
    return [
        sketch.to_record() | {"coverage": sketch.coverage * share, "coincidence": sketch.coincidence * share}
    ]


def _complete_target(target: Record) -> None:
    """A number had no ceiling, and in format 1 neither a floor nor a keyed sum."""
    if target.get("dtype") is None:
        target.pop("dtype", None)
        target.pop("labels", None)
        for name in ("floor", "keyed_sum", "ceiling"):
            target.setdefault(name, None)


def _from_format_1(record: Record) -> None:
    """Format 1 had one baseline at most, the panel, no simulator, and only methods of the package."""
    panel = record.pop("baseline")
    record["baselines"] = {} if panel is None else {"panel": panel}
    record["task"] = record.pop("target")
    record["answer_table"] = record.pop("answers")
    record["simulator"] = None
    record["own_method"] = False
    record["standing_options"] = {}


def upgraded_schema(schema: Record, version: int) -> Record:
    for column in schema["columns"]:
        if column["type"] in ("number", "duration"):
            # Only their range was stored, and nothing of their tails.
            column["ends"] = rounded(around(column["min"], column["max"], float(column.get("integer", 0))))
    origin = dict(schema.get("origin", {}))
    if origin.pop("joined", False):
        origin["id_column"] = origin["options"].get("long", ["record_id"])[0]
    if origin.get("decimal") is None:  # Also a model of format 1 that the second release saved again.
        origin |= _FORMAT_1_ORIGIN
    compounds = schema.pop("splits", [])
    return {
        "codebook": [],
        **schema,
        "compounds": compounds,
        "origin": origin,
        "real_outcomes": _MAY_BE_CLASSES,
    }


def _upgraded_model(method: str, model: Record, whole: Record) -> Record:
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


def _upgraded_simulator(whole: Record) -> Record | None:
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
    model["mixture_reach"] = limits.COLUMNS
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
