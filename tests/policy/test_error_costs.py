import numpy as np
import pandas as pd
import pytest
from problems import clinic
from screening import Screening

from askwise import AskwiseError
from askwise.policy.mistakes import read_error_costs
from askwise.tasks import ClassTask

TWO = Screening([0.7, 0.3], [[0.3, 0.25, 0.2, 0.1, 0.05], [0.75, 0.8, 0.8, 0.9, 0.95]], [1, 1.5, 2, 4, 9])
FOUR = Screening([0.4, 0.3, 0.2, 0.1], np.random.default_rng(0).uniform(0.03, 0.97, (4, 5)), [1, 2, 1, 3, 2])
TARGET = ClassTask("y", np.array(["no", "yes"]))


@pytest.mark.parametrize("problem", [TWO, FOUR])
@pytest.mark.slow
def test_the_total_cost_is_near_the_optimum(problem):
    ratios = []
    for price, rare in [(2, 1), (20, 1), (60, 1), (300, 1), (10, 10), (50, 20)]:
        costs = price * (1 - np.eye(len(problem.prior)))
        costs[-1] *= rare
        table, confusion, spent = problem.truth(problem.model, error_costs=costs)
        ratios.append(((confusion * costs).sum() + spent) / problem.optimum(costs))
        assert (table["prediction"] == (table.filter(regex="^p_").to_numpy() @ costs).argmin(axis=1)).all()
    assert min(ratios) >= 1 - 1e-9
    assert np.mean(ratios) <= 1.05 and max(ratios) <= 1.2


def test_each_case_is_treated_by_its_own_stake(command, fitted, tmp_path):
    costs = np.array([[0, 1], [3, 0]])
    stakes = [0.5, 10, 200]
    cases = pd.concat([TWO.patterns.assign(amount=stake) for stake in stakes], ignore_index=True)
    table = TWO.model.replay(cases, error_costs=costs, stake="amount")
    for stake in stakes:
        own = table[cases["amount"] == stake].reset_index(drop=True)
        pd.testing.assert_frame_equal(own, TWO.model.replay(TWO.patterns, error_costs=stake * costs))
        assert TWO.model.acquire(lambda _: 1, error_costs=costs, stake=stake).spent == own["cost"].iloc[-1]
    bills = table.groupby(cases["amount"])["cost"].mean().tolist()
    assert bills[0] == 0 < bills[1] < bills[2]

    model, cases = fitted("mixture"), clinic(30, seed=1)[0].assign(amount=np.geomspace(1, 1000, 30).round())
    model.save(tmp_path / "model")
    cases.to_csv(tmp_path / "cases.csv", index=False)
    options = ["--error-costs", '{"yes": 3, "no": 1}', "--stake", "Amount", "-o", tmp_path / "out.csv"]
    assert command("run", tmp_path / "model", tmp_path / "cases.csv", *options)[0] == 0
    expected = model.replay(cases, error_costs={"yes": 3, "no": 1}, stake="amount")["cost"]
    assert pd.read_csv(tmp_path / "out.csv")["cost"].tolist() == expected.tolist()


def test_items_are_ranked_by_the_money_that_they_save():
    """The first test tells two classes apart whose confusion costs nothing."""
    problem = Screening([0.45, 0.45, 0.1], [[0.02, 0.1], [0.98, 0.1], [0.5, 0.9]], [1, 1])
    assert problem.model.advise({}, min_gain=0).item == "t0"
    assert problem.model.advise({}, error_costs=[[0, 0, 20], [0, 0, 20], [100, 100, 0]]).ranking[0].score > 1


@pytest.mark.parametrize(
    "amounts, options, message",
    [
        (5, {"stake": "amount"}, "multiplies error_costs"),
        (5, {"stake": "amuont", "error_costs": {0: 1, 1: 1}}, "Did you mean 'amount'"),
        ([None, *range(31)], {"stake": "amount", "error_costs": {0: 1, 1: 1}}, "stake of row 1 is empty"),
        (5, {"stake": -1, "error_costs": {0: 1, 1: 1}}, "0 or more"),
    ],
)
def test_a_stake_that_cannot_be_used_is_named(amounts, options, message):
    with pytest.raises(AskwiseError, match=message):
        TWO.model.replay(TWO.patterns.assign(amount=amounts), **options)


@pytest.mark.parametrize(("price", "item"), [(27, "t0"), (33, None)])
def test_a_decisive_test_is_bought_only_below_the_cost_of_guessing(price, item):
    problem = Screening([0.7, 0.3], [[1e-6, 0.5], [1 - 1e-6, 0.5]], [price, 1])
    assert problem.model.advise({}, error_costs=[[0, 100], [100, 0]]).item == item


def test_weak_tests_are_bought_only_if_together_they_can_change_the_decision():
    costs = [[0, 1000], [1000, 0]]
    together = Screening([0.8, 0.2], [[0.3] * 5, [0.7] * 5], [1] * 5)
    assert together.model.advise({}, error_costs=costs).item == "t0"
    hopeless = Screening([0.97, 0.03], [[0.4] * 2, [0.6] * 2], [0.01] * 2)
    advice = hopeless.model.advise({}, error_costs=costs)
    assert (advice.item, advice.stop) == (None, "no_gain")
    assert advice.ranking[0].gain > 0


def test_nothing_is_bought_where_one_answer_is_always_the_cheapest():
    table = TWO.model.replay(TWO.patterns, error_costs=[[0, 0], [1e9, 0]])
    assert table["cost"].max() == 0 and (table["prediction"] == 1).all()


@pytest.mark.parametrize(
    "given",
    [
        {"yes": {"no": 500}, "no": {"yes": 50}},
        {("yes", "no"): 500, ("no", "yes"): 50},
        {"yes": 500, "no": 50},
        [[0, 50], [500, 0]],
        pd.DataFrame([[0, 500], [50, 0]], index=["yes", "no"], columns=["yes", "no"]),
    ],
)
def test_every_form_gives_the_same_matrix(given):
    assert read_error_costs(given, TARGET).tolist() == [[0, 50], [500, 0]]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"yes": {"no": 500}}, "predicting 'yes' when the truth is 'no'"),
        ({"yes": -1, "no": 1}, "0 or more"),
        ({"yess": 1, "no": 1}, "Did you mean 'yes'"),
        ({"yes": "much", "no": 1}, "must hold numbers"),
        ([1, 2], "2 by 2"),
    ],
)
def test_mistakes_are_named(given, message):
    with pytest.raises(AskwiseError, match=message):
        read_error_costs(given, TARGET)
