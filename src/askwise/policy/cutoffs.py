"""The thresholds that calibration sets. They act on a model's predictions, in its own scale."""

from dataclasses import asdict, dataclass

import numpy as np

from askwise.arrays import Bools, Floats, Ints, Record


@dataclass(frozen=True)
class Cutoffs:
    stop_at: tuple[float, ...] | None = None
    """Stop once any class reaches its own probability here."""
    flagged: int | None = None
    flag_at: float = 0.5
    """Predict the class `flagged` from this probability up, and the likeliest other class below it."""
    set_at: float | None = None
    """A set holds the classes with at least this probability; an interval, this many deviations."""

    def settled(self, prediction: Floats) -> Bools:
        if self.stop_at is None:
            return np.zeros(len(prediction), bool)
        return np.asarray((prediction >= self.stop_at).any(axis=1))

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
        return cls(**record | {"stop_at": record["stop_at"] and tuple(record["stop_at"])})
