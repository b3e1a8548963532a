"""What each item is expected to tell about the target, under one mixture.

For classes that is the mutual information I(y; x | known), and for numbers the variance of E[y | x, known].
A binned column is an exact sum over its bins, and a Gaussian one a sum over a grid of its values.
An item with several columns is a mean over fixed quasi-random draws.
"""

import numpy as np
from scipy import special

from askwise._utils.arrays import Floats, Ints
from askwise.models.mixture.components import Components, Conditional, covariance_factors, pick, quasi_random

GRID = np.linspace(-3.0, 3.0, 13, dtype=np.float32)
"""In standard deviations around the column's expected value."""
_PANEL_DRAWS = 64
_TINY = 1e-30


def column_gains(mixture: Components, state: Conditional, target_weights: Floats) -> Floats:
    """(cases, columns). `state` spans every variable. Entries for known columns mean nothing."""
    encoding = mixture.encoding
    gains = np.zeros((len(state.weights), len(encoding.bins)))
    if len(encoding.gaussian):
        gains[:, encoding.gaussian] = _gaussian_gains(mixture, state, target_weights)
    if len(encoding.binned):
        gains[:, encoding.binned] = _binned_gains(mixture, state, target_weights)
    return np.maximum(gains, 0.0)


def _binned_gains(mixture: Components, state: Conditional, target_weights: Floats) -> Floats:
    tables = mixture.tables.astype(float).T
    if len(mixture.targets):
        pulls = state.weights[:, None] * _target_offsets(mixture, state)
        terms = _variance_terms(state.weights @ tables, pulls @ tables, target_weights)
    else:
        weights = mixture.by_class(state.weights)
        tables = tables.reshape(*weights.shape[1:], -1)
        joint = (weights.swapaxes(0, 1) @ tables).swapaxes(0, 1)
        terms = _information_terms(joint, weights.sum(axis=2))
    starts = mixture.encoding.first_bin[mixture.encoding.binned]
    return np.add.reduceat(terms, starts, axis=1)


