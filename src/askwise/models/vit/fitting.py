"""Training in three stages: the last layer alone, both networks on their own rollouts, then calibration."""

from collections.abc import Callable
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from askwise._utils.arrays import Bools
from askwise._utils.progress import track
from askwise.models._nn.training import Trainer, mixed_precision
from askwise.models.vit.episodes import Cohort, Episodes
from askwise.models.vit.predictor import PACE, Encoding, Predictor
from askwise.models.vit.valuer import Valuer, shifted

COHORTS = 32
"""So many are under way at once that a case is not seen again until the network has forgotten it."""


def train(predictor: Predictor, valuer: Valuer, episodes: Episodes, layers: int) -> tuple[Predictor, Valuer]:
    """Train the last `layers` blocks of the backbone and both heads, and return them on the CPU."""
    problem = episodes.problem
    predictor.to(problem.device).requires_grad_(False)
    valuer.to(problem.device)
    steps = episodes.steps
    _probe(predictor, episodes, max(16, steps // 12, predictor.classes))
    blocks = predictor.backbone.blocks
    trained = [predictor.backbone] if layers == len(blocks) else blocks[len(blocks) - layers :]
    for module in chain(trained, [predictor.last]):
        module.requires_grad_(True)
    rate = 5e-5 if layers <= len(blocks) / 2 else 2e-5
    predicting = Trainer(predictor, steps, rate, decay=0.05, clip=5.0)
    # At this rate, noise moves the value head equally far in a short run and in a long one.
    valuing = Trainer(valuer, steps, min(0.01, 0.08 / steps**0.5), decay=0.05, clip=1.0)
    _roll(predicting, valuing, episodes, steps)
    predictor, valuer = predicting.averaged, valuing.averaged
    _calibrate(predictor, valuer, episodes)
    if predictor.classes:
        counts = np.bincount(problem.target, minlength=predictor.classes)
        predictor.blank = torch.tensor(counts + 0.5, dtype=torch.float32).log()
    return predictor.cpu(), valuer.cpu()


def _read(predictor: Predictor, episodes: Episodes, cohort: Cohort) -> tuple[Encoding, Bools]:
    inputs, answered = episodes.inputs(cohort)
    with mixed_precision(episodes.problem.device, predictor.backbone.shape.width):
        return predictor(*inputs), answered


def _minimise(loss: Callable[[], Tensor], parameters: list[Tensor]) -> None:
    optimiser = torch.optim.LBFGS(parameters, max_iter=60, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        optimiser.zero_grad()
        value = loss()
        value.backward()
        return value

    optimiser.step(closure)


def _probe(predictor: Predictor, episodes: Episodes, batches: int) -> None:
    """Fit the last layer on the frozen backbone, so that its first gradients do not undo the pretraining."""
    found, targets = [], []
    for _ in track(range(batches), "Encoding patches"):
        cohort = episodes.scattered(episodes.rng.choice(episodes.problem.train, 32))
        reading, _ = _read(predictor, episodes, cohort)
        found.append(predictor.features(reading.summary, reading.tokens, reading.present))
        targets.append(episodes.target(cohort))
    features, target, last = torch.cat(found), torch.cat(targets), predictor.last
    predictor.centre, predictor.spread = features.mean(dim=0), features.std(dim=0) + 1e-3
    # More classes need logits that lie further apart.
    ridge = 2 * PACE**2 * features.shape[1] / len(features) / max(10, predictor.classes)
    parameters = [parameter.zero_().requires_grad_() for parameter in last.parameters()]
    _minimise(
        lambda: (
            predictor.loss(predictor.decide(features), target).mean() + ridge * last.weight.square().sum()
        ),
        parameters,
    )


def _expected(logits: Tensor, latest: Tensor, uncertainty: Tensor) -> Tensor:
    """The gain of several patches, if each removes its share of what the others leave: H (1 - Π(1 - s))."""
    return -uncertainty * torch.expm1((functional.logsigmoid(-logits) * latest).sum(dim=1)) + 1e-6


def _deviance(expected: Tensor, gained: Tensor) -> Tensor:
    """The Poisson loss. Like squared error it is least at the mean, and it ranks small gains as well."""
    return expected - gained * expected.log()


def _latest(cohort: Cohort, episodes: Episodes) -> Tensor:
    return torch.tensor(cohort.latest, device=episodes.problem.device)[:, : len(episodes.grid)]


def _roll(predicting: Trainer[Predictor], valuing: Trainer[Valuer], episodes: Episodes, steps: int) -> None:
    """One pass of the backbone trains the predictor, labels the previous choice and makes the next."""
    predictor, valuer, rng, rows = predicting.net, valuing.net, episodes.rng, episodes.problem.train
    cohorts = [episodes.scattered(rng.choice(rows, 32)) for _ in range(min(COHORTS, 1 + steps // 50))]
    for _ in track(range(steps), "Training"):
        cohort = cohorts.pop(0)
        reading, answered = _read(predictor, episodes, cohort)
        target, outputs = episodes.target(cohort), reading.outputs.detach()
        predicting.step(predictor.loss(reading.outputs, target).sum() / 64)
        if cohort.before is not None:
            uncertainty = predictor.uncertainty(cohort.before.outputs)
            expected = _expected(valuer(cohort.before, uncertainty), _latest(cohort, episodes), uncertainty)
            valuing.step(
                _deviance(expected, predictor.gained(cohort.before.outputs, outputs, target)).sum() / 64
            )
        with torch.no_grad():
            uncertainty = predictor.uncertainty(outputs)
            moved = episodes.advance(cohort, reading, valuer(reading, uncertainty), answered)
        # Settled cases leave early, as they do in use. Leaving on what was seen does not bias the predictor.
        kept = np.flatnonzero(rng.random(len(cohort.rows)) < 0.5 + 2 * uncertainty.cpu().numpy())
        over = cohort.size >= episodes.longest or len(kept) < 8
        cohorts.append(episodes.start(rng.choice(rows, 64)) if over else moved[kept])


def _calibrate(predictor: Predictor, valuer: Valuer, episodes: Episodes) -> None:
    """Fit the temperature, and then the level of the gains, on rollouts of validation rows."""
    problem = episodes.problem
    rows = episodes.rng.permutation(problem.valid)[: max(64, int(384 * problem.effort))]
    if not len(rows):
        return
    steps = []
    for start in track(range(0, len(rows), 32), "Calibrating"):
        steps += _rollout(
            predictor, valuer, episodes, episodes.start(rows[start : start + 32], explore=False)
        )
    before, after, count, added, logits, target = (torch.cat(part) for part in zip(*steps, strict=True))
    later = count + added.sum(dim=1)
    predictor.calibration = _adjustment(
        lambda pair: predictor.loss(predictor.tempered(after, later, pair), target), len(rows), problem.device
    )
    before = predictor.tempered(before, count, predictor.calibration)
    gained = predictor.gained(before, predictor.tempered(after, later, predictor.calibration), target)
    uncertainty = predictor.uncertainty(before)
    valuer.calibration += _adjustment(
        lambda pair: _deviance(_expected(shifted(logits, count, pair), added, uncertainty), gained),
        10 * len(rows),
        problem.device,
    )


def _adjustment(loss: Callable[[Tensor], Tensor], evidence: int, device: str) -> Tensor:
    """The two numbers with the least mean `loss`, drawn towards zero where there is little `evidence`."""
    pair = torch.zeros(2, device=device, requires_grad=True)
    _minimise(lambda: loss(pair).mean() + pair.square().sum() / evidence, [pair])
    return pair.detach()


@torch.no_grad()
def _rollout(
    predictor: Predictor, valuer: Valuer, episodes: Episodes, cohort: Cohort
) -> list[tuple[Tensor, ...]]:
    """Each move's outputs before and after, count before, patches added, their logits, and target."""
    steps: list[tuple[Tensor, ...]] = []
    reading, answered = _read(predictor, episodes, cohort)
    while cohort.size < min(episodes.longest, 2 * episodes.problem.layout.horizon):
        before, logits = reading, valuer(reading, predictor.uncertainty(reading.outputs))
        cohort = episodes.advance(cohort, before, logits, answered)
        reading, _ = _read(predictor, episodes, cohort)
        count = before.present.sum(dim=1)
        steps.append(
            (
                before.outputs,
                reading.outputs,
                count,
                _latest(cohort, episodes),
                logits,
                episodes.target(cohort),
            )
        )
    return steps
