"""Training in three stages: the last layer alone, both networks on their own rollouts, then calibration."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from askwise._utils.progress import track
from askwise.models._nn.training import RowSampler, Trainer, on_device
from askwise.models.vit.episodes import Cohort, Episodes
from askwise.models.vit.networks import FEATURE_SCALE, Encoded, Predictor, Valuer, shifted

_BATCH = 64
_RATE = 3e-5
_LAYER_DECAY = 0.7
"""Each block learns at this share of the rate of the next. At one rate for all, the pretraining is lost."""
_GUESS_RATE_SHARE = 10.0
_TEACHER_WEIGHT = 1.0
_COHORTS = 16
"""So many are under way at once that a case is not seen again until the network has forgotten it."""


def value_loss(logits: Tensor, bought: Tensor, uncertainty: Tensor, gained: Tensor) -> Tensor:
    """(cases,): the Poisson loss of the expected gain of the patches `bought`, against what they `gained`.

    Patch i removes the share s_i = sigmoid(logit_i) of what the others leave, so together they are expected
    to gain uncertainty * (1 - Π(1 - s_i)). Like squared error, this loss is least at the mean. Unlike it,
    it ranks small gains as well as large ones. `logits` and `bought` are (cases, patches).
    """
    log_share_left = (functional.logsigmoid(-logits) * bought).sum(dim=1)
    expected = -uncertainty * torch.expm1(log_share_left) + 1e-6
    return expected - gained * expected.log()


def minimise(loss: Callable[[], Tensor], parameters: list[Tensor]) -> None:
    optimiser = torch.optim.LBFGS(parameters, max_iter=60, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        optimiser.zero_grad()
        value = loss()
        value.backward()
        return value

    optimiser.step(closure)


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
    # In the order of the outcome, so that a weighted sample of few rows still has each outcome's share.
    valid = problem.valid[np.argsort(problem.target[problem.valid], kind="stable")]
    rows = RowSampler(valid, problem.weights).spread(max(64, int(384 * problem.effort)), episodes.rng)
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


class _Student(nn.Module):
    """The predictor, and a head that guesses from its class token what the whole image's would be."""

    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.predictor = predictor
        width = predictor.backbone.shape.width
        self.guess = nn.Linear(width, width)
        nn.init.eye_(self.guess.weight)
        nn.init.zeros_(self.guess.bias)

    def loss(self, encoding: Encoded, target: Tensor, whole: Tensor) -> Tensor:
        """(cases,): the predictor's loss, and the cosine distance from `whole`."""
        distance = 1 - functional.cosine_similarity(self.guess(encoding.summary), whole)
        return self.predictor.loss(encoding.outputs, target) + _TEACHER_WEIGHT * distance

    def rate_shares(self) -> dict[nn.Parameter, float]:
        """Layer-wise decay of the learning rate. The guess is not pretrained, and learns faster."""
        backbone = self.predictor.backbone
        inputs = [backbone.leading, backbone.positions, *backbone.embed.parameters()]
        layers = [inputs, *(list(block.parameters()) for block in backbone.blocks)]
        shares = dict.fromkeys(self.guess.parameters(), _GUESS_RATE_SHARE)
        for depth, weights in enumerate(reversed(layers)):
            shares |= dict.fromkeys(weights, _LAYER_DECAY**depth)
        return shares


