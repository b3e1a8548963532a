"""The thresholds that calibration sets. They act on a model's predictions, in its own scale."""

from dataclasses import asdict, dataclass

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise.tasks import Task

_LEAST_WORTH = 1e-12
"""Where a method sees no gain at all, uncertainty alone decides which cases go on."""


@dataclass(frozen=True)
class Cutoffs:
    stop_at: float | None = None
    """Stop once `urgency` is below this."""
    flagged: int | None = None
    flag_at: float = 0.5
    """Predict the class `flagged` from this probability up, and the likeliest other class below it."""
    pivot: float = 0.5
    """The probability of `flagged` at which a case is most uncertain."""
    set_at: float | tuple[float, ...] | None = None
    """A set holds the classes with at least this probability, which may be given for each class.
    An interval reaches this many standard deviations to each side."""

    def settled(self, prediction: Floats, worth: Floats, task: Task) -> Bools:
        return self.urgency(prediction, worth, task) < (self.stop_at or 0.0)

    def urgency(self, prediction: Floats, worth: Floats, task: Task) -> Floats:
        """The uncertainty of the answer, times the gain per unit of cost of going on.

        Uncertainty alone would spend the most on cases that nothing can settle.
        """
        if self.flagged is None:
            uncertainty = task.expected_error(prediction)
        else:
            proba = prediction[..., self.flagged]
            uncertainty = np.minimum(proba / self.pivot, (1 - proba) / (1 - self.pivot))
        return np.maximum(uncertainty, 0.0) * np.maximum(worth, _LEAST_WORTH)

    def decide(self, proba: Floats) -> Ints:
        """The class to predict, for a single target."""
        if self.flagged is None:
            return proba.argmax(axis=1)
        is_flagged = np.arange(proba.shape[1]) == self.flagged
        likeliest_other = np.where(is_flagged, -1.0, proba).argmax(axis=1)
        return np.where(proba[:, self.flagged] >= self.flag_at, self.flagged, likeliest_other)

    def to_record(self) -> Record:
        return asdict(self)

    @classmethod
    def from_record(cls, record: Record) -> "Cutoffs":
        fields = dict(record)
        if isinstance(fields["set_at"], list):
            fields["set_at"] = tuple(fields["set_at"])
        return cls(**fields)
