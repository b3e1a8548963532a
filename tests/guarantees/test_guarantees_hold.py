"""Over 200 draws of the calibration rows, a 95% guarantee fails at most 18 times and is seldom refused."""

import numpy as np
import pandas as pd
import pytest
from problems import clinic
from scipy import stats
from screening import FIRES, PRICES, Screening

import askwise
from askwise.guarantees import bounds

pytestmark = pytest.mark.slow
DRAWS, MOST_FAILURES = 200, 18
FEWER_DRAWS, MOST_OF_FEWER = 80, 9
"""A true rate of 5% passes either limit more than 99 times in 100."""
COMMON, RARE = Screening([0.6, 0.4]), Screening([0.98, 0.02])


def simulate(model, draw, measure, draws=DRAWS, **goal):
    """`measure` of each certified model, as columns."""
    measured, found = {}, []
    for seed in range(draws):
        try:
            cases, y, *weights = draw(seed)
            certified = model.calibrate(cases, y, sample_weight=next(iter(weights), None), **goal)
        except askwise.AskwiseError:
            continue
        certificate = certified.fitted_.certificate
        key = certificate.cutoffs, *map(certificate.options.get, ("budget", "rule_out", "rule_in"))
        if key not in measured:
            measured[key] = measure(certified)
        found.append(measured[key])
    assert len(found) >= 0.8 * draws
    return np.array(found).T


def screened(problem, rows, **goal):
    """The true error, sensitivity, false alarms and mean cost of each certified policy."""

    def measure(model):
        _, confusion, cost = problem.truth(model)
        return 1 - np.trace(confusion), *(confusion[::-1, 1] / problem.prior[::-1]), cost

    return simulate(problem.model, lambda seed: problem.draw(rows, seed), measure, **goal)


def cheapest_confidence(problem, max_error):
    results = [problem.truth(problem.model, confidence=level) for level in np.linspace(0.61, 0.99, 39)]
    return min(cost for _, confusion, cost in results if 1 - np.trace(confusion) <= max_error)


def test_max_error_holds_at_a_cost_near_the_least_that_the_rows_could_prove():
    error, _, _, cost = screened(COMMON, 400, max_error=0.06)
    assert (error > 0.06).sum() <= MOST_FAILURES
    provable = bounds.most_failures(400, 0.06, 0.05) / 400
    assert cost.mean() <= 1.1 * cheapest_confidence(COMMON, provable)


def test_sensitivity_holds_at_two_percent_prevalence_without_buying_or_flagging_all():
    _, found, false_alarms, cost = screened(RARE, 1500, sensitivity=0.8, positive=1)
    assert (found < 0.8).sum() <= MOST_FAILURES
    assert np.quantile(false_alarms, 0.9) <= 0.03
    assert cost.mean() <= sum(PRICES) / 3


def test_sensitivity_and_its_cap_hold_together():
    _, found, false_alarms, cost = screened(COMMON, 400, sensitivity=0.88, positive=1, max_false_alarms=0.15)
    assert ((found < 0.88) | (false_alarms > 0.15)).sum() <= MOST_FAILURES
    assert cost.mean() <= sum(PRICES) / 4


def test_mean_cost_holds_and_beats_the_same_budget_for_every_case():
    error, _, _, cost = screened(COMMON, 400, mean_cost=9)
    assert (cost > 9).sum() <= MOST_FAILURES
    assert cost.mean() >= 0.8 * 9
    assert error.mean() <= 0.6 * (1 - np.trace(COMMON.truth(COMMON.model, budget=9)[1]))


def test_sets_cover_and_are_nearly_as_small_as_from_buying_everything():
    problem = Screening([0.5, 0.3, 0.2], np.random.default_rng(0).uniform(0.05, 0.95, (3, 7)), [1] * 7)

    def measure(model):
        table, _, cost = problem.truth(model)
        sets = table["prediction_set"].str.get_dummies().to_numpy()
        return (problem.joint * sets).sum(), problem.joint.sum(axis=1) @ sets.sum(axis=1), cost

    covered, size, cost = simulate(problem.model, lambda seed: problem.draw(400, seed), measure, coverage=0.9)
    assert (covered < 0.9).sum() <= MOST_FAILURES
    joint = problem.joint
    posterior = joint / joint.sum(axis=1, keepdims=True)
    every = [posterior >= np.minimum(at, posterior.max(axis=1)[:, None]) for at in np.linspace(0, 0.5, 200)]
    least = min(joint.sum(1) @ sets.sum(1) for sets in every if (joint * sets).sum() >= covered.mean())
    assert size.mean() <= 1.15 * least
    assert cost.mean() <= 0.75 * 7


def test_the_two_zones_hold_together_and_leave_few_cases_undecided():
    def measure(model):
        table, _, _ = COMMON.truth(model)
        given_class = COMMON.joint / COMMON.prior
        shares = {zone: given_class.T @ (table["zone"] == zone) for zone in ("low", "undecided", "high")}
        return shares["low"][1], shares["high"][0], shares["undecided"] @ COMMON.prior

    goal = {"max_positives_low": 0.08, "max_negatives_high": 0.08, "positive": 1, "draws": FEWER_DRAWS}
    low, high, undecided = simulate(COMMON.model, lambda seed: COMMON.draw(400, seed), measure, **goal)
    assert ((low > 0.08) | (high > 0.08)).sum() <= MOST_OF_FEWER
    assert min(low.mean(), high.mean()) >= 0.02 and undecided.mean() <= 0.05


