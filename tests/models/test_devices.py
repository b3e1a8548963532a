"""Training on a GPU. Without one, PyTorch's `meta` device shows whether every tensor follows the network."""

import copy
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from pictures import spotted, tiny_backbone
from problems import CLINIC_PRICES, clinic

import askwise
from askwise.catalog.items import Catalog
from askwise.models._generative.scored import Conditioning
from askwise.models._nn.training import seeded, summed
from askwise.models.base import Layout, Problem
from askwise.models.dime import DimeRecipe, JointTraining, TrainableNetworks
from askwise.models.vit.backbone import Backbone, Shape
from askwise.models.vit.episodes import Cohort, crops, transformed
from askwise.models.vit.networks import Predictor, Valuer
from askwise.schema.image_grid import Grid

pytestmark = pytest.mark.slow
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")
ON_GPU = {"auto", "dime", "acflow", "eddi"}


def test_seeding_for_the_cpu_repeats_restores_the_state_and_touches_no_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    for name in ("get_rng_state", "set_rng_state", "manual_seed_all"):
        monkeypatch.setattr(torch.cuda, name, lambda *_, name=name: pytest.fail(f"{name} was called"))
    state, draws = torch.get_rng_state(), []
    for seed in (1, 1, 2):
        with seeded(seed):
            draws.append(torch.rand(1).item())
    assert draws[0] == draws[1] != draws[2] and torch.equal(torch.get_rng_state(), state)


def test_the_tensors_of_vit_follow_its_device():
    grid, overview, rng = Grid(3, 3, 4, 3), Grid(1, 1, 4, 3), np.random.default_rng(0)
    backbone = Backbone(
        Shape(patches=10, numbers=48, leading=1, width=8, hidden=8, heads=2, depth=1, eps=1e-6)
    )
    predictor, valuer = Predictor(backbone, 3).to("meta"), Valuer(8, grid, overview).to("meta")
    values = transformed(torch.zeros(5, 10, 48, device="meta"), crops(5, rng), grid, overview)
    cohort = Cohort(np.arange(5), values, np.ones((5, 10), bool), np.zeros((5, 1)), rng.random((5, 10)) < 0.5)
    encoding = predictor(*cohort[np.arange(4)].inputs())
    logits = valuer(encoding, predictor.uncertainty(encoding.outputs))
    assert logits.is_meta and logits.shape == (4, 9)


def test_the_tensors_of_dime_follow_its_device():
    rng, rows = np.random.default_rng(0), np.arange(20)
    layout = Layout(np.array([0, 2]), 2, Catalog.uniform(["a", "b"]), 2)
    problem = Problem(layout, rng.integers(2, size=(20, 2)) * 1.0, rows % 2, rows, rows, device="meta")
    training = JointTraining(problem, DimeRecipe.of(problem), rng)
    learner = TrainableNetworks(layout, training.knots, training.places, training.recipe).to("meta")
    first = summed(learner.first.table(), training.knots.bags_of_places(training.places))
    predicted = learner.networks.predict(first)
    assert learner.networks.prediction_loss(predicted, training.target).is_meta
    assert learner.networks.gains(first, predicted).is_meta


@pytest.mark.parametrize("numeric", [False, True])
@pytest.mark.parametrize("name", ["acflow", "eddi"])
def test_the_tensors_of_a_generative_method_follow_its_device(fitted, name, numeric):
    held = fitted(name, numeric).fitted_
    model, (X, disease, _) = held.advisor.model, clinic(12)
    target = (disease == disease[0]).to_numpy(int)
    cells = model.scores.cells(np.c_[held.schema.encode(X).values, target]).single("meta")
    masks = Conditioning(model.layout, np.random.default_rng(0), device="meta")
    net = copy.deepcopy(model.net).float().to("meta")
    assert model._loss(net, cells, torch.tensor(target, device="meta"), masks).is_meta


def replayed_without_a_gpu(model, cases, folder, budget):
    """By a process that is shown no GPU, from the model's file."""
    model.save(folder / "model")
    pd.to_pickle(cases, folder / "cases")
    script = (
        "import askwise, pandas, torch; assert not torch.cuda.is_available(); "
        f"askwise.load('model').replay(pandas.read_pickle('cases'), budget={budget}).to_pickle('replayed')"
    )
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", script], cwd=folder, env=environment, check=True)
    return pd.read_pickle(folder / "replayed")


@needs_gpu
@pytest.mark.parametrize("numeric", [False, True])
def test_a_fit_on_the_gpu_is_as_good_as_one_on_the_cpu_and_advises_without_it(method, numeric, tmp_path):
    X, disease, severity = clinic(2000, empty=0.05)
    kind, y = (askwise.Regressor, severity) if numeric else (askwise.Classifier, disease)
    state = torch.cuda.get_rng_state()
    errors, allocated = {}, {}
    for device in ("cpu", "cuda"):
        before = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
        model = kind(CLINIC_PRICES, method, effort=0.15, device=device, baseline=False).fit(
            X[:1000], y[:1000]
        )
        allocated[device] = torch.cuda.memory_stats().get("allocation.all.allocated", 0) > before
        replayed = model.replay(X[1000:], budget=15)
        predicted, truth = replayed["prediction"].to_numpy(), y[1000:].to_numpy()
        errors[device] = np.abs(predicted - truth) if numeric else 1.0 * (predicted != truth)
    assert allocated == {"cpu": False, "cuda": method in ON_GPU}
    assert torch.equal(torch.cuda.get_rng_state(), state)
    excess = errors["cuda"] - errors["cpu"]
    assert excess.mean() <= 4 * excess.std() / len(excess) ** 0.5
    pd.testing.assert_frame_equal(replayed_without_a_gpu(model, X[1000:], tmp_path, 15), replayed)


@needs_gpu
@pytest.mark.parametrize("kind", [askwise.Classifier, askwise.Regressor])
def test_vit_learns_on_the_gpu_and_advises_without_it(kind, tmp_path):
    images, labels = spotted(270)
    options = {"backbone": tiny_backbone(tmp_path / "backbone"), "prior": 8}
    model = kind(method="vit", patch=8, effort=0.4, device="cuda", options=options)
    replayed = model.fit(images[:240], labels[:240]).replay(images[240:], budget=1)
    assert (replayed["prediction"].round() == labels[240:]).mean() > 0.9
    pd.testing.assert_frame_equal(replayed_without_a_gpu(model, images[240:], tmp_path, 1), replayed)


@needs_gpu
def test_a_fit_on_the_cpu_does_not_start_cuda():
    script = (
        "import askwise, numpy, torch; X = numpy.random.default_rng(0).normal(size=(60, 3)); "
        "askwise.Classifier(method='dime', device='cpu', effort=0.01, baseline=False).fit(X, X[:, 0] > 0); "
        "assert not torch.cuda.is_initialized()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_methods_that_train_no_network_do_not_load_pytorch():
    script = (
        "import askwise, numpy, sys; X = numpy.random.default_rng(0).normal(size=(60, 3)); "
        "askwise.Classifier(method='mixture', effort=0.01).fit(X, X[:, 0] > 0); "
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
