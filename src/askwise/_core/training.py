"""From a user's data and settings to a `Fitted`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from askwise._core.checks import warn_of_suspects
from askwise._core.fitted import BASELINE, Fitted, layout_of
from askwise._core.imputation import completed
from askwise._utils.arrays import Floats, Ints, Record
from askwise._utils.limits import check_effort, check_seed
from askwise._utils.progress import track
from askwise._utils.splits import folds_of
from askwise.catalog.items import Catalog
from askwise.catalog.patches import patch_catalog
from askwise.catalog.price_list import read_catalog
from askwise.errors import AskwiseError, suggestion, warn
from askwise.models import fit_method, method_named
from askwise.models.base import Model, Problem
from askwise.policy.answers import Answers
from askwise.policy.orders import fit_static_order
from askwise.policy.step import Advisor
from askwise.policy.step_calibration import StepCalibration
from askwise.schema.cases import Schema, fingerprints_of
from askwise.schema.images import ImageSchema, is_images, open_images
from askwise.schema.table import TableSchema, as_frame
from askwise.tasks.target import Target

_FOLDS = 6
_FINGERPRINTS = 2000
_CALIBRATION_ROWS = 600


@dataclass(frozen=True)
class Settings:
    """An estimator's parameters."""

    catalog: Any
    method: str
    horizon: int | None
    ordered: bool
    effort: float
    device: str
    random_state: Any
    patch: int | None
    options: Mapping[str, Any] | None
    baseline: bool

    def __post_init__(self) -> None:
        check_effort(self.effort)
        if self.horizon is not None and not (isinstance(self.horizon, Integral) and self.horizon >= 1):
            raise AskwiseError(f"horizon must be a whole number of items, 1 or more, not {self.horizon!r}.")
        if isinstance(self.random_state, Integral):
            check_seed(self.random_state)
        if self.ordered and not method_named(self.method).takes_ordered:
            raise AskwiseError(
                f"The method {self.method!r} cannot keep to time order. With ordered items, use 'auto'."
            )


def fit(data: Any, labels: Any, settings: Settings, numeric: bool) -> Fitted:
    method = method_named(settings.method)
    read = _read_images if is_images(data) else _read_table
    schema, catalog, values, target, y = read(data, labels, settings, numeric)
    options = _options(
        settings, method.options | (ImageSchema.OPTIONS if isinstance(schema, ImageSchema) else {})
    )
    seed = _seed(settings.random_state)
    rng = np.random.default_rng(seed)
    sample = np.sort(rng.permutation(len(y))[:_FINGERPRINTS])
    parts = np.array_split(sample, math.ceil(len(sample) / 100))
    fingerprints = np.unique(np.concatenate([fingerprints_of(values[rows]) for rows in parts]))
    layout = layout_of(schema, target, catalog, _horizon(settings, len(catalog)), bool(settings.ordered))
    is_table = values.ndim == 2
    if is_table:
        values = completed(values, schema.levels, y, layout.classes, rng)
    fold = folds_of(y, layout.classes, _FOLDS, rng)
    problem = Problem(
        layout,
        values,
        y,
        train=np.flatnonzero(fold > 0),
        valid=np.flatnonzero(fold == 0),
        effort=float(settings.effort),
        seed=seed,
        device=_device(settings.device),
        options=options if is_table else options | {"image": schema.to_record()},
    )
    advisor = _advisor(settings.method, problem, target.scale)
    if layout.ordered and layout.classes:
        advisor = replace(advisor, calibration=_calibration(settings.method, problem, fold))
    baseline = advisor if method.is_fixed else None
    if baseline is None and settings.baseline and is_table:
        plain = replace(
            problem, layout=replace(layout, ordered=False), options=method_named(BASELINE).options
        )
        baseline = _advisor(BASELINE, plain, target.scale)
    answers = Answers.fit(problem) if is_table else None
    facts = {
        "method": settings.method,
        "effort": problem.effort,
        "seed": seed,
        "options": options,
        "rows": len(y),
    }
    return Fitted(schema, target, advisor, facts, baseline, answers, fingerprints)


def _read_table(
    data: Any, labels: Any, settings: Settings, numeric: bool
) -> tuple[Schema, Catalog, Any, Target, Any]:
    if settings.patch is not None:
        raise AskwiseError("patch is for images, and this is a table. Leave it out.")
    frame = as_frame(data)
    kept, target, y = _read_target(labels, len(frame), numeric)
    frame = frame if len(kept) == len(frame) else frame.iloc[kept]
    schema = TableSchema.infer(frame)
    catalog = Catalog.uniform(schema.names)
    if settings.catalog is not None:
        catalog, columns = read_catalog(settings.catalog, schema)
        schema = schema.only(columns)
    cases = schema.encode(frame)
    warn_of_suspects(frame, schema, cases, target, y)
    return schema, catalog, cases.values, target, y


