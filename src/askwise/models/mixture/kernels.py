"""The loops that condition a mixture and compute its gains, compiled by Numba.

Conditioning on the Gaussian cells x is the Cholesky factorisation L Lᵀ = C[x, x] of each component's
covariance, one cell after another. With the innovations z = L⁻¹ (x - m[x]) and the rows E = L⁻¹ C[x, v],
other variables v have the mean m[v] + Eᵀ z and the covariance C[v, v] - Eᵀ E.

Each case is worked out by itself, so its result does not depend on the batch. The innermost index of a loop
runs along an array, so that the compiler turns it into vector instructions.
"""

from typing import NamedTuple

import numpy as np

from askwise._utils.arrays import Floats, Ints
from askwise.models._numba import allocating, compiled, inner

DEGREES_OF_FREEDOM = 20
"""Components are weighed by a Student t likelihood, so that one outlying value cannot decide a case."""
_GRID = np.linspace(-3.0, 3.0, 13)
"""Where a Gaussian column's answers are tried, in standard deviations around its expected value."""
_NEGLIGIBLE = 1e-5
"""Gains skip a component whose weight is below this share of the doubt that is left about the class."""
_TINY = 1e-30
_LOG_2 = float(np.log(2))


class Parameters(NamedTuple):
    """A mixture as the loops read it. `Components` describes the arrays, whose last axis is the component."""

    variable_of: Ints
    first_bin: Ints
    log_priors: Floats
    """(components,)."""
    classes: int
    members: int
    tempering: float
    means: Floats
    covariances: Floats
    log_tables: Floats
    shifts: Floats
    """(bins, targets, components): how far an answer in this bin moves each numeric target's mean."""
    narrowing: Floats
    """(bins, targets, components): what it takes off the target's variance."""
    targets: int
    """How many of the last variables are numeric targets."""


class ByComponent(NamedTuple):
    """Arrays of `Parameters` with the component as their first axis, for loops that take one at a time."""

    covariances: Floats
    tables: Floats
    shifts: Floats
    """(components, targets, bins)."""


class Cells(NamedTuple):
    """The known cells of each case, as two arrays of (cases, the most that any case has)."""

    columns: Ints
    """A case with fewer cells ends in -1."""
    codes: Floats
    """The score or the bin number of each."""


class _State(NamedTuple):
    """One case, conditioned on its cells so far. The last axis is the component."""

    counts: Ints
    """The number of its cells, of its Gaussian cells, and of the rows of `factor` that are worked out."""
    variables: Ints
    """The variable of each row of `factor`."""
    factor: Floats
    """The rows of L, one after another, with the reciprocal of each diagonal entry."""
    log_deviations: Floats
    target_rows: Floats
    """(rows, targets, components): E for the numeric targets."""
    innovations: Floats
    distance: Floats
    evidence: Floats
    """The log-likelihood, less its term in `distance`."""
    target_means: Floats
    target_variances: Floats
    weights: Floats


# The C library's exp and log take one number at a time. These two vectorise, and are exact to 1e-11.


@inner
def _exp(x: float) -> float:
    """For x up to 0."""
    x = x if x > -300.0 else -300.0
    power = np.floor(x / _LOG_2 + 0.5)
    r = x - power * _LOG_2
    series = 1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * (1 / 362880))))
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * series))))
    return series * np.int64((np.int32(power) + 1023) << 52).view(np.float64)


@inner
def _log(x: float) -> float:
    """For x above 0. It is split into a power of 2 and a number between 0.71 and 1.42."""
    bits = np.float64(x).view(np.int64)
    power = (bits - 0x3FE6A09E667F3BCD) >> 52
    rest = np.int64(bits - (power << 52)).view(np.float64)
    ratio = (rest - 1) / (rest + 1)
    s = ratio * ratio
    series = 1 + s * (1 / 3 + s * (1 / 5 + s * (1 / 7 + s * (1 / 9 + s * (1 / 11 + s * (1 / 13))))))
    return np.int32(power) * _LOG_2 + 2 * ratio * series


