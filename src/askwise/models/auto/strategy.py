"""How `auto` ranks the items: by the planner's plans, in which the mixture and a rival have a say."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from askwise._utils import limits
from askwise._utils.arrays import Bools, Floats, Ints
from askwise.catalog.situation import SLACK, Situation
from askwise.models._planning import DISCOUNT, Plans, ranked
from askwise.models.auto.blend import Blend
from askwise.models.base import Assessment, Layout, best_items, known_in

_FOLLOWERS = 4
_LEAST_SYNERGY = 0.03
"""An item has synergy if it accounts for this share of the gain rates of the items that follow it."""


@dataclass(frozen=True)
class FollowUps:
    """Adapts learned plans to prices and outages that training did not see.

    The planner does not say which items a plan goes on with. So training notes, for each item, the few whose
    gain it most often raises. Their prices and presence stand for those of its plans.
    """

    items: Ints
    """(items, followers)."""
    shares: Floats
    """(items, followers): each follower's share in the rise that the item causes."""
    has_synergy: Bools
    """(items,): whether it ever makes another item worth more. If not, its plans only delay better ones."""

    @classmethod
    def of(cls, raised: Floats, rates: Floats) -> Self:
        """`raised` is (items, items): how much each item raised the next one's gain rate, out of `rates`."""
        items = np.argsort(-raised, axis=1, kind="stable")[:, :_FOLLOWERS]
        totals = raised.sum(axis=1)
        shares = np.take_along_axis(raised, items, axis=1) / (totals[:, None] + SLACK)
        return cls(items, shares, totals >= _LEAST_SYNERGY * rates)

    def adjusted(self, plans: Plans, situation: Situation, known: Bools, layout: Layout) -> Plans:
        """`plans` at the cases' own prices, and with the items that they can have."""
        if situation.catalog.is_flat and not layout.ordered and not self.has_synergy.any():
            return Plans(plans.gain, plans.later_gain[:1], plans.later_cost[:1], plans.leeway)
        may_rank = np.ones((len(plans.later_gain), 1, len(self.has_synergy)), bool)
        may_rank[1:] = self.has_synergy | layout.ordered

        trained = layout.catalog
        unseen = trained.touched(~known)
        lost = unseen & ~situation.remaining
        if layout.ordered:
            lost &= ~trained.passed(trained.touched(known))
        is_repriced = not situation.catalog.same_prices(trained)
        is_changed = lost.any(axis=1, keepdims=True) | is_repriced
        if not np.count_nonzero(is_changed):
            return Plans(plans.gain, plans.later_gain, plans.later_cost, plans.leeway, may_rank)

        old_price = trained.prices(situation.bought)
        # (cases, items, followers): a follower that is already known has no part in a plan.
        shares = self.shares * unseen[:, self.items]
        later_gain = plans.later_gain
        later_cost = plans.later_cost
        if is_repriced:
            before = self._follower_price(shares, old_price)
            later_cost = (
                later_cost * self._follower_price(shares, situation.price) / np.maximum(before, SLACK)
            )
        if not layout.ordered:
            lost_share = (shares * lost[:, self.items]).sum(axis=2) / (shares.sum(axis=2) + self._other_share)
            later_gain = later_gain * (1 - lost_share)
            as_trained = replace(situation, offer=situation.offer | lost, price=old_price)
            may_rank = may_rank & (_beats_shorter_plans(plans, as_trained) | ~is_changed)
        return Plans(plans.gain, later_gain, later_cost, plans.leeway, may_rank)

    @property
    def _other_share(self) -> Floats:
        """(items,): the share of all items that are not among the followers. It is never quite 0."""
        return 1.001 - self.shares.sum(axis=1)

    def _follower_price(self, shares: Floats, price: Floats) -> Floats:
        """(cases, items): the mean price of what follows each item, up to a factor."""
        of_followers = (shares * price[:, self.items]).sum(axis=2)
        return of_followers + self._other_share * price.mean(axis=1, keepdims=True)


def _beats_shorter_plans(plans: Plans, situation: Situation) -> Bools:
    """(lengths, cases, items): whether what follows the item is better than any plan that could start now.

    Other plans only put off a better one, which may now be out of reach. They are no reason to buy.
    """
    best = plans.best(situation, by_total_gain=False)
    best_rate = (best.gain / np.maximum(best.cost, SLACK))[:-1, :, None]
    beats = np.ones(plans.later_gain.shape, bool)
    beats[1:] = DISCOUNT * plans.later_gain[1:] > best_rate * plans.later_cost[1:]
    return beats


@dataclass(frozen=True)
class Strategy:
    """All that a fitted `auto` is made of."""

    layout: Layout
    blend: Blend
    follow_ups: FollowUps | None
    mixture_gain_share: float = 0.0
    """The mixture's share in each item's gain. At 1 the mixture also makes the plans."""
    rival_bonus: float = 1.0
    """The score of the item that the blend's rival would buy next is multiplied by this at the horizon.

    The factor starts near 1, since the planner's gains are at their most exact in the first steps.
    """
    mixture_reach: int = limits.COLUMNS
    """With more items known than this, the mixture has no share in the gains, which it is slow to give."""

    def predict(self, values: Floats) -> Floats:
        return self.blend.predict(values)

    def assess(self, values: Floats, situation: Situation) -> Assessment:
        assessment = self._own_assessment(values, situation)
        if self.blend.rival is None or self.rival_bonus == 1:
            return assessment
        theirs = self.blend.rival.assess(values, situation)
        wanted = situation.offer if theirs.wanted is None else situation.offer & theirs.wanted
        chosen = np.arange(len(values)), np.where(wanted, theirs.score, -1.0).argmax(axis=1)
        score = assessment.score.copy()
        catalog = self.layout.catalog
        step = 1 + (catalog.touched(known_in(values)) & ~catalog.opening).sum(axis=1)
        progress = np.minimum((step / self.layout.horizon) ** 2, 1.5)
        score[chosen] *= self.rival_bonus ** (wanted[chosen] * progress)
        reach = None if assessment.reach is None else assessment.reach + situation.price[chosen]
        # Going on is worth what the next item brings, and not what a better one that is passed over would.
        leads = best_items(score, situation.affordable) == chosen[1]
        is_worse = leads & (assessment.score[chosen] < assessment.worth)
        worth = np.where(is_worse, assessment.score[chosen], assessment.worth)
        outlay = np.where(is_worse, situation.price[chosen], assessment.outlay)
        return replace(assessment, score=score, worth=worth, outlay=outlay, reach=reach)

    def _own_assessment(self, values: Floats, situation: Situation) -> Assessment:
        mixture = self.blend.mixture
        share = self.mixture_gain_share
        if mixture is not None and share == 1:
            return mixture.assess(values, situation)

        # A live case needs its prediction too, so one pass through all members serves both.
        is_live = len(values) == 1
        forward = self.blend.network.forward(values, planning=not is_live)
        plans = Plans.of(forward.plans(), self.layout)
        if mixture is not None and share:
            cases = self.layout.catalog.touched(known_in(values)).sum(axis=1) <= self.mixture_reach
            gain = plans.gain.copy()
            gain[cases] += share * (mixture.gains(values[cases], situation.offer[cases]) - gain[cases])
            plans = replace(plans, gain=gain)
        if self.follow_ups is not None:
            plans = self.follow_ups.adjusted(plans, situation, known_in(values), self.layout)
        assessment = ranked(plans, situation, self.layout.ordered)
        if not is_live:
            return assessment
        return replace(assessment, prediction=self.blend.predict(values, forward.mean()))
