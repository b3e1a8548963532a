"""A fitted model as plain data, for `info` and the service."""

from askwise._store.fitted import Fitted
from askwise._utils.arrays import Record
from askwise._utils.text import amount
from askwise.catalog.items import Catalog
from askwise.catalog.name_lists import join_names
from askwise.catalog.price_list import catalog_as_rows


def describe(fitted: Fitted, catalog: Catalog | None = None) -> Record:
    """`catalog` gives today's prices; the default is those of the model's own policy."""
    layout = fitted.layout
    task = fitted.task
    certificate = fitted.certificate
    catalog = fitted.quiet_policy({}).catalog if catalog is None else catalog
    rows = [row | _unset_rules(row) for row in catalog_as_rows(catalog, fitted.schema.names)]
    targets = [
        {"name": part.name, "classes": list(part.labels) or None, "weight": weight}
        for part, weight in zip(task.parts, task.weights.tolist(), strict=True)
    ]
    return {
        "id": fitted.id,
        "method": fitted.settings["method"],
        "task": task.kind,
        "target": task.name,
        "classes": list(task.labels) or None,
        "targets": targets,
        "rows": fitted.settings["rows"],
        "horizon": layout.horizon,
        "ordered": layout.ordered,
        "items": [row for row in rows if row["columns"]],
        "fees": [row for row in rows if not row["columns"]],
        "columns": fitted.schema.describe(),
        "baselines": list(fitted.baselines),
        "static_order": [catalog.names[item] for item in fitted.advisor.static_order],
        "metric": fitted.metric,
        "approximation": fitted.settings.get("approximation"),
        "predictor": fitted.advisor.approved and fitted.advisor.approved.to_record()["kind"],
        "default_policy": _default_policy(fitted),
        "guarantee": None if certificate is None else {"sentence": certificate.sentence, **certificate.facts},
    }


def _default_policy(fitted: Fitted) -> Record | None:
    """What the model does with no stopping option, unless it is calibrated or a protocol."""
    if fitted.certificate is not None or fitted.advisor.model.is_protocol:
        return None
    if fitted.stopping is None:
        return {"options": {}, "sentence": "With no stopping option, it buys everything."}
    expected = fitted.stopping.expected
    style = {"accuracy": ".1%", "auroc": ".3f"}.get(fitted.metric, ".4g")
    name = (
        fitted.metric
        if fitted.metric == "accuracy"
        else fitted.metric.upper().replace("RELATIVE_", "relative ")
    )
    name = "agreement" if name == "accuracy" and fitted.advisor.approved else name
    everything = f"{expected['quality_of_everything']:{style}} for {amount(expected['cost_of_everything'])}"
    if fitted.default_options:
        sentence = (
            f"With no stopping option, it follows mean_cost={expected['cost']:g}. On {expected['rows']:,} "
            f"validation cases the {name} was {expected['quality']:{style}}, where buying everything gave "
            f"{everything} a case."
        )
    else:
        sentence = (
            "With no stopping option, it buys everything, since nothing cheaper was as good. "
            f"On {expected['rows']:,} validation cases the {name} was {everything} a case."
        )
    return {"options": fitted.default_options, "sentence": sentence, **expected}


def _unset_rules(row: Record) -> Record:
    defaults = {"only_if": None, "always": False, "delay": None, "each_round": False}
    return {name: value for name, value in defaults.items() if name not in row}


def catalog_rows(fitted: Fitted) -> list[Record]:
    """The catalog of training, in the form that a user gives it."""
    rows = catalog_as_rows(fitted.layout.catalog, fitted.schema.names)
    return [row | {name: join_names(row[name]) for name in ("columns", "requires")} for row in rows]