@inner
def _first_above(ascending: Floats, low: int, high: int, value: float) -> int:
    """The first position from `low` whose entry is above `value`, or else `high`."""
    while low < high:
        middle = (low + high) // 2
        if ascending[middle] > value:
            high = middle
        else:
            low = middle + 1
    return low


@compiled
def encode(values: Floats, starts: Ints, knots: Floats, codes: Floats, bins: Ints) -> tuple[Ints, Floats]:
    """The `Cells` of `values` that are not NaN. The other arguments are the fields of an `Encoding`."""
    most = 0
    for case in range(len(values)):
        count = 0
        for column in range(len(bins)):
            count += not np.isnan(values[case, column])
        most = max(most, count)
    columns = np.empty((len(values), most), np.int64)
    coded = np.empty((len(values), most))
    for case in range(len(values)):
        count = 0
        for column in range(len(bins)):
            value = values[case, column]
            if np.isnan(value):
                continue
            first, end = starts[column], starts[column + 1]
            above = _first_above(knots, first, end, value)
            code = codes[max(first, above - 1)]
            if first < above < end:
                share = (value - knots[above - 1]) / (knots[above] - knots[above - 1])
                code += share * (codes[above] - code)
            columns[case, count] = column
            coded[case, count] = np.rint(code) if bins[column] else code
            count += 1
        for place in range(count, most):
            columns[case, place] = -1
    return columns, coded


# Conditioning


