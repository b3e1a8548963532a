"""What a user is told about one case."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from askwise.data.spelling import is_null

_ALWAYS_SHOWN = ("item", "question", "stop")
_BY_TARGET = ("prediction", "proba", "std", "prediction_set", "interval", "reasons")
_LISTS_OF_TEXT = frozenset({"columns", "bought", "items", "fees", "warnings", "pending"})
_NESTED = (dict, list)
_NOT_IN_REPR = ("ranking", "columns", "fees", "model_id")
_NOT_IN_REPR_IF_EMPTY = ("warnings", "pending", "withheld")


class Fields(dict[str, Any]):
    """A dict whose entries can also be read as attributes."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


@dataclass(frozen=True, repr=False)
class Advice:
    """What to find out next for one case, or why to stop, and the prediction so far.

    With several targets, `prediction`, `proba`, `std`, `prediction_set` and `interval` are dicts by target.
    Gains, scores and probabilities have nine significant digits.

    Attributes
    ----------
    item : str or None
        What to get next, or None once stopped.
    columns : list of str
        What `item` reveals.
    question : str or None
        What a person is asked for `item`.
    ranking : list of dict
        The items on offer, best first, each with `item`, `gain`, `score` and `cost`. The cost includes
        the fees that are not yet paid.
    prediction : object
        The class or the number.
    bought : list of str
        Every item taken, free ones and fees too.
    spent : float
        The bill for `bought`.
    stop : str or None
        The name of the reason to stop, or None while there is an `item`.
    proba : dict, optional
        The probability of each class.
    std : float, optional
        The standard deviation of a number.
    prediction_set, interval : list, optional
        From a model that is calibrated for coverage.
    guarantee : str, optional
        What a calibrated model promises, or why the promise does not apply to this case.
    explanation : list of dict, optional
        On request, the likely answers to `item`, each with its `answer`, `label` and `chance`, and the
        `prediction` and `proba` or `std` that it would lead to. The chances come from a small mixture model
        of the training table.
    items : list of str
        This round's items, of which `item` is the first. Without rounds it is `item` alone.
    fees : list of str
        The fees that are paid with `items`.
    next_round : int, optional
        With rounds, the `round` to give once `items` are done.
    zone : str, optional
        With `rule_out` or `rule_in`: "low", "high" or "undecided". A case with a warning has none.
    audited : bool, optional
        With `audit`, whether this case buys everything.
    warnings : list of str
        A sentence for each value that lies far outside what training saw, and is not confirmed.
    pending : list of str
        The items that are ordered and billed, and whose results have not come.
    withheld : list of dict
        The items whose condition does not hold, each with `item` and `reason`. Their results are not used.
    reasons : list of dict, optional
        On request, the known items that moved the prediction, largest first, each with `item` and `effect`.
        The effects are Shapley values. They add up to the predicted class's probability, or the predicted
        number, less that of a case of which nothing is known. Several targets give a dict of such lists.
    model_id : str
        The id of the model that gave the advice.

    Examples
    --------
    >>> import askwise, pandas as pd
    >>> cases = pd.DataFrame({"fever": [0, 1] * 20, "age": [30, 30, 60, 60] * 10})
    >>> model = askwise.Classifier(method="tree", baseline=False).fit(cases, ["well", "ill"] * 20)
    >>> model.advise({}).items
    ['fever']
    >>> advice = model.advise({"fever": 1}, confidence=0.9)
    >>> advice.prediction, advice.stop, advice.spent
    ('ill', 'confident', 1.0)
    """

    item: str | None
    columns: list[str]
    question: str | None
    ranking: list[Fields]
    prediction: Any
    bought: list[str]
    spent: float
    stop: str | None
    proba: dict[Any, Any] | None = None
    std: Any = None
    prediction_set: Any = None
    interval: Any = None
    guarantee: str | None = None
    explanation: list[Fields] | None = None
    items: list[str] = field(default_factory=list)
    fees: list[str] = field(default_factory=list)
    next_round: int | None = None
    zone: str | None = None
    audited: bool | None = None
    warnings: list[str] = field(default_factory=list)
    pending: list[str] = field(default_factory=list)
    withheld: list[Fields] = field(default_factory=list)
    reasons: Any = None
    model_id: str | None = field(default=None, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON types. Those that this model and policy do not fill are left out."""
        fields = {}
        for name, value in vars(self).items():
            if name == "ranking":  # It is long and flat, so it is spared the recursion.
                fields[name] = list(map(dict, value))
            elif name in _LISTS_OF_TEXT:
                fields[name] = list(value)
            elif type(value) in _NESTED:
                fields[name] = as_json_types(value)
            elif value is not None or name in _ALWAYS_SHOWN:
                fields[name] = value
        return fields

    def __repr__(self) -> str:
        shown = {name: value for name, value in vars(self).items() if value is not None or name == "item"}
        if len(self.items) <= 1:
            del shown["items"]
        for name in _NOT_IN_REPR_IF_EMPTY:
            if not shown[name]:
                del shown[name]
        parts = (f"{name}={value!r}" for name, value in shown.items() if name not in _NOT_IN_REPR)
        return f"Advice({', '.join(parts)})"


def by_target(advice: Advice) -> dict[str | None, dict[str, Any]]:
    """The fields that tell each target's prediction, by its name. A single target is under None."""
    fields = {name: value for name in _BY_TARGET if (value := getattr(advice, name)) is not None}
    if not isinstance(advice.prediction, dict):
        return {None: fields}
    return {target: {name: value[target] for name, value in fields.items()} for target in advice.prediction}


def as_json_types(value: Any) -> Any:
    """A copy that holds only what JSON can. A date or a duration becomes its text, and NaN becomes None."""
    if isinstance(value, (str, int)) or (type(value) is float and value == value):
        return value
    if isinstance(value, (list, tuple)):
        return list(map(as_json_types, value))
    if isinstance(value, dict):
        return {str(key): as_json_types(entry) for key, entry in value.items()}
    if isinstance(value, float | np.floating):
        return None if value != value else float(str(value))  # The text keeps a float32's 5.7 at 5.7.
    if isinstance(value, np.bool_ | np.integer | np.ndarray) or hasattr(value, "getbands"):
        return np.asarray(value).tolist()
    return None if is_null(value) else str(value)
