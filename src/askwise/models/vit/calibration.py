"""Sets the predictor's temperature, and then the level of the gains, on rollouts of validation rows."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from askwise._utils.progress import track
from askwise.models._nn.sampling import RowSampler
from askwise.models.vit.episodes import Cohort, Episodes
from askwise.models.vit.head_losses import minimise, value_loss
from askwise.models.vit.predictor import Predictor
from askwise.models.vit.valuer import Valuer, shifted

_BATCH = 64


class _Moves(NamedTuple):
    """Purchases along validation paths. Each field has one row for each."""

    before: Tensor
    """The predictor's outputs before the purchase."""
    after: Tensor
    known: Tensor
    """The number of patches known before it."""
    bought: Tensor
    logits: Tensor
    target: Tensor


def calibrate(predictor: Predictor, valuer: Valuer, episodes: Episodes) -> None:
    problem = episodes.problem
    rows = RowSampler(problem.valid, problem.weights).spread(max(64, int(384 * problem.effort)), episodes.rng)
    if not len(rows):
        return
    parts: list[_Moves] = []
    for start in track(range(0, len(rows), _BATCH), "Calibrating"):
        parts += _roll_out(predictor, valuer, episodes, episodes.plain(rows[start : start + _BATCH]))
    moves = _Moves(*map(torch.cat, zip(*parts, strict=True)))
    count_after = moves.known + moves.bought.sum(dim=1)

    def prediction_loss(calibration: Tensor) -> Tensor:
        return predictor.loss(predictor.tempered(moves.after, count_after, calibration), moves.target)

    predictor.calibration = _fitted_pair(prediction_loss, len(rows), problem.device)
    before = predictor.tempered(moves.before, moves.known, predictor.calibration)
    after = predictor.tempered(moves.after, count_after, predictor.calibration)
    gained = predictor.gained(before, after, moves.target)
    uncertainty = predictor.uncertainty(before)

    def gain_loss(calibration: Tensor) -> Tensor:
        return value_loss(shifted(moves.logits, moves.known, calibration), moves.bought, uncertainty, gained)

    valuer.calibration += _fitted_pair(gain_loss, 10 * len(rows), problem.device)


def _fitted_pair(loss: Callable[[Tensor], Tensor], evidence: int, device: str) -> Tensor:
    """The two numbers with the least mean `loss`, shrunk towards zero where there is little `evidence`."""
    pair = torch.zeros(2, device=device, requires_grad=True)
    minimise(lambda: loss(pair).mean() + pair.square().sum() / evidence, [pair])
    return pair.detach()


@torch.no_grad()
def _roll_out(predictor: Predictor, valuer: Valuer, episodes: Episodes, cohort: Cohort) -> Iterator[_Moves]:
    target = episodes.target(cohort)
    before = predictor.in_mixed_precision(*cohort.inputs())
    while cohort.size < min(episodes.longest, 2 * episodes.problem.layout.horizon):
        logits = valuer(before, predictor.uncertainty(before.outputs))
        cohort = episodes.advance(cohort, before, logits)
        after = predictor.in_mixed_precision(*cohort.inputs())
        bought = torch.tensor(cohort.latest, device=logits.device)
        yield _Moves(before.outputs, after.outputs, before.present.sum(dim=1), bought, logits, target)
        before = after
