"""LightGBM, with the settings that every use here shares. Only a fit imports it."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from scipy import special

from askwise._utils.arrays import Floats, Ints, Record
from askwise._utils.lazy import lazy

if TYPE_CHECKING:
    import lightgbm as lgb

WIDE = 300
"""With more columns than this, each tree sees a sample of them."""
_BOTH_SIGNS = np.array([-1.0, 1.0])

Folds = Sequence[tuple[Ints, Ints]]
"""For each fold, the rows to learn from and the rows held out."""


def settings(classes: int, seed: int, **more: Any) -> Record:
    objective = {0: {"objective": "l2"}, 2: {"objective": "binary"}}.get(
        classes, {"objective": "multiclass", "num_class": classes, "max_delta_step": 3.0}
    )
    fixed = {"verbose": -1, "num_threads": 1, "deterministic": True, "force_col_wise": True, "lambda_l2": 1.0}
    # By default a group of categories needs 100 rows, so that on a small table they would never be split.
    fixed |= {"min_data_per_group": more.get("min_data_in_leaf", 20), "max_cat_to_onehot": 8}
    return objective | fixed | {"seed": seed % 2**31, "feature_pre_filter": False} | more


def dataset(values: Floats, target: Any, levels: Ints, **more: Any) -> "lgb.Dataset":
    import lightgbm as lgb

    categories = np.flatnonzero(levels > 2).tolist()
    return lgb.Dataset(values, target, categorical_feature=categories, free_raw_data=False, **more)


class Tuned(NamedTuple):
    settings: Record
    rounds: int
    loss: float
    """On the held-out rows."""
    of_folds: list["lgb.Booster"]
    """The booster that each fold learned. It predicts with `rounds` rounds."""


def tuned(data: "lgb.Dataset", folds: Folds, classes: int, seed: int, effort: float, **more: Any) -> Tuned:
    """The settings and the number of rounds with the least held-out loss on `folds`."""
    import lightgbm as lgb

    count, width = data.data.shape  # type: ignore[union-attr]
    rate = min(0.3, (0.2 if classes > 5 else 0.1) / min(1.0, effort) ** 0.5)
    most = int(np.clip(effort * (2000 / classes if classes > 5 else 500), 15, 1500))
    shared = {"learning_rate": rate, "min_data_in_leaf": int(np.clip(count // 15, 1, 20))}
    shared |= {"max_bin": 255 if width < 100 else 31}
    shared |= ({"feature_fraction": 0.2} if width > WIDE else {}) | more
    results = []
    for leaves in (31,) if classes > 5 and count > 5000 else (4, 31):
        tried = settings(classes, seed, num_leaves=leaves, **shared)
        stopping = lgb.early_stopping(round(1.5 / rate), verbose=False, min_delta=1e-5)
        found: Record = lgb.cv(tried, data, most, list(folds), callbacks=[stopping], return_cvbooster=True)
        of_folds = found.pop("cvbooster").boosters
        curve = np.array(next(iter(found.values())))
        rounds = int(curve.argmin()) + 1
        for booster in of_folds:
            booster.best_iteration = rounds
        results.append(Tuned(tried, rounds, float(curve.min()), of_folds))
    best = min(results, key=lambda result: result.loss)
    return best._replace(of_folds=[booster.free_dataset() for booster in best.of_folds])


def outputs(booster: "lgb.Booster", values: Floats, classes: int) -> Floats:
    """(cases, classes) of probabilities, or (cases, 1) of means."""
    found = np.asarray(booster.predict(values, num_threads=1)).reshape(
        len(values), classes if classes > 2 else 1
    )
    return np.concatenate([1 - found, found], axis=1) if classes == 2 else found


def trained(
    settings: Record, data: "lgb.Dataset", rounds: int, valid: "lgb.Dataset | None" = None
) -> "lgb.Booster":
    """With `valid`, the trees stop growing once their loss on it has stopped falling."""
    import lightgbm as lgb

    if valid is None:
        return lgb.train(settings, data, rounds)
    stopping = lgb.early_stopping(round(2 / settings["learning_rate"]), verbose=False, min_delta=2e-5)
    return lgb.train(settings, data, rounds, [valid], callbacks=[stopping])


@dataclass(frozen=True, eq=False)
class Forest:
    """A booster as a model keeps it. It is unpacked when it first predicts."""

    packed: Ints
    """LightGBM's text, compressed."""

    @classmethod
    def of(cls, booster: "lgb.Booster") -> Self:
        return cls(np.frombuffer(zlib.compress(booster.model_to_string().encode(), 1), np.uint8))

    def outputs(self, values: Floats, classes: int) -> Floats:
        """As the function `outputs`."""
        margins = self._margins(np.array(values, float, order="C"), classes if classes > 2 else 1)
        if classes == 2:
            return special.expit(margins * _BOTH_SIGNS)
        return special.softmax(margins, axis=1) if classes else margins

    @lazy
    def _margins(self) -> Callable[[Floats, int], Floats]:
        from askwise.models._forest import margins, read_nodes

        return partial(margins, read_nodes(zlib.decompress(self.packed.tobytes()).decode()))
