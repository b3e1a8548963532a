"""What a user is told about one case."""

from dataclasses import dataclass
from typing import Any


class Fields(dict[str, Any]):
    """A dict whose entries can also be read as attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


@dataclass(frozen=True, repr=False)
class Advice:
    """What to find out next for one case, or why to stop, and the prediction so far."""

    item: str | None
    """None once stopped."""
    columns: list[str]
    question: str | None
    ranking: list[Fields]
    """The items on offer, best first, each with `item`, `gain`, `score` and `cost`."""
    prediction: Any
    bought: list[str]
    """Every item taken, free ones and fees too."""
    spent: float
    stop: str | None
    proba: dict[Any, float] | None = None
    std: float | None = None
    prediction_set: list[Any] | None = None
    interval: list[float] | None = None
    """Like `prediction_set`, only from a model that is calibrated for coverage."""
    guarantee: str | None = None
    """What a calibrated model promises, or that the promise no longer applies."""
    explanation: list[Fields] | None = None
    """On request, the likely answers to `item`, each with its `answer`, `label` and `chance`,
    and the `prediction` and `proba` or `std` that it would lead to."""

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON types. Those that this model does not fill are left out."""
        always = ("item", "question", "stop")
        fields = {name: value for name, value in vars(self).items() if value is not None or name in always}
        return _plain(fields | {"ranking": []}) | {"ranking": list(map(dict, self.ranking))}

    def __repr__(self) -> str:
        shown = {name: value for name, value in vars(self).items() if value is not None or name == "item"}
        parts = (f"{name}={value!r}" for name, value in shown.items() if name not in ("ranking", "columns"))
        return f"Advice({', '.join(parts)})"


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(entry) for key, entry in value.items()}
    return list(map(_plain, value)) if isinstance(value, list) else value
