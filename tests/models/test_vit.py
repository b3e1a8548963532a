"""The `vit` method, on tiny backbones with random weights, and once on the real one."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from pictures import as_folder, spotted, tiny_backbone
from safetensors.torch import load_file, save_file
from torch.nn import functional

import askwise
from askwise.catalog.price_list import patch_catalog
from askwise.errors import AskwiseError
from askwise.models._nn.training import Trainer, seeded
from askwise.models.base import Layout, Problem
from askwise.models.vit.episodes import Episodes, are_aligned, transformed
from askwise.models.vit.fitting import _Student
from askwise.models.vit.networks import Predictor
from askwise.models.vit.pretrained import pretrained
from askwise.schema.image_grid import Grid
from askwise.schema.images import ImageSchema, open_images

pytestmark = pytest.mark.slow

X, Y = spotted(240)
NEW, NEW_Y = spotted(30, seed=1)


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return tiny_backbone(tmp_path_factory.mktemp("backbone"))


def vit(backbone, kind=askwise.Classifier, patch=8, effort=0.05, **options):
    return kind(
        method="vit", patch=patch, effort=effort, device="cpu", options={"backbone": backbone, **options}
    )


@pytest.fixture(scope="module")
def model(backbone):
    return vit(backbone, effort=0.4).fit(X, Y)


def test_it_buys_the_telling_patch_and_then_stops(model):
    replayed = model.replay(NEW, min_gain=0.1)
    assert replayed["items"].str.startswith("r0c2").all() and replayed["cost"].mean() < 1.5
    assert (replayed["prediction"] == NEW_Y).mean() > 0.9 and (replayed["stop"] == "no_gain").all()
    assert list(model.advise({}).proba.values()) == pytest.approx([1 / 3] * 3)
    # The patch tells the class. Of 40 validation images that show so, at most 3 in 40 could be luck.
    assert np.log(3) * (1 - 3 / 40) < model.advise({}).ranking[0]["gain"] <= np.log(3)


@pytest.mark.parametrize("shape", [(24, 24), (53, 31), (17, 20)])
def test_patches_that_were_not_bought_change_nothing(model, shape):
    rng = np.random.default_rng(0)
    images = rng.integers(60, 200, (6, *shape, 3), dtype=np.uint8)
    before = model.replay(images, budget=3)
    changed = rng.choice(np.uint8([0, 255]), images.shape)
    for row, items in before["items"].items():
        for item in items.split("|"):
            changed[row][model.box(item, shape)] = images[row][model.box(item, shape)]
    pd.testing.assert_frame_equal(model.replay(changed, budget=3), before, check_exact=True)
    assert not np.allclose(model.predict_proba(changed), model.predict_proba(images))


def test_advice_depends_on_neither_the_batch_nor_the_order_of_answers(model):
    holed = NEW.astype(float)
    holed[::2, :8, -8:] = np.nan
    together = model.replay(holed, budget=4)
    for row in range(4):
        image, items = holed[row], together["items"][row].split("|")
        alone = model.acquire(lambda item, image=image: image[model.box(item)], budget=4)
        assert alone.bought == items
        assert list(alone.proba.values()) == pytest.approx(together.filter(like="p_").iloc[row], abs=1e-5)
        assert model.advise({item: image[model.box(item)] for item in items[::-1]}).proba == alone.proba
    np.testing.assert_allclose(
        model.predict_proba(holed)[:2], [model.predict_proba(holed[[n]])[0] for n in (0, 1)], atol=1e-5
    )


def test_a_saved_model_needs_neither_its_backbone_nor_transformers(model, tmp_path):
    model.save(tmp_path / "model")
    script = (
        "import sys, json; sys.modules['transformers'] = sys.modules['PIL'] = None; import askwise; "
        "print(json.dumps(askwise.load(sys.argv[1]).advise({'r0c0': [[9]]}).to_dict()))"
    )
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "model"], capture_output=True, check=True)
    assert json.loads(done.stdout) == model.advise({"r0c0": [[9]]}).to_dict()


def test_a_hundred_classes_at_a_second_resolution(backbone):
    images, labels = spotted(900, classes=100, side=16)
    model = vit(backbone, effort=0.15, size=32, patch=16).fit(images[:800], labels[:800])
    replayed = model.replay(images[800:], budget=1)
    assert replayed.filter(like="p_").shape == (100, 100)
    assert (replayed["prediction"] == labels[800:]).mean() > 0.5


def test_a_numeric_target(backbone):
    model = vit(backbone, askwise.Regressor, effort=0.3).fit(X, 10.0 * Y + 50)
    replayed = model.replay(NEW, budget=1)
    assert np.abs(replayed["prediction"] - (10 * NEW_Y + 50)).mean() < 3
    assert replayed["std"].mean() < 4
    assert [model.advise({}).prediction, model.advise({}).std] == pytest.approx([60, 10 * Y.std()], rel=0.01)


def test_weights_reach_the_predictor(backbone):
    """The images are all alike, so the weighted share of the classes is all that there is to learn."""
    images, labels = np.repeat(X[:1], 2400, axis=0), np.arange(2400) % 2
    model = vit(backbone, effort=0.1).fit(images, labels, sample_weight=np.where(labels, 1, 4))
    assert model.advise({}).proba[1] == pytest.approx(0.2, abs=0.01)
    # The temperature is set along whole paths, on a sample that has the shares of the 400 validation images.
    along_path = [model.replay(images[:1], budget=budget)["p_1"][0] for budget in range(1, 10)]
    standard_error = (0.2 * 0.8 / 400) ** 0.5
    assert along_path[1] == pytest.approx(0.2, abs=2 * standard_error)
    assert np.mean(along_path) == pytest.approx(0.2, abs=standard_error)
    assert along_path == pytest.approx([0.2] * 9, abs=0.1)


def test_the_overview_is_taken_free_and_is_used(backbone):
    model = vit(backbone, effort=0.2, prior=16).fit(X, Y)
    replayed = model.replay(NEW, budget=0)
    assert (replayed["items"] == "overview").all() and (replayed["cost"] == 0).all()
    assert (replayed["prediction"] == NEW_Y).mean() > 0.9
    advice = model.acquire(lambda item: NEW[0][model.box(item)], budget=1)
    assert advice.bought == model.replay(NEW[:1], budget=1)["items"][0].split("|")


def test_earlier_layers_learn_more_slowly(backbone):
    """Adam's first step moves each weight by its own learning rate, whatever the size of its gradient."""
    predictor = Predictor(pretrained(backbone, Grid(3, 3, 8, 3), None), classes=2).double()
    student = _Student(predictor).double().requires_grad_(True)
    first, last = predictor.backbone.blocks
    weights = [predictor.backbone.embed.weight, first.qkv.weight, last.qkv.weight, predictor.last.weight]
    before = [weight.detach().clone() for weight in weights]
    trainer = Trainer(student, steps=10, rate=0.1, rate_shares=student.rate_shares())
    trainer.step(sum(weight.sum() for weight in weights))
    moves = np.array([(old - new.detach()).mean() for old, new in zip(before, weights, strict=True)])
    assert moves / moves[-1] == pytest.approx([0.49, 0.7, 1, 1])