def train(predictor: Predictor, valuer: Valuer, episodes: Episodes, layers: int) -> tuple[Predictor, Valuer]:
    """Train the last `layers` blocks of the backbone and both heads, and return them on the CPU."""
    problem = episodes.problem
    steps = episodes.steps
    predictor.to(problem.device).requires_grad_(False)
    valuer.to(problem.device)
    wholes = _whole_image_tokens(predictor, episodes)
    _fit_last_layer(predictor, episodes, batches=max(16, steps // 24, predictor.classes))

    blocks = predictor.backbone.blocks
    unfrozen = predictor.backbone if layers == len(blocks) else blocks[len(blocks) - layers :]
    unfrozen.requires_grad_(True)
    predictor.last.requires_grad_(True)
    student = _Student(predictor).to(problem.device)
    predicting = Trainer(student, steps, _RATE, decay=0.05, clip=5.0, rate_shares=student.rate_shares())
    # At this rate, noise moves the value head equally far in a short run and in a long one.
    valuing = Trainer(valuer, steps, min(0.01, 0.08 / steps**0.5), decay=0.05, clip=1.0)
    _train_on_rollouts(predicting, valuing, episodes, wholes)

    predictor = predicting.averaged.predictor
    valuer = valuing.averaged
    calibrate(predictor, valuer, episodes)
    if not problem.task.is_numeric:
        counts = np.bincount(problem.target, problem.weights, predictor.classes)
        predictor.blank = torch.tensor(counts + 0.5, dtype=torch.float32).log()
    return predictor.cpu(), valuer.cpu()


def _whole_image_tokens(predictor: Predictor, episodes: Episodes) -> Tensor:
    """(rows, width): the pretrained backbone's class token for each whole training image, less the mean."""
    problem = episodes.problem
    tokens = torch.zeros(len(problem.target), predictor.backbone.shape.width, device=problem.device)
    for rows in track(np.array_split(problem.train, len(problem.train) // 32 + 1), "Encoded whole images"):
        cohort = episodes.plain(rows)
        tokens[rows] = predictor.in_mixed_precision(*replace(cohort, chosen=~cohort.chosen).inputs()).summary
    return tokens - tokens[problem.train].mean(dim=0)


def _fit_last_layer(predictor: Predictor, episodes: Episodes, batches: int) -> None:
    """Fit the last layer on the frozen backbone, so that its first gradients do not undo the pretraining."""
    encoded = []
    targets = []
    for _ in track(range(batches), "Encoded patches"):
        cohort = episodes.scattered(episodes.draw_rows(32))
        encoding = predictor.in_mixed_precision(*cohort.inputs())
        encoded.append(predictor.features(encoding.summary, encoding.tokens, encoding.present))
        targets.append(episodes.target(cohort))
    features = torch.cat(encoded)
    target = torch.cat(targets)
    predictor.centre = features.mean(dim=0)
    predictor.spread = features.std(dim=0) + 1e-3

    # More classes need logits that lie further apart.
    ridge = 2 * FEATURE_SCALE**2 * features.shape[1] / len(features) / max(10, predictor.classes)

    def loss() -> Tensor:
        penalty = ridge * predictor.last.weight.square().sum()
        return predictor.loss(predictor.decide(features), target).mean() + penalty

    minimise(loss, [weight.zero_().requires_grad_() for weight in predictor.last.parameters()])


def _train_on_rollouts(
    predicting: Trainer[_Student], valuing: Trainer[Valuer], episodes: Episodes, wholes: Tensor
) -> None:
    """One pass of the backbone trains the predictor, labels the previous choice and makes the next."""
    student = predicting.net
    valuer = valuing.net
    predictor = student.predictor
    under_way = min(_COHORTS, 1 + episodes.steps // 50)
    cohorts = deque(episodes.scattered(episodes.draw_rows(episodes.cases // 2)) for _ in range(under_way))
    for _ in track(range(episodes.steps), "Training"):
        cohort = cohorts.popleft()
        target = episodes.target(cohort)
        encoding = predictor.in_mixed_precision(*cohort.inputs())
        predicting.step(
            student.loss(encoding, target, wholes[on_device(cohort.rows, wholes.device)]).sum()
            / episodes.cases
        )

        outputs = encoding.outputs.detach()
        before = cohort.before
        if before is not None and cohort.latest is not None:
            uncertainty = predictor.uncertainty(before.outputs)
            bought = on_device(cohort.latest, outputs.device)
            gained = predictor.gained(before.outputs, outputs, target)
            losses = value_loss(valuer(before, uncertainty), bought, uncertainty, gained)
            valuing.step(losses.sum() / episodes.cases)

        with torch.no_grad():
            uncertainty = predictor.uncertainty(outputs)
            advanced = episodes.advance(cohort, encoding, valuer(encoding, uncertainty))
        # Settled cases leave early, as they do in use. Leaving on what was seen does not bias the predictor.
        chance_to_stay = 0.5 + 2 * uncertainty.cpu().numpy()
        staying = np.flatnonzero(episodes.rng.random(len(cohort.rows)) < chance_to_stay)
        if cohort.size >= episodes.longest or len(staying) < episodes.cases / 8:
            cohorts.append(episodes.start(episodes.draw_rows(episodes.cases)))
        else:
            cohorts.append(advanced[staying])