def _gaussian_gains(mixture: Components, state: Conditional, target_weights: Floats) -> Floats:
    count = len(mixture.encoding.gaussian)
    explained = state.explained[:, :, :count]
    variances = mixture.variances[:count] - np.einsum("ncvk,ncvk->cvk", explained, explained)
    variances = np.maximum(variances, 1e-9)

    # The grid leans towards unlikely components, since an answer that points to one tells the most.
    spread = np.sqrt(state.weights)
    spread /= spread.sum(axis=1, keepdims=True)
    offsets = state.means[:, :count] - np.einsum("cvk,ck->cv", state.means[:, :count], spread)[:, :, None]
    width = np.sqrt(np.einsum("cvk,ck->cv", offsets**2 + variances, spread))

    # From here on arrays are (cases, grid points, columns, components), in single precision for speed.
    precisions = variances**-0.5
    slopes = (width[:, :, None] * precisions).astype(np.float32)
    scores = GRID[:, None, None] * slopes[:, None]
    scores -= (offsets * precisions).astype(np.float32)[:, None]
    chances = np.square(scores)
    chances *= np.float32(-0.5)
    np.exp(np.maximum(chances, np.float32(-60.0), out=chances), out=chances)
    chances *= (state.weights[:, None].astype(np.float32) / chances.sum(axis=1))[:, None]
    cases, points, _, components = chances.shape
    flat = chances.reshape(cases, points * count, components)

    if len(mixture.targets):
        targets = mixture.targets
        covariances = mixture.covariances[targets, :count] - np.einsum(
            "nctk,ncvk->ctvk", state.explained[:, :, targets], explained
        )
        within = np.einsum(
            "cgvk,ctvk->ctgv", chances * scores, (covariances * precisions[:, None]).astype("f")
        )
        between = _target_offsets(mixture, state).astype(np.float32) @ flat.swapaxes(1, 2)
        pulls = between + within.reshape(between.shape)
        terms = _variance_terms(flat @ np.ones(components, np.float32), pulls, target_weights)
    else:
        classes = len(mixture.log_priors)
        is_of_class = np.eye(classes, dtype=np.float32).repeat(components // classes, axis=1)
        joint = (is_of_class @ flat.swapaxes(1, 2)).astype(float)
        terms = _information_terms(joint, mixture.by_class(state.weights).sum(axis=2))
    return terms.reshape(cases, points, count).sum(axis=1)


def panel_gains(mixture: Components, state: Conditional, columns: Ints, target_weights: Floats) -> Floats:
    """(cases,): the gain of `columns` together, none of which is known. `state` spans every variable."""
    encoding = mixture.encoding
    cases = np.arange(len(state.weights))[:, None]
    uniforms = quasi_random(_PANEL_DRAWS, 1 + len(columns))
    # Unlikely components are drawn more often than their due, and the draws are weighed to make up for it.
    proposal = np.sqrt(state.weights)
    proposal /= proposal.sum(axis=1, keepdims=True)
    source = pick(proposal[:, None], uniforms[:, 0])

    evidence = np.zeros((len(cases), _PANEL_DRAWS, state.weights.shape[1]))
    for column, uniform in zip(columns, uniforms.T[1:], strict=True):
        if encoding.bins[column]:
            table = mixture.table(column)
            evidence += np.log(table)[pick(table.T[source], uniform)]

    is_gaussian = encoding.bins[columns] == 0
    count = int(is_gaussian.sum())
    variables = np.r_[mixture.variable_of[columns[is_gaussian]], mixture.targets]
    means = state.means[:, variables].swapaxes(1, 2)
    factor = covariance_factors(
        mixture.covariances[np.ix_(variables, variables)], state.explained[:, :, variables]
    )
    own = factor[:, :, :count, :count]
    noise = special.ndtri(uniforms[:, 1:][:, is_gaussian])
    drawn = means[cases, source, :count] + np.einsum("cdvw,dw->cdv", own[cases, source], noise)
    innovations = (drawn[:, None] - means[:, :, None, :count]) @ np.linalg.inv(own).swapaxes(2, 3)
    log_deviations = np.log(np.einsum("ckvv->ckv", own)).sum(axis=2)
    evidence -= np.einsum("ckdv,ckdv->cdk", innovations, innovations) / 2 + log_deviations[:, None]

    likelihood = np.exp(evidence - evidence.max(axis=2, keepdims=True))
    joint = likelihood * state.weights[:, None] / (likelihood @ proposal[:, :, None] + _TINY)
    joint /= joint.sum(axis=(1, 2), keepdims=True) + _TINY
    if len(mixture.targets):
        shifted = means[:, :, None, count:] + innovations @ factor[:, :, count:, :count].swapaxes(2, 3)
        expected = np.einsum("ck,ckt->ct", state.weights, means[:, :, count:])
        pulls = np.einsum("cdk,ckdt->ctd", joint, shifted - expected[:, None, None])
        return _variance_terms(joint.sum(axis=2), pulls, target_weights).sum(axis=1)
    by_class = joint.reshape(len(cases), _PANEL_DRAWS, len(mixture.log_priors), -1).sum(axis=3).swapaxes(1, 2)
    return np.maximum(_information_terms(by_class, by_class.sum(axis=2)).sum(axis=1), 0.0)


def _target_offsets(mixture: Components, state: Conditional) -> Floats:
    """(cases, targets, components): how far each component's mean is from the prediction."""
    means = state.means[:, mixture.targets]
    return means - means @ state.weights[:, :, None]


def _information_terms(joint: Floats, proba: Floats) -> Floats:
    """(cases, answers): the sum over classes of p(y, x) log(p(y | x) / p(y)). `joint` is (cases, y, x)."""
    independent = proba[:, :, None] * joint.sum(axis=1, keepdims=True)
    return (joint * np.log((joint + _TINY) / (independent + _TINY))).sum(axis=1)


def _variance_terms(chances: Floats, pulls: Floats, target_weights: Floats) -> Floats:
    """(cases, answers): p(x) (E[y | x] - E[y])².

    `chances` holds p(x), and `pulls`, (cases, targets, answers), holds p(x) (E[y | x] - E[y]).
    """
    return np.einsum("ctx,t->cx", pulls.astype(float) ** 2, target_weights) / (chances + _TINY)