@pytest.mark.parametrize("layers", [0, 1, 2])
def test_only_the_last_layers_are_trained(backbone, layers):
    trained = vit(backbone, layers=layers).fit(X, Y).fitted_.advisor.model.predictor.backbone
    start = pretrained(backbone, Grid(3, 3, 8, 3), None)
    pairs = zip(trained.blocks, start.blocks, strict=True)
    moved = [not torch.equal(ours.qkv.weight.half(), theirs.qkv.weight.half()) for ours, theirs in pairs]
    assert moved == [layers == 2, layers >= 1]
    assert torch.equal(trained.embed.weight, start.embed.weight) == (layers < 2)


def test_the_command_line_from_a_folder_to_a_report(backbone, command, tmp_path):
    folder, file, page = as_folder(tmp_path / "f", NEW, NEW_Y), tmp_path / "model", tmp_path / "report.html"
    settings = ["--method", "vit", "--patch", 12, "--effort", 0.01, "--option", f"backbone={backbone}"]
    assert command("fit", folder, "-o", file, *settings, "--option", "prior=12")[0] == 0
    unseen = as_folder(tmp_path / "g", X[:30], Y[:30])
    code, printed, _ = command(
        "evaluate", file, unseen, "--budget", 2, "--json", "--report", page, "--real-cases"
    )
    assert code == 0 and json.loads(printed)
    assert "data:image/png" in page.read_text()


