"""The flow and the partial VAE against problems whose answers are known. The fits are short."""

import functools

import numpy as np
import pandas as pd
import pytest
import torch
from problems import clinic
from scipy import integrate, stats
from truth import Joint

import askwise
from askwise.catalog.items import Catalog
from askwise.models import method_named
from askwise.models._generative.normal_scores import quasi_uniform
from askwise.models._generative.scored import Conditioning
from askwise.models.acflow.flow import Gaussian
from askwise.models.acflow.information import Hypotheses, information, predicted_information
from askwise.models.base import Layout, Problem

pytestmark = pytest.mark.slow

BOTH = pytest.mark.parametrize("name", ["acflow", "eddi"])
TRAINING_ROWS = 4000 * 5 / 6
PAIR = pd.DataFrame({"item": ["a", "b", "noise", "pair"], "cost": 1, "columns": ["", "", "", "a|b"]})


def gains(model, known):
    return {entry["item"]: entry["gain"] for entry in model.advise(known).to_dict()["ranking"]}


@functools.cache
def linear(name):
    """a and b are y plus noise, of variance 0.5 and 2 where that of y is 1."""
    y, first, second, noise = np.random.default_rng(0).normal(size=(4, 4000))
    X = pd.DataFrame({"a": y + 0.5**0.5 * first, "b": y + 2**0.5 * second, "noise": noise})
    return askwise.Regressor(PAIR, name, effort=0.1, options={"samples": 128}, baseline=False).fit(
        X, pd.Series(100 + 10 * y, name="y")
    )


@functools.cache
def skewed(name):
    """One case in five is ill. That raises a by 2, and the chance of a red b from 0.2 to 0.8."""
    rng = np.random.default_rng(0)
    ill = rng.random(4000) < 0.2
    b = np.where(rng.random(4000) < 0.2 + 0.6 * ill, "red", "green")
    X = pd.DataFrame({"a": 2 * ill + rng.normal(size=4000), "b": b, "noise": rng.normal(size=4000)})
    return askwise.Classifier(PAIR, name, effort=0.1, baseline=False).fit(X, pd.Series(ill, name="ill"))


@pytest.mark.parametrize("spread", [0.4, 1.0, 3.0])
def test_the_estimate_of_information_is_close_given_the_true_densities(spread):
    y = torch.tensor(stats.norm.ppf((np.arange(128) + 0.5) / 128)).view(16, 8).mean(1)[:, None]
    target, noise = Hypotheses(torch.full_like(y, 1 / 16), y), quasi_uniform(32, 3, 0)
    drawn = target.drawn(noise[:, 0])
    x = y[drawn, 0] + spread * torch.special.ndtri(noise[:, 2:])
    found = information(-0.5 * ((x[:, None] - y) / spread) ** 2, target.prior, drawn)
    assert float(found) == pytest.approx(0.5 * np.log1p(spread**-2), rel=0.06)


@pytest.mark.parametrize("rare", [0.5, 0.02])
def test_the_estimate_of_information_is_close_given_the_true_posterior(rare):
    prior = torch.tensor([[1 - rare], [rare]], dtype=torch.float64)
    noise = quasi_uniform(256, 3, 0)
    drawn = Hypotheses(prior, prior).drawn(noise[:, 0])
    x = 2 * drawn + torch.special.ndtri(noise[:, 2:])
    posterior = (prior.log() - (x[:, None] - torch.tensor([[0], [2]])) ** 2 / 2).softmax(1)

    def entropy_after(x):
        joint = stats.norm.pdf(x, [0, 2]) * [1 - rare, rare]
        return joint.sum() * stats.entropy(joint)

    expected = stats.entropy([1 - rare, rare]) - integrate.quad(entropy_after, -6, 8)[0]
    assert float(predicted_information(posterior, prior, drawn)) == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("numeric", [False, True])
def test_the_cells_of_a_case_add_up_to_its_summary(fitted, numeric):
    held = fitted("acflow", numeric).fitted_
    model = held.advisor.model
    z, known = model._state(held.schema.encode(clinic(50, seed=3, empty=0.3)[0]).values)
    z[0], z[1] = -6, 6
    cells = model.net.encoder.of_cells(z, torch.arange(z.shape[1]))
    torch.testing.assert_close((cells * known[..., None]).sum(1), model.net.encoder(z, known))


@pytest.mark.parametrize(
    ("known", "before", "after"),
    [
        ({}, 1, {"a": 3, "b": 1.5, "noise": 1, "pair": 3.5}),
        ({"a": 0.5}, 3, {"b": 3.5, "noise": 3, "pair": 3.5}),
    ],
)
def test_gains_for_a_number_match_the_closed_form(known, before, after):
    """The information is half the log of the ratio of the precisions, estimated with a variance of R² / n.

    The strata of y lose up to 6% more, as they do with the true densities.
    """
    found = gains(linear("acflow"), known)
    assert found.keys() == after.keys()
    for item, precision in after.items():
        nats = 0.5 * np.log(precision / before)
        standard_error = np.sqrt(max(1 - before / precision, 0.01) / TRAINING_ROWS)
        assert found[item] == pytest.approx(nats, abs=3 * standard_error + 0.06 * nats), item


