"""What must hold of the flow whatever its weights."""

import numpy as np
import pytest
import torch

from askwise.models._generative.normal_scores import NormalScores
from askwise.models._generative.scored import SetEncoder
from askwise.models._nn.training import seeded
from askwise.models.acflow.flow import Flow
from askwise.models.acflow.transforms import ALL

COLUMNS = 6


@pytest.fixture(params=[3, 0], ids=["mixture", "couplings"])
def flow(request):
    """Shaken well away from the identity that it starts as."""
    with seeded(0) as rng:
        levels = np.zeros(COLUMNS, int)
        encoder = SetEncoder(NormalScores.fit(rng.normal(size=(50, COLUMNS)), levels), levels, 4, 16)
        edges = torch.tensor([[0, 0.3, 0.8, 1], [0, 0.6, 1, 1], [0, 1, 1, 1]] * 2).T
        flow = Flow(encoder, 12, request.param, edges=edges).double().eval().requires_grad_(False)
        for weight in flow.parameters():
            weight += 0.15 * torch.randn_like(weight)
    return flow


def states(cases, seed=0):
    """Scores, and for each column whether it is known, queried or neither."""
    rng = np.random.default_rng(seed)
    role = torch.tensor(rng.choice(3, (cases, COLUMNS), p=[0.25, 0.6, 0.15]))
    return torch.tensor(rng.normal(size=role.shape)), role == 0, role == 1


def test_every_transform_and_the_whole_flow_invert(flow):
    z, known, queried = states(40)
    query = flow.query(flow.encoder(z, known), queried)
    for transform in [*flow.transforms, flow]:
        image = transform(z, query)[0]
        assert not torch.allclose(image[queried], z[queried])
        torch.testing.assert_close(transform.inverse(image, query)[queried], z[queried])


def test_log_determinants_match_autograd(flow):
    for z, known, queried in zip(*states(4, seed=1), strict=True):
        query = flow.query(flow.encoder(z, known), queried)
        for transform in [*flow.transforms, flow]:
            jacobian = torch.autograd.functional.jacobian(lambda x: transform(x, query)[0], z)  # noqa: B023
            expected = jacobian[queried][:, queried].slogdet().logabsdet
            torch.testing.assert_close(transform(z, query)[1][queried].sum(), expected)


def plane(flow):
    """The density of columns 1 and 4 given column 2, on a grid."""
    axis = torch.linspace(-12, 12, 241, dtype=torch.float64)
    columns = torch.tensor([1, 4])
    summary = flow.encoder(torch.full((COLUMNS,), 0.7).double(), torch.arange(COLUMNS) == 2)
    query, grid = (
        flow.query(summary, torch.ones(2, dtype=torch.bool), columns),
        torch.cartesian_prod(axis, axis),
    )
    return query, grid, flow.log_prob(grid, query).exp() * 0.1**2


def test_a_two_dimensional_conditional_integrates_to_one(flow):
    assert plane(flow)[2].sum() == pytest.approx(1, abs=0.01)


def test_samples_follow_the_density(flow):
    query, grid, mass = plane(flow)
    rng = np.random.default_rng(0)
    z = flow.sample(torch.tensor(rng.random((20_000, 2))), torch.tensor(rng.normal(size=(20_000, 2))), query)
    for corner in ([0.05, 0.05], [-0.55, 1.05], [1.05, -0.35]):
        below = [(points < torch.tensor(corner)).all(1).double() for points in (z, grid)]
        assert below[0].mean() == pytest.approx(float(below[1] @ mass), abs=0.015)


def test_hidden_values_change_nothing(flow):
    z, known, queried = states(30)
    changed = torch.where(known | queried, z, 5 - z)
    densities = [flow.log_prob(x, flow.query(flow.encoder(x, known), queried)) for x in (z, changed)]
    assert torch.equal(*densities)
    assert torch.equal(flow.encoder(z, known), flow.encoder(torch.where(known, z, torch.nan), known))


def test_leaving_out_unqueried_columns_changes_nothing(flow):
    z, known, queried = states(30)
    columns = torch.tensor([0, 2, 3, 5])
    queried[:, [1, 4]] = False
    summary = flow.encoder(z, known)
    narrow = flow.log_prob(z[:, columns], flow.query(summary, queried[:, columns], columns))
    torch.testing.assert_close(narrow, flow.log_prob(z, flow.query(summary, queried, ALL)))


def test_the_shortcut_for_lone_columns_is_the_same_flow(flow):
    z, known, _ = states(10)
    summary, pick = flow.encoder(z, known), torch.special.ndtr(z.flip(0))
    lone = flow.lone(summary)
    for column in range(COLUMNS):
        query = flow.query(summary, (torch.arange(COLUMNS) == column).expand(10, -1))
        torch.testing.assert_close(lone.log_prob(z)[:, column], flow.log_prob(z, query))
        torch.testing.assert_close(lone.sample(pick, z)[:, column], flow.sample(pick, z, query)[:, column])
    torch.testing.assert_close((lone.cdf(z + 1e-6) - lone.cdf(z - 1e-6)) / 2e-6, lone.log_prob(z).exp())
