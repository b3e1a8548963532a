"""Training in three stages: the last layer alone, both networks on their own rollouts, then calibration."""

from collections import deque
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from askwise._utils.progress import track
from askwise.models._nn.sampling import on_device
from askwise.models._nn.training import Trainer
from askwise.models.vit.calibration import calibrate
from askwise.models.vit.episodes import Episodes
from askwise.models.vit.head_losses import minimise, value_loss
from askwise.models.vit.predictor import FEATURE_SCALE, Encoded, Predictor
from askwise.models.vit.valuer import Valuer

_RATE = 3e-5
_LAYER_DECAY = 0.7
"""Each block learns at this share of the rate of the next. At one rate for all, the pretraining is lost."""
_GUESS_RATE_SHARE = 10.0
_TEACHER_WEIGHT = 1.0
_COHORTS = 16
"""So many are under way at once that a case is not seen again until the network has forgotten it."""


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