def test_gains_for_a_class_match_the_closed_form():
    def entropy_after(likelihoods):
        joint = np.multiply(likelihoods, [0.8, 0.2])
        return joint.sum() * stats.entropy(joint)

    before, colours = stats.entropy([0.8, 0.2]), np.array([[0.2, 0.8], [0.8, 0.2]])
    bell = functools.partial(stats.norm.pdf, loc=[0, 2])
    expected = {
        "a": before - integrate.quad(lambda a: entropy_after(bell(a)), -6, 8)[0],
        "b": before - sum(map(entropy_after, colours)),
        "pair": before - integrate.quad(lambda a: sum(map(entropy_after, colours * bell(a))), -6, 8)[0],
        "noise": 0,
    }
    # One row's term in the information has a standard deviation of at most 0.6 here.
    assert gains(skewed("acflow"), {}) == pytest.approx(expected, abs=3 * 0.6 / TRAINING_ROWS**0.5)


def test_gains_on_a_discrete_problem_are_the_enumerated_mutual_information():
    joint = Joint.random(1, columns=4)
    model = askwise.Classifier(method="acflow", effort=0.25, baseline=False).fit(*joint.sample(9000))
    states = [{}, *({name: value} for name in joint.names for value in (0, 1))]
    errors = [
        gain - joint.information(item, known)
        for known in states
        for item, gain in gains(model, known).items()
    ]
    assert np.abs(errors).mean() < 0.012 and np.abs(errors).max() < 0.05


@pytest.mark.parametrize("problem", [linear, skewed])
def test_the_partial_vae_ranks_items_as_their_information_does(problem):
    found = gains(problem("eddi"), {})
    assert found["pair"] > found["a"] > found["b"] > 0.03 > found["noise"]


@BOTH
def test_predictions_match_the_posterior(name):
    mean, std = linear(name).predict(
        pd.DataFrame({"a": [np.nan, 1.5], "b": np.nan, "noise": 0}), return_std=True
    )
    assert mean == pytest.approx([100, 110], abs=2.5) and std == pytest.approx([10, 10 / 3**0.5], rel=0.2)
    cases = pd.DataFrame({"a": [np.nan, 1, np.nan, 2], "b": [None, None, "red", "green"], "noise": np.nan})
    odds = 0.25 * np.array([1, 1, 4, np.exp(2) / 4])
    # About 600 training rows are like each of these cases.
    standard_error = 0.5 / 600**0.5
    assert skewed(name).predict_proba(cases)[:, 1] == pytest.approx(odds / (1 + odds), abs=3 * standard_error)


@BOTH
@pytest.mark.parametrize("numeric", [False, True])
def test_gains_do_not_depend_on_the_batch_or_on_the_rest_of_the_offer(fitted, name, numeric):
    held = fitted(name, numeric).fitted_
    model, values = held.advisor.model, held.schema.encode(clinic(20, seed=3, empty=0.6)[0]).values
    offer = model.layout.catalog.touched(np.isnan(values))
    together = model.gains(values, offer)
    assert (together >= 0).all() and together.max() > 0.01
    for row in range(0, 20, 4):
        fewer = offer[[row]] & (np.arange(offer.shape[1]) % 3 > 0)
        np.testing.assert_allclose(
            model.gains(values[[row]], fewer)[fewer], together[[row]][fewer], atol=1e-5
        )


def test_a_wide_table_with_many_classes_gets_couplings_over_a_gaussian():
    rng = np.random.default_rng(0)
    y, values = rng.integers(12, size=900), rng.normal(size=(900, 160))
    values[:, 7] += 2 * y
    layout = Layout(np.zeros(160, int), 12, Catalog.uniform([str(n) for n in range(160)]), 160)
    model = method_named("acflow").fit(Problem(layout, values, y, np.arange(800), np.arange(800, 900), 0.05))
    assert isinstance(model.net.base, Gaussian)
    assert model.gains(np.full((1, 160), np.nan), np.ones((1, 160), bool)).argmax() == 7


def test_ordered_items_train_on_every_prefix():
    layout = Layout(np.zeros(20, int), 2, Catalog.uniform([str(n) for n in range(20)]), 5, ordered=True)
    masks = Conditioning(layout, np.random.default_rng(0)).with_target(2000, 0.0).numpy()[:, :-1]
    assert min((masks == (np.arange(20) < steps)).all(axis=1).sum() for steps in range(21)) > 10


@pytest.mark.parametrize("samples", [0, 2.5, "many", 10**6])
def test_the_count_of_samples_is_checked(samples):
    with pytest.raises(askwise.AskwiseError, match="'samples' is a whole number"):
        askwise.Classifier(method="acflow", options={"samples": samples}).fit(*clinic(50)[:2])