def test_the_same_seed_gives_the_same_model_from_a_grey_folder(backbone, tmp_path):
    folder = as_folder(tmp_path, X[:40, ..., 0], Y[:40])
    one, other = (vit(backbone).fit(folder).predict_proba(folder) for _ in range(2))
    np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("kind", ["Dinov2", "Dinov2WithRegisters", "ViT", "DeiT"])
def test_on_a_whole_image_the_backbone_is_the_published_one(kind, channels, tmp_path):
    import transformers

    mean, spread = torch.tensor([[0.4, 0.5, 0.6], [0.2, 0.3, 0.25]])[..., None, None]
    folder, grid = tiny_backbone(tmp_path, kind), Grid(4, 4, 6, channels)
    settings = {"image_mean": mean.flatten().tolist(), "image_std": spread.flatten().tolist()}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    image = np.random.default_rng(0).random((1, 24, 24, channels), np.float32)
    patches = torch.tensor(grid.cut(image))
    small = functional.interpolate(
        patches.view(16, 6, 6, channels).permute(0, 3, 1, 2), (4, 4), mode="bicubic", antialias=True
    )
    whole = torch.tensor(Grid(4, 4, 4, channels).join(small.permute(0, 2, 3, 1).reshape(1, 16, -1).numpy()))
    with torch.no_grad():
        source = transformers.AutoModel.from_pretrained(folder)
        expected = source((whole.permute(0, 3, 1, 2) - mean) / spread).last_hidden_state[:, 0]
        found, _ = pretrained(folder, grid, None)(
            patches, torch.arange(16)[None], torch.ones(1, 16, dtype=bool)
        )
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)


def test_a_checkpoint_whose_keys_do_not_match_is_refused(tmp_path):
    folder, file = tiny_backbone(tmp_path), tmp_path / "model.safetensors"
    weights = {name.replace("layer.1.", "block.1."): weight for name, weight in load_file(file).items()}
    save_file({name: weight.clone() for name, weight in weights.items()}, file, {"format": "pt"})
    with pytest.raises(AskwiseError, match=r"does not match.*no weights for .*\.1\."):
        pretrained(folder, Grid(3, 3, 8, 3), None)


def test_a_checkpoint_with_a_classifier_and_no_pooler_is_taken(tmp_path):
    import transformers

    config = transformers.AutoConfig.from_pretrained(tiny_backbone(tmp_path, "ViT"))
    source = transformers.ViTForImageClassification(config)
    source.save_pretrained(tmp_path)
    copied = pretrained(str(tmp_path), Grid(3, 3, 8, 3), None).blocks[0].expand.weight
    assert any(torch.equal(copied, weight) for weight in source.parameters())


