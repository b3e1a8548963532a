"""`auto` as a method: how it is fitted and stored."""

from typing import Self

from askwise._utils.arrays import Record
from askwise.models.auto.blend import Blend
from askwise.models.auto.strategy import FollowUps, Strategy
from askwise.models.base import Layout, Model, Problem

_SETTINGS = ("mixture_gain_share", "rival_bonus", "mixture_reach")


class Auto(Strategy, Model):
    plans = True
    takes_weights = True
    takes_several = True
    batch = 512

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        return cls.fit_with_early(problem)[0]

    @classmethod
    def fit_with_early(cls, problem: Problem) -> tuple[Self, Self]:
        # Advice needs no PyTorch, which takes seconds to load.
        from askwise.models.auto.fitting import fit_strategy

        final, early = fit_strategy(problem)
        return cls(**vars(final)), cls(**vars(early))

    def to_record(self) -> Record:
        parts = {
            "blend": self.blend.to_record(),
            "follow_ups": self.follow_ups and dict(vars(self.follow_ups)),
        }
        return parts | {name: getattr(self, name) for name in _SETTINGS}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        follow_ups = record["follow_ups"] and FollowUps(**record["follow_ups"])
        blend = Blend.from_record(record["blend"], layout)
        return cls(layout, blend, follow_ups, *(record[name] for name in _SETTINGS))