def _read_images(
    data: Any, labels: Any, settings: Settings, numeric: bool
) -> tuple[Schema, Catalog, Any, Target, Any]:
    images = open_images(data)
    kept, target, y = _read_target(images.labels if labels is None else labels, len(images), numeric)
    images = images if len(kept) == len(images) else images[kept]
    options = ImageSchema.OPTIONS | dict(settings.options or {})
    schema = ImageSchema.infer(images, settings.patch, options, method_named(settings.method).default_patch)
    catalog = patch_catalog(schema)
    if settings.catalog is not None:
        raise AskwiseError(
            "Each patch costs 1 when fitting on images. Give other prices afterwards, as catalog=."
        )
    return schema, catalog, schema.training_values(images), target, y


def _read_target(labels: Any, count: int, numeric: bool) -> tuple[Ints, Target, Any]:
    name = getattr(labels, "name", None)
    kept, labels = recorded_labels(labels, count)
    if len(kept) < 2:
        raise AskwiseError(f"Fitting needs 2 rows or more with a target, and there is {len(kept)} sample.")
    target = Target.infer(labels, "y" if name is None else str(name), numeric)
    return kept, target, target.encode(labels)


def recorded_labels(labels: Any, count: int) -> tuple[Ints, Any]:
    """The rows whose target is not empty, and their labels."""
    from sklearn.utils.validation import column_or_1d

    if labels is None:
        raise AskwiseError(
            "This requires y to be passed, but the target y is None. Give each case's outcome."
        )
    if not hasattr(labels, "iloc") or labels.ndim != 1:
        labels = column_or_1d(labels, warn=True)
    if len(labels) != count:
        raise AskwiseError(
            f"There are {count} cases and {len(labels)} targets. Give one target for each case."
        )
    kept = np.flatnonzero(Target.recorded(labels))
    if len(kept) == count:
        return kept, labels
    warn(f"{count - len(kept)} of {count} rows have no target and are left out.")
    return kept, getattr(labels, "iloc", labels)[kept]


def _options(settings: Settings, defaults: Record) -> Record:
    for name in settings.options or {}:
        if name not in defaults:
            hint = suggestion(name, defaults) if defaults else "It takes none."
            raise AskwiseError(f"The method {settings.method!r} has no option {name!r}. {hint}")
    return defaults | dict(settings.options or {})


def _seed(random_state: Any) -> int:
    from sklearn.utils import check_random_state

    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))


def _horizon(settings: Settings, items: int) -> int:
    if settings.horizon is not None:
        return min(items, int(settings.horizon))
    return min(items, 64 if settings.ordered else min(30, max(10, round(math.sqrt(items)))))


def _device(asked: str) -> str:
    import torch

    kind = str(asked).partition(":")[0]
    if kind not in ("auto", "cpu", "cuda", "mps"):
        raise AskwiseError(f"There is no device {asked!r}. Choose from 'auto', 'cpu', 'cuda' and 'mps'.")
    if kind in ("cuda", "mps") and not getattr(torch, kind).is_available():
        raise AskwiseError(f"PyTorch finds no {kind} device here. Use the device 'cpu'.")
    return str(asked) if kind != "auto" else "cuda" if torch.cuda.is_available() else "cpu"


def _advisor(method: str, problem: Problem, scale: float) -> Advisor:
    model = fit_method(method, problem)
    rows = np.random.default_rng(problem.seed).permutation(len(problem.target))[: min(model.batch, 512)]
    return Advisor(model, fit_static_order(model, problem.values[np.sort(rows)]), scale)


def _calibration(method: str, problem: Problem, fold: Ints) -> StepCalibration:
    """Cross-fit: further models, each without one fold, predict it until there are rows enough."""
    predictions, held = [], []
    count = min(3, fold.max() + 1, math.ceil(_CALIBRATION_ROWS / len(problem.valid)))
    for number in track(range(count), "Calibrating each step"):
        rest, rows = np.flatnonzero(fold != number), np.flatnonzero(fold == number)[:5000]
        valid = (
            folds_of(problem.target[rest], problem.layout.classes, _FOLDS, np.random.default_rng(number)) == 0
        )
        train = ~valid if len(rest) > 1 else valid
        smaller = replace(problem, values=problem.values[rest], target=problem.target[rest])
        model = fit_method(method, replace(smaller, train=np.flatnonzero(train), valid=np.flatnonzero(valid)))
        predictions.append(_by_step(model, problem.values[rows]))
        held.append(rows)
    return StepCalibration.fit(np.concatenate(predictions, axis=1), problem.target[np.concatenate(held)])


def _by_step(model: Model, values: Floats) -> Floats:
    """(steps + 1, cases, classes): the prediction from each number of consecutive steps."""
    catalog = model.layout.catalog
    position = np.where(catalog.given_free, 0, np.cumsum(~catalog.given_free))
    predictions = []
    for known in catalog.columns_of(position <= np.arange(position.max() + 1)[:, None]):
        seen = values.copy()
        seen[:, ~known] = np.nan
        parts = range(0, len(seen), model.batch)
        predictions.append(np.concatenate([model.predict(seen[n : n + model.batch]) for n in parts]))
    return np.stack(predictions)