@pytest.mark.parametrize(
    ("kind", "settings", "mean", "std"),
    [
        ("Dinov2", None, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ("ViT", None, [0.5] * 3, [0.5] * 3),
        ("Dinov2", {"image_mean": 0, "image_std": 0.3}, [0.0] * 3, [0.3] * 3),
        ("Dinov2", {"do_normalize": False, "image_mean": 0.4, "image_std": 0.3}, [0.0] * 3, [1.0] * 3),
    ],
)
def test_a_folder_is_normalised_as_its_checkpoint_expects(kind, settings, mean, std, tmp_path):
    folder, patch = tiny_backbone(tmp_path, kind), torch.rand(4, 4, 3)
    if settings:
        (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    projection = load_file(tmp_path / "model.safetensors")["embeddings.patch_embeddings.projection.weight"]
    expected = torch.einsum("dcij,ijc->d", projection, (patch - torch.tensor(mean)) / torch.tensor(std))
    found = pretrained(folder, Grid(4, 4, 4, 3), None).embed(patch.flatten() - 0.5)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def timm_folder(folder, architecture="vit_tiny_patch4_8"):
    """Random weights under timm's names, and the same network from PyTorch's own layers."""
    with seeded(0):
        settings = {"activation": "gelu", "layer_norm_eps": 1e-6, "batch_first": True, "norm_first": True}
        layers = [torch.nn.TransformerEncoderLayer(128, 2, 16, 0.0, **settings) for _ in range(12)]
        shapes = {
            "cls_token": (1, 1, 128),
            "pos_embed": (1, 5, 128),
            "patch_embed.proj.weight": (128, 3, 4, 4),
        }
        shapes |= dict.fromkeys(["patch_embed.proj.bias", "norm.weight", "norm.bias"], (128,))
        weights = {name: torch.randn(shape) / 4 for name, shape in shapes.items()}
    spellings = {"self_attn.in_proj_": "attn.qkv.", "self_attn.out_proj": "attn.proj", "linear": "mlp.fc"}
    for name, weight in torch.nn.ModuleList(layers).state_dict().items():
        for theirs, timms in spellings.items():
            name = name.replace(theirs, timms)
        weights[f"blocks.{name}"] = weight
    save_file(weights, folder / "model.safetensors")
    config = {"architecture": architecture, "pretrained_cfg": {"mean": [0.4] * 3, "std": [0.2] * 3}}
    (folder / "config.json").write_text(json.dumps(config))
    return weights, torch.nn.Sequential(*layers)


@torch.no_grad()
def test_a_checkpoint_of_timm_is_read_and_is_refused_where_it_does_not_fit(tmp_path):
    weights, layers = timm_folder(tmp_path)
    grid, image = Grid(2, 2, 4, 3), torch.rand(1, 3, 8, 8)
    projection = weights["patch_embed.proj.weight"], weights["patch_embed.proj.bias"]
    tokens = functional.conv2d((image - 0.4) / 0.2, *projection, stride=4).flatten(2).mT
    tokens = layers(torch.cat([weights["cls_token"], tokens], dim=1) + weights["pos_embed"])
    expected = functional.layer_norm(tokens[:, 0], [128], weights["norm.weight"], weights["norm.bias"], 1e-6)
    patches, places = torch.tensor(grid.cut(image.permute(0, 2, 3, 1).numpy())), torch.arange(4)[None]
    found, _ = pretrained(str(tmp_path), grid, None)(patches, places, places >= 0)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)
    assert len(pretrained(str(tmp_path), Grid(3, 5, 8, 1), Grid(1, 2, 8, 1)).positions) == 17

    for architecture, message in [("vit_large_patch4_8", "no weights for"), ("resnet18", "cannot use")]:
        timm_folder(tmp_path, architecture)
        with pytest.raises(AskwiseError, match=message):
            pretrained(str(tmp_path), grid, None)


def test_aligned_images_move_by_whole_pixels_and_padding_changes_nothing(backbone):
    schema, images = ImageSchema(Grid(3, 3, 8, 3)), NEW.astype(np.float32)
    images[0, 8:16, 8:16] = np.nan
    rows, layout = np.arange(30), Layout(schema.levels, 3, patch_catalog(schema), 3)
    problem = Problem(layout, schema.values(open_images(images)), NEW_Y, rows, rows)
    cohort = Episodes(problem, schema.grid, None, np.random.default_rng(0)).start(rows)
    cohort.chosen[:, [0, 4]] = True
    patches, places, present = cohort.inputs()
    assert patches.isfinite().all()
    moves = set()
    for image, patch in zip(images[1:], patches[1:, 1].numpy(), strict=True):
        windows = np.lib.stride_tricks.sliding_window_view(image[6:18, 6:18] / 255, (8, 8, 3))
        (move,) = np.flatnonzero(np.abs(windows.reshape(25, -1) - patch).max(axis=1) < 1e-3)
        moves.add(move)
    assert len(moves) > 10
    network = pretrained(backbone, schema.grid, None)
    alone = network(patches[:1, :1], places[:1, :1], present[:1, :1])[0]
    torch.testing.assert_close(network(patches, places, present)[0][:1], alone)


def test_a_mirrored_view_has_a_mirrored_overview():
    schema = ImageSchema(Grid(3, 3, 8, 3), overview=Grid(1, 1, 8, 3))
    values, mirrored = (schema.values(open_images(images.copy())) for images in (NEW, NEW[:, :, ::-1]))
    mirror = np.tile(np.diag([-1.0, 1, 0])[:2], (len(NEW), 1, 1))
    found = transformed(torch.tensor(values), mirror, schema.grid, schema.overview)
    np.testing.assert_allclose(found, mirrored, atol=0.005)


def test_images_are_cropped_only_where_things_have_no_fixed_place():
    schema, rng = ImageSchema(Grid(3, 3, 8, 3)), np.random.default_rng(0)
    anywhere = np.array([np.roll(image, rng.integers(24, size=2), axis=(0, 1)) for image in X])
    values = [torch.tensor(schema.values(open_images(images))) for images in (X, anywhere)]
    assert [are_aligned(each, Y, schema.grid, rng) for each in values] == [True, False]


def test_mistakes_are_explained(backbone, tmp_path):
    with pytest.raises(AskwiseError, match="works on images"):
        askwise.Classifier(method="vit").fit(X[:, 0, :, 0], Y)
    with pytest.raises(AskwiseError, match="from 0 to 2"):
        vit(backbone, layers=3).fit(X, Y)
    with pytest.raises(AskwiseError, match="could not be loaded"):
        vit(str(tmp_path)).fit(X, Y)
    for name, changes in {"gated": {"use_swiglu_ffn": True}, "other": {"hidden_act": "tanh"}}.items():
        with pytest.raises(AskwiseError, match="cannot use"):
            vit(tiny_backbone(tmp_path / name, **changes)).fit(X, Y)


def test_the_default_backbone_tells_two_photographs_apart_from_a_few_patches():
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import LocalEntryNotFoundError
    from sklearn.datasets import load_sample_images

    name = askwise.models.method_named("vit").options["backbone"]
    try:
        hf_hub_download(name, "model.safetensors")
    except LocalEntryNotFoundError:
        pytest.skip("Hugging Face cannot be reached, and its cache does not hold the backbone.")
    backbone = pretrained(name, Grid(14, 14, 16, 3), None)
    crops = np.array(
        [photo[n : n + 224, 200 + n : 424 + n] for photo in load_sample_images().images for n in (90, 110)]
    )
    places = torch.tensor([14 * row + column for row in range(5, 9) for column in range(5, 9)]).expand(4, -1)
    patches = torch.tensor(Grid(14, 14, 16, 3).cut(crops / np.float32(255)))[:, places[0]]
    with torch.no_grad():
        summary = functional.normalize(backbone(patches, places, places >= 0)[0])
    alike = summary @ summary.T
    assert min(alike[0, 1], alike[2, 3]) > alike[:2, 2:].max() + 0.2