@allocating
def _new_state(mixture: Parameters, most_cells: int) -> _State:
    variables, components = mixture.means.shape
    rows = min(most_cells, variables)
    return _State(
        np.zeros(3, np.int64),
        np.empty(rows, np.int64),
        np.empty((rows * (rows + 1) // 2, components)),
        np.empty((rows, components)),
        np.empty((rows, mixture.targets, components)),
        np.empty((rows, components)),
        np.empty(components),
        np.empty(components),
        np.empty((mixture.targets, components)),
        np.empty((mixture.targets, components)),
        np.empty(components),
    )


@inner
def _start_case(mixture: Parameters, state: _State) -> None:
    """Nothing is known. The factor stays, since it serves any case that has the same columns first."""
    state.counts[0] = 0
    state.counts[1] = 0
    for k in range(len(state.weights)):
        state.distance[k] = 0.0
        state.evidence[k] = 0.0
    for target in range(mixture.targets):
        variable = len(mixture.means) - mixture.targets + target
        for k in range(len(state.weights)):
            state.target_means[target, k] = mixture.means[variable, k]
            state.target_variances[target, k] = mixture.covariances[variable, variable, k]


@inner
def _subtract_products(
    result: Floats, at: int, a: Floats, a_at: int, b: Floats, b_at: int, count: int
) -> None:
    """result[at] -= the sum of a[a_at + i] * b[b_at + i] over `count` rows, four at a time if it can."""
    row = result[at]
    for i in range(0, count - 3, 4):
        a0, a1, a2, a3 = a[a_at + i], a[a_at + i + 1], a[a_at + i + 2], a[a_at + i + 3]
        b0, b1, b2, b3 = b[b_at + i], b[b_at + i + 1], b[b_at + i + 2], b[b_at + i + 3]
        for k in range(len(row)):
            row[k] -= a0[k] * b0[k] + a1[k] * b1[k] + a2[k] * b2[k] + a3[k] * b3[k]
    for i in range(count - count % 4, count):
        a0, b0 = a[a_at + i], b[b_at + i]
        for k in range(len(row)):
            row[k] -= a0[k] * b0[k]


@inner
def _add_factor_row(mixture: Parameters, state: _State, row: int, variable: int) -> None:
    factor, covariances, target_rows = state.factor, mixture.covariances, state.target_rows
    components = factor.shape[1]
    state.variables[row] = variable
    state.counts[2] = row + 1
    start = row * (row + 1) // 2
    for earlier in range(row + 1):
        other, other_start = state.variables[earlier], earlier * (earlier + 1) // 2
        entry, diagonal = factor[start + earlier], factor[other_start + earlier]
        for k in range(components):
            entry[k] = covariances[variable, other, k]
        _subtract_products(factor, start + earlier, factor, start, factor, other_start, earlier)
        if earlier < row:
            for k in range(components):
                entry[k] *= diagonal[k]
    diagonal, log_deviations = factor[start + row], state.log_deviations[row]
    for k in range(components):
        variance = diagonal[k] if diagonal[k] > 1e-12 else 1e-12
        log_deviations[k] = _log(variance) / 2
        diagonal[k] = 1 / np.sqrt(variance)

    for target in range(mixture.targets):
        entry = target_rows[row, target]
        for k in range(components):
            entry[k] = covariances[variable, len(covariances) - mixture.targets + target, k]
        for earlier in range(row):
            for k in range(components):
                entry[k] -= factor[start + earlier, k] * target_rows[earlier, target, k]
        for k in range(components):
            entry[k] *= diagonal[k]


@inner
def _add_cell(mixture: Parameters, state: _State, column: int, code: float) -> None:
    evidence, means, variances = state.evidence, state.target_means, state.target_variances
    state.counts[0] += 1
    variable = mixture.variable_of[column]
    if variable < 0:
        number = mixture.first_bin[column] + int(code)
        for k in range(len(evidence)):
            evidence[k] += mixture.log_tables[number, k]
        for target in range(mixture.shifts.shape[1]):
            for k in range(len(evidence)):
                means[target, k] += mixture.shifts[number, target, k]
                variances[target, k] -= mixture.narrowing[number, target, k]
        return

    row = state.counts[1]
    state.counts[1] += 1
    if row >= state.counts[2] or state.variables[row] != variable:
        _add_factor_row(mixture, state, row, variable)
    start = row * (row + 1) // 2
    innovations, diagonal = state.innovations[row], state.factor[start + row]
    for k in range(len(evidence)):
        innovations[k] = code - mixture.means[variable, k]
    _subtract_products(state.innovations, row, state.factor, start, state.innovations, 0, row)
    for k in range(len(evidence)):
        innovations[k] *= diagonal[k]
        state.distance[k] += innovations[k] ** 2
        evidence[k] -= state.log_deviations[row, k]
    for target in range(mixture.targets):
        explained = state.target_rows[row, target]
        for k in range(len(evidence)):
            means[target, k] += innovations[k] * explained[k]
            variances[target, k] -= explained[k] ** 2


@inner
def _weigh(mixture: Parameters, state: _State) -> None:
    """Set the posterior weights of the components. Every member gets an equal share."""
    weights = state.weights
    members, log_priors = mixture.members, mixture.log_priors
    size = len(weights) // (mixture.classes * members)
    power = max(state.counts[0], 1) ** -mixture.tempering
    degrees = (DEGREES_OF_FREEDOM + state.counts[1]) / 2
    for k in range(len(weights)):
        student_t = -degrees * _log(1 + state.distance[k] / DEGREES_OF_FREEDOM)
        weights[k] = power * (state.evidence[k] + student_t) + log_priors[k]

    for member in range(members):
        highest = -np.inf
        for first in range(member * size, len(weights), members * size):
            for k in range(size):
                highest = max(highest, weights[first + k])
        for first in range(member * size, len(weights), members * size):
            for k in range(size):
                weights[first + k] -= highest
    for k in range(len(weights)):
        weights[k] = _exp(weights[k])
    for member in range(members):
        total = 0.0
        for first in range(member * size, len(weights), members * size):
            for k in range(size):
                total += weights[first + k]
        scale = 1 / (total * members)
        for first in range(member * size, len(weights), members * size):
            for k in range(size):
                weights[first + k] *= scale


@inner
def _condition(mixture: Parameters, state: _State, cells: Cells, case: int) -> None:
    _start_case(mixture, state)
    for place in range(cells.columns.shape[1]):
        if cells.columns[case, place] >= 0:
            _add_cell(mixture, state, cells.columns[case, place], cells.codes[case, place])
    _weigh(mixture, state)


@inner
def _summarise(mixture: Parameters, state: _State, moments: Floats) -> None:
    """Write the class probabilities, or the means of the numeric targets and then their mean squares."""
    weights = state.weights
    if not mixture.targets:
        size = len(weights) // len(moments)
        for number in range(len(moments)):
            total = 0.0
            for k in range(size):
                total += weights[number * size + k]
            moments[number] = total
    for target in range(mixture.targets):
        means, variances = state.target_means[target], state.target_variances[target]
        mean = square = 0.0
        for k in range(len(weights)):
            mean += weights[k] * means[k]
            square += weights[k] * (means[k] ** 2 + variances[k])
        moments[target] = mean
        moments[mixture.targets + target] = square


@compiled
def moments(mixture: Parameters, cells: Cells, after_each_cell: bool) -> Floats:
    """(cases, cells or 1, outputs): what `_summarise` writes, after each cell or after the last."""
    cases, most = cells.columns.shape
    result = np.zeros((cases, most if after_each_cell else 1, 2 * mixture.targets or mixture.classes))
    state = _new_state(mixture, most)
    for case in range(cases):
        _start_case(mixture, state)
        for place in range(most + 1):
            is_cell = place < most and cells.columns[case, place] >= 0
            if is_cell:
                _add_cell(mixture, state, cells.columns[case, place], cells.codes[case, place])
            if is_cell if after_each_cell else place == most:
                _weigh(mixture, state)
                _summarise(mixture, state, result[case, place * after_each_cell])
    return result


@inner
def _explain(
    mixture: Parameters,
    arrays: ByComponent,
    state: _State,
    k: int,
    variables: Ints,
    rows: Floats,
    means: Floats,
) -> None:
    """Write the `rows` E and the `means` of `variables`, within the component `k`."""
    factor = state.factor
    first_target = len(mixture.means) - mixture.targets
    for v in range(len(variables)):
        means[v] = mixture.means[variables[v], k]
    for row in range(state.counts[1]):
        start = row * (row + 1) // 2
        entries, covariances = rows[row], arrays.covariances[k, state.variables[row]]
        for v in range(len(variables)):
            entries[v] = covariances[variables[v]]
        for earlier in range(row):
            weight, other = factor[start + earlier, k], rows[earlier]
            for v in range(len(variables)):
                entries[v] -= weight * other[v]
        diagonal, innovation = factor[start + row, k], state.innovations[row, k]
        for v in range(len(variables)):
            entries[v] *= diagonal
            means[v] += innovation * entries[v]
    for v in range(len(variables)):
        if variables[v] >= first_target:
            means[v] = state.target_means[variables[v] - first_target, k]


@compiled
def conditional(
    mixture: Parameters, arrays: ByComponent, cells: Cells, variables: Ints
) -> tuple[Floats, Floats, Floats]:
    """For each case and component: the weight, and the means and the covariance of `variables`."""
    cases, components, count = len(cells.columns), len(mixture.log_priors), len(variables)
    weights = np.empty((cases, components))
    means = np.empty((cases, components, count))
    covariances = np.empty((cases, components, count, count))
    state = _new_state(mixture, cells.columns.shape[1])
    rows = np.empty((len(state.variables), count))
    for case in range(cases):
        _condition(mixture, state, cells, case)
        for k in range(components):
            weights[case, k] = state.weights[k]
            _explain(mixture, arrays, state, k, variables, rows, means[case, k])
            for v in range(count):
                for w in range(count):
                    covariance = arrays.covariances[k, variables[v], variables[w]]
                    for row in range(state.counts[1]):
                        covariance -= rows[row, v] * rows[row, w]
                    covariances[case, k, v, w] = covariance
    return weights, means, covariances


# Gains. Both kinds of column fill a table `joint` with a column for each answer x. For classes its rows are
# p(y, x). For numbers they are p(x), and then p(x) (E[y | x] - E[y]) for each target.


@allocating
def _gain_terms(joint: Floats, prior: Floats, target_weights: Floats) -> Floats:
    """(answers,): each answer's term in the mutual information, or in the variance of E[y | x]."""
    answers = joint.shape[1]
    terms = np.zeros(answers)
    if len(target_weights):
        for target in range(len(target_weights)):
            for x in range(answers):
                terms[x] += target_weights[target] * joint[1 + target, x] ** 2 / (joint[0, x] + _TINY)
        return terms
    chances = np.zeros(answers)
    for number in range(len(joint)):
        if prior[number] > 0:
            row, log_prior = joint[number], np.log(prior[number])
            for x in range(answers):
                chances[x] += row[x]
                terms[x] += row[x] * (_log(row[x] + _TINY) - log_prior)
    for x in range(answers):
        terms[x] -= chances[x] * _log(chances[x] + _TINY)
    return terms


@allocating
def _drop_negligible(mixture: Parameters, state: _State, prior: Floats) -> Ints:
    """The components that count. Their weights add up to 1 again, and `prior` is `_summarise` of them."""
    weights = state.weights
    _summarise(mixture, state, prior)
    highest = 0.0
    for chance in prior:
        highest = max(highest, chance)
    doubt = 1.0 if mixture.targets else max(1 - highest, 1e-4)
    kept = np.empty(len(weights), np.int64)
    count, total = 0, 0.0
    for k in range(len(weights)):
        if weights[k] < _NEGLIGIBLE * doubt:
            weights[k] = 0.0
        else:
            kept[count] = k
            count += 1
            total += weights[k]
    for k in range(len(weights)):
        weights[k] /= total
    _summarise(mixture, state, prior)
    return kept[:count]


@allocating
def _binned_joint(
    mixture: Parameters, arrays: ByComponent, state: _State, kept: Ints, prior: Floats
) -> Floats:
    classes, bins = mixture.classes, arrays.tables.shape[1]
    joint = np.zeros((classes + mixture.targets, bins))
    for k in kept:
        weight, table = state.weights[k], arrays.tables[k]
        row = joint[k * classes // len(state.weights)]
        for x in range(bins):
            row[x] += weight * table[x]
        for target in range(mixture.targets):
            row, offset = joint[1 + target], state.target_means[target, k] - prior[target]
            for x in range(bins):
                row[x] += weight * table[x] * offset
        for target in range(arrays.shifts.shape[1]):
            row, shifts = joint[1 + target], arrays.shifts[k, target]
            for x in range(bins):
                row[x] += weight * table[x] * shifts[x]
    return joint


@allocating
def _gaussian_joint(
    mixture: Parameters, arrays: ByComponent, state: _State, kept: Ints, prior: Floats, variables: Ints
) -> Floats:
    """`variables` are the unknown ones, with the targets last. The answers are (grid points, columns)."""
    classes, targets = mixture.classes, mixture.targets
    count = len(variables) - targets
    rows = np.empty((state.counts[1], len(variables)))
    means = np.empty((len(kept), len(variables)))
    variances = np.empty((len(kept), count))
    with_target = np.empty((len(kept), targets, count))
    # The grid leans towards unlikely components, since an answer that points to one tells the most.
    centre, square, total = np.zeros(count), np.zeros(count), 0.0
    for number, k in enumerate(kept):
        mean, variance = means[number], variances[number]
        _explain(mixture, arrays, state, k, variables, rows, mean)
        for v in range(count):
            variance[v] = arrays.covariances[k, variables[v], variables[v]]
        for row in range(len(rows)):
            for v in range(count):
                variance[v] -= rows[row, v] ** 2
        for target in range(targets):
            covariance = with_target[number, target]
            for v in range(count):
                covariance[v] = arrays.covariances[k, variables[count + target], variables[v]]
            for row in range(len(rows)):
                for v in range(count):
                    covariance[v] -= rows[row, count + target] * rows[row, v]
        share = np.sqrt(state.weights[k])
        total += share
        for v in range(count):
            variance[v] = variance[v] if variance[v] > 1e-9 else 1e-9
            centre[v] += share * mean[v]
            square[v] += share * (mean[v] ** 2 + variance[v])

    points = np.empty((len(_GRID), count))
    for point in range(len(_GRID)):
        for v in range(count):
            middle = centre[v] / total
            points[point, v] = middle + _GRID[point] * np.sqrt(max(square[v] / total - middle**2, 1e-9))

    joint = np.zeros((classes + targets, len(_GRID), count))
    exponents = np.empty((len(_GRID), count))
    chances, scales = exponents.reshape(-1), np.empty(count)
    for number, k in enumerate(kept):
        mean, variance = means[number], variances[number]
        for v in range(count):
            variance[v] = 1 / variance[v]
            scales[v] = 0.0
        for point in range(len(_GRID)):
            for v in range(count):
                exponent = -0.5 * (points[point, v] - mean[v]) ** 2 * variance[v]
                exponents[point, v] = exponent if exponent > -60.0 else -60.0
        for x in range(len(chances)):
            chances[x] = _exp(chances[x])
        for point in range(len(_GRID)):
            for v in range(count):
                scales[v] += exponents[point, v]
        for v in range(count):
            scales[v] = state.weights[k] / scales[v]
        own = joint[k * classes // len(state.weights)]
        for point in range(len(_GRID)):
            for v in range(count):
                own[point, v] += scales[v] * exponents[point, v]
        for target in range(targets):
            offset, own = mean[count + target] - prior[target], joint[1 + target]
            for point in range(len(_GRID)):
                for v in range(count):
                    within = (points[point, v] - mean[v]) * variance[v] * with_target[number, target, v]
                    own[point, v] += scales[v] * exponents[point, v] * (offset + within)
    return joint.reshape(len(joint), -1)


@compiled
def column_gains(mixture: Parameters, arrays: ByComponent, cells: Cells, target_weights: Floats) -> Floats:
    """(cases, columns), with 0 for the known ones.

    A binned column's gain is an exact sum over its bins, and a Gaussian one's a sum over a grid of values.
    """
    cases, columns = len(cells.columns), len(mixture.variable_of)
    gains = np.zeros((cases, columns))
    state = _new_state(mixture, cells.columns.shape[1])
    prior = np.empty(2 * mixture.targets or mixture.classes)
    variables = np.empty(len(mixture.means), np.int64)
    # The last case, counted from 1, that knew each column. The padding of -1 marks the spare entry.
    known_in = np.zeros(columns + 1, np.int64)
    for case in range(cases):
        _condition(mixture, state, cells, case)
        kept = _drop_negligible(mixture, state, prior)
        for column in cells.columns[case]:
            known_in[column] = case + 1
        count = 0
        for column in range(columns):
            if known_in[column] <= case and mixture.variable_of[column] >= 0:
                variables[count] = mixture.variable_of[column]
                count += 1
        for target in range(mixture.targets):
            variables[count + target] = len(variables) - mixture.targets + target

        of_bins = _gain_terms(_binned_joint(mixture, arrays, state, kept, prior), prior, target_weights)
        unknown = variables[: count + mixture.targets]
        joint = _gaussian_joint(mixture, arrays, state, kept if count else kept[:0], prior, unknown)
        of_points = _gain_terms(joint, prior, target_weights)
        place = 0
        for column in range(columns):
            if known_in[column] > case:
                continue
            gain = 0.0
            for x in range(mixture.first_bin[column], mixture.first_bin[column + 1]):
                gain += of_bins[x]
            if mixture.variable_of[column] >= 0:
                for point in range(len(_GRID)):
                    gain += of_points[point * count + place]
                place += 1
            gains[case, column] = max(gain, 0.0)
    return gains


# Draws


class Decoding(NamedTuple):
    """Each column's knots in the order of their codes. `starts` is that of the `Encoding`."""

    starts: Ints
    knots: Floats
    codes: Floats


@inner
def _pick(chances: Floats, low: int, high: int, uniform: float) -> int:
    """The position from `low` to `high` at which the running sum of `chances` reaches `uniform`."""
    while low < high - 1 and chances[low] < uniform:
        uniform -= chances[low]
        low += 1
    return low


@inner
def _dot(a: Floats, b: Floats, length: int) -> float:
    total = 0.0
    for i in range(length):
        total += a[i] * b[i]
    return total


@compiled
def draws(
    mixture: Parameters,
    arrays: ByComponent,
    roots: Floats,
    decoding: Decoding,
    cells: Cells,
    columns: Ints,
    class_chances: Floats,
    uniforms: Floats,
    normals: Floats,
) -> Floats:
    """(cases, draws, columns). `roots` holds the Cholesky factor of each component's whole covariance.

    By Matheron's rule, an unconditional draw u becomes a conditional one as u + C[v, x] C[x, x]⁻¹ (x - u[x]).
    `class_chances`, (cases, classes), reweighs the components. It may have no columns.
    """
    drawn = np.empty((len(cells.columns), len(uniforms), len(columns)))
    state = _new_state(mixture, cells.columns.shape[1])
    factor, weights, known = state.factor, state.weights, state.variables
    pulls, prior = np.empty(len(known)), np.empty(class_chances.shape[1])
    for case in range(len(drawn)):
        _condition(mixture, state, cells, case)
        if len(prior):
            _summarise(mixture, state, prior)
            for k in range(len(weights)):
                number = k * len(prior) // len(weights)
                weights[k] *= class_chances[case, number] / prior[number]
        count = state.counts[1]
        for draw in range(len(uniforms)):
            k = _pick(weights, 0, len(weights), uniforms[draw, 0])
            for row in range(count):
                start = row * (row + 1) // 2
                pull = _dot(roots[k, known[row]], normals[draw], known[row] + 1)
                for earlier in range(row):
                    pull -= factor[start + earlier, k] * pulls[earlier]
                pulls[row] = pull * factor[start + row, k]
            for row in range(count):
                pulls[row] = state.innovations[row, k] - pulls[row]
            for row in range(count - 1, -1, -1):
                start = row * (row + 1) // 2
                pulls[row] *= factor[start + row, k]
                for earlier in range(row):
                    pulls[earlier] -= factor[start + earlier, k] * pulls[row]

            for place, column in enumerate(columns):
                variable = mixture.variable_of[column]
                first, end = decoding.starts[column], decoding.starts[column + 1]
                if variable >= 0:
                    score = mixture.means[variable, k] + _dot(roots[k, variable], normals[draw], variable + 1)
                    for row in range(count):
                        score += arrays.covariances[k, variable, known[row]] * pulls[row]
                    knot = min(_first_above(decoding.codes, first, end, score), end - 1)
                    if knot > first and score <= (decoding.codes[knot - 1] + decoding.codes[knot]) / 2:
                        knot -= 1
                else:
                    low, high = mixture.first_bin[column], mixture.first_bin[column + 1]
                    code = _pick(arrays.tables[k], low, high, uniforms[draw, 1 + 2 * column]) - low
                    first = _first_above(decoding.codes, first, end, code - 0.5)
                    end = _first_above(decoding.codes, first, end, code + 0.5)
                    knot = first + int(uniforms[draw, 2 + 2 * column] * (end - first))
                drawn[case, draw, place] = decoding.knots[knot]
    return drawn
