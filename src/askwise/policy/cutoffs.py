"""The thresholds that calibration sets. They act on a model's predictions, in its own scale."""

from dataclasses import asdict, dataclass

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints, Record

_LEAST_WORTH = 1e-12
"""Where a method sees no gain at all, doubt alone decides who goes on."""


@dataclass(frozen=True)
class Cutoffs:
    stop_at: float | None = None
    """Stop once `urgency` is below this."""
    flagged: int | None = None
    flag_at: float = 0.5
    """Predict the class `flagged` from this probability up, and the likeliest other class below it."""
    pivot: float = 0.5
    """The probability of `flagged` at which a case is most in doubt."""
    set_at: float | None = None
    """A set holds the classes with at least this probability; an interval, this many deviations."""

    def settled(self, prediction: Floats, worth: Floats, classes: bool) -> Bools:
        return self.urgency(prediction, worth, classes) < (self.stop_at or 0.0)

    def urgency(self, prediction: Floats, worth: Floats, classes: bool) -> Floats:
        """Doubt about the answer, times the gain per unit of cost of going on.

        Doubt alone would spend the most on cases that nothing can settle.
        """
        if not classes:
            doubt = prediction[..., 1]
        elif self.flagged is None:
            doubt = 1 - prediction.max(axis=-1)
        else:
            proba = prediction[..., self.flagged]
            doubt = np.minimum(proba / self.pivot, (1 - proba) / (1 - self.pivot))
        return np.maximum(doubt, 0.0) * np.maximum(worth, _LEAST_WORTH)

    def decide(self, proba: Floats) -> Ints:
        if self.flagged is None:
            return proba.argmax(axis=1)
        others = np.where(np.arange(proba.shape[1]) == self.flagged, -1.0, proba).argmax(axis=1)
        return np.where(proba[:, self.flagged] >= self.flag_at, self.flagged, others)

    def sets(self, proba: Floats) -> Bools:
        """(cases, classes). A set always holds the likeliest class."""
        assert self.set_at is not None
        return proba >= np.minimum(self.set_at, proba.max(axis=1, keepdims=True))

    def to_record(self) -> Record:
        return asdict(self)

    @classmethod
    def from_record(cls, record: Record) -> "Cutoffs":
        return cls(**record)