def test_coverage_holds_in_each_class():
    problem = Screening([0.85, 0.15], [[0.3] * 4, [0.7] * 4], [1] * 4)

    def measure(model):
        sets = problem.truth(model)[0]["prediction_set"].str.get_dummies().to_numpy()
        return *((problem.joint * sets).sum(axis=0) / problem.prior), problem.joint.sum(axis=1) @ sets.sum(
            axis=1
        )

    *covered, size = simulate(
        problem.model,
        lambda seed: problem.draw(1000, seed),
        measure,
        FEWER_DRAWS,
        coverage=0.75,
        by_class=True,
    )
    assert (np.min(covered, axis=0) < 0.75).sum() <= MOST_OF_FEWER
    assert size.mean() <= 1.5


def test_with_weights_the_error_holds_in_the_population_that_they_stand_for():
    """The sample is mostly of the easy class, so that a calibration which ignored the weights would fail."""
    sampled = Screening([0.9, 0.1])

    def draw(seed):
        cases, y = sampled.draw(1200, seed)
        return cases, y, (COMMON.prior / sampled.prior)[y]

    def measure(model):
        return [1 - np.trace(COMMON.truth(model)[1])]

    (error,) = simulate(COMMON.model, draw, measure, FEWER_DRAWS, max_error=0.1)
    assert (error > 0.1).sum() <= MOST_OF_FEWER


@pytest.mark.parametrize(
    "goal",
    [
        {"max_error": 0.2},
        {"sensitivity": 0.85, "positive": 1},
        {"mean_cost": 6},
        {"coverage": 0.9},
        {"max_positives_low": 0.12, "positive": 1},
    ],
    ids=lambda goal: next(iter(goal)),
)
def test_a_promise_by_subgroup_holds_in_each_where_the_plain_one_does_not(goal):
    """At a quarter of the sites the cheap tests say much less than the model believes."""
    muddled = np.array(FIRES)
    muddled[:, :2] = [[0.45, 0.45], [0.55, 0.55]]
    sites = [COMMON, Screening(COMMON.prior, muddled)]

    def is_broken(site, model):
        table, confusion, cost = site.truth(model)
        if "coverage" in goal:
            return (site.joint * table["prediction_set"].str.get_dummies().to_numpy()).sum() < 0.9
        if "max_positives_low" in goal:
            return site.joint[:, 1] @ (table["zone"] == "low") / site.prior[1] > 0.12
        if "sensitivity" in goal:
            return confusion[1, 1] / site.prior[1] < 0.85
        return cost > 6 if "mean_cost" in goal else 1 - np.trace(confusion) > 0.2

    def draw(seed):
        (easy, y), (hard, more) = sites[0].draw(900, seed), sites[1].draw(300, seed)
        return pd.concat([easy.assign(site="a"), hard.assign(site="b")]), np.r_[y, more]

    def measure(model):
        return [any(is_broken(site, model) for site in sites)]

    assert simulate(COMMON.model, draw, measure, FEWER_DRAWS, by="site", **goal).sum() <= MOST_OF_FEWER
    assert simulate(COMMON.model, draw, measure, 10, **goal).sum() >= 3


def test_intervals_cover():
    X, _, y = clinic(1200, seed=1)
    X = X[["age", "cholesterol", "ultrasound", "biopsy"]]
    model = askwise.Regressor(method="tree", horizon=3, baseline=False).fit(X[:600], y[:600])
    X, y = X[600:], y[600:]

    def draw(seed):
        rows = np.random.default_rng(seed).integers(len(y), size=200)
        return X.iloc[rows], y.iloc[rows]

    def measure(certified):
        table = certified.replay(X)
        return [y.between(table["lower"], table["upper"]).mean()]

    (covered,) = simulate(model, draw, measure, coverage=0.8)
    assert (covered < 0.8).sum() <= MOST_FAILURES
    assert covered.mean() <= 0.88


@pytest.mark.parametrize("share", [0.02, 0.2, 0.7])
def test_the_bet_on_the_mean_is_seldom_won_where_the_claim_is_false(share):
    """Costs of 0 or 1 spread the most, and their chance of winning can be summed exactly."""
    rows, dear = 300, np.arange(301)
    stakes = bounds.stakes_for(share, 1.0, rows, 0.05)[:, None]
    won = bounds.bets_won(
        dear * np.log1p(stakes * (share - 1)) + (rows - dear) * np.log1p(stakes * share), 0.05
    )
    assert 0 < stats.binom.pmf(dear, rows, share) @ won <= 0.05


def test_binomial_bounds_agree_with_known_values():
    assert bounds.rows_needed(0.05, 0.05) == 59
    assert [bounds.most_failures(rows, 0.05, 0.05) for rows in (0, 58, 59, 92, 93)] == [-1, -1, 0, 0, 1]
    assert bounds.proven_rate(3, 50, 0.05) == pytest.approx(stats.beta.ppf(0.95, 4, 47))
    rows = bounds.rows_needed(0.05, 0.05, 0.03)
    assert 0.8 <= stats.binom.cdf(bounds.most_failures(rows, 0.05, 0.05), rows, 0.03) <= 0.85


def test_a_failed_test_ends_the_sequence_until_one_with_a_risk_of_its_own():
    p_values = np.array([0.03, 0.5, 0.001, 0.005, 0.009, 0.02])
    assert bounds.last_passed(p_values, np.array([0.05, 0, 0, 0, 0, 0])) == 0
    assert bounds.last_passed(p_values, np.array([0.04, 0, 0, 0.01, 0, 0])) == 4
    assert bounds.last_passed(p_values, np.array([0.02, 0, 0, 0, 0, 0])) is None
