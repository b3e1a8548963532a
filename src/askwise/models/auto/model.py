"""The fitted method."""

from dataclasses import dataclass, replace
from typing import Self

from askwise._utils.arrays import Floats, Record
from askwise.catalog.situation import Situation
from askwise.models._planning.plans import Plans
from askwise.models._planning.ranking import ranked
from askwise.models.auto.blend import Blend
from askwise.models.auto.follow_ups import FollowUps
from askwise.models.base import Assessment, Layout, Model, Problem, known_in


@dataclass(frozen=True)
class Auto(Model):
    plans = True
    takes_weights = True
    takes_several = True
    batch = 512

    layout: Layout
    blend: Blend
    partners: FollowUps | None
    mixture_gain_share: float = 0.0
    """The mixture's share in each item's gain. At 1 the mixture also makes the plans."""

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        # Advice needs no PyTorch, which takes seconds to load.
        from askwise.models.auto.fitting import fit_auto

        return cls(**vars(fit_auto(problem)))

    def predict(self, values: Floats) -> Floats:
        return self.blend.predict(values)

    def assess(self, values: Floats, situation: Situation) -> Assessment:
        mixture = self.blend.mixture
        share = self.mixture_gain_share
        if mixture is not None and share == 1:
            return mixture.assess(values, situation)

        # A live case needs its prediction too, so one pass through all members serves both.
        is_live = len(values) == 1
        forward = self.blend.network.forward(values, planning=not is_live)
        plans = Plans.of(forward.plans(), self.layout)
        if mixture is not None and share:
            gain = (1 - share) * plans.gain + share * mixture.gains(values, situation.offer)
            plans = replace(plans, gain=gain)
        if self.partners is not None:
            plans = self.partners.adjusted(plans, situation, known_in(values), self.layout)
        assessment = ranked(plans, situation, self.layout.ordered)
        if not is_live:
            return assessment
        return replace(assessment, prediction=self.blend.predict(values, forward.mean()))

    def to_record(self) -> Record:
        return {
            "blend": self.blend.to_record(),
            "partners": self.partners and self.partners.to_record(),
            "mixture_gain_share": self.mixture_gain_share,
        }

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        partners = record["partners"] and FollowUps.from_record(record["partners"])
        return cls(layout, Blend.from_record(record["blend"], layout), partners, record["mixture_gain_share"])
