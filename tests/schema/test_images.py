"""Reading images, cutting them into patches, and table methods on them."""

import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from pictures import as_folder, spotted
from PIL import Image

import askwise
from askwise.catalog.price_list import patch_catalog
from askwise.errors import AskwiseError
from askwise.evaluation.report.strips import HIDDEN, strip
from askwise.schema import images as images_module
from askwise.schema.images import ImageSchema, is_images, open_images

X, Y = spotted(150)
NEW, NEW_Y = spotted(12, seed=1)


def schema_of(data, patch=None, liked=None, **options):
    return ImageSchema.infer(open_images(data), patch, options, liked)


def pictures(schema, data):
    return np.array([schema.picture(values) for values in schema.values(open_images(data))])


@pytest.fixture(scope="module")
def model():
    return askwise.Classifier(method="tree", patch=8, effort=0.1).fit(X, Y)


def test_images_are_told_from_tables(tmp_path):
    (tmp_path / "parts").mkdir()
    pd.DataFrame({"a": [1]}).to_parquet(tmp_path / "parts" / "0.parquet")
    assert all(map(is_images, [X, X[..., 0], list(X), "a.NPZ", as_folder(tmp_path / "f", NEW, NEW_Y)]))
    assert not any(map(is_images, [X[:, 0, 0], [[1, 2]], pd.DataFrame(), "a.csv", tmp_path / "parts", None]))


def test_every_form_of_the_same_images_gives_the_same_values(tmp_path):
    schema = schema_of(NEW, 8)
    np.savez(tmp_path / "a.npz", images=NEW, labels=NEW_Y[:, None])
    opaque = np.concatenate([NEW, np.full_like(NEW[..., :1], 255)], axis=-1)
    for form in (NEW, list(NEW), NEW.transpose(0, 3, 1, 2), NEW.astype(float), opaque, tmp_path / "a.npz"):
        np.testing.assert_allclose(pictures(schema, form), NEW / 255, atol=1e-6)
    folder = open_images(as_folder(tmp_path / "f", NEW, NEW_Y))
    order = np.argsort(NEW_Y, kind="stable")
    np.testing.assert_allclose(pictures(schema, folder), NEW[order] / 255, atol=1e-6)
    assert list(folder[np.array([11, 0])].labels) == ["class 2", "class 0"]
    assert list(open_images(tmp_path / "a.npz").labels) == list(NEW_Y)


def test_grey_colour_transparent_deep_and_rotated_files_load(tmp_path):
    upright = np.zeros((16, 8, 3), np.uint8)
    upright[:8] = 255
    turned = Image.Exif()
    turned[0x0112] = 6
    palette = Image.new("P", (8, 16), 0)
    files = {
        "bits.png": (Image.new("1", (8, 16), 1), {}, 1),
        "cmyk.tif": (Image.new("CMYK", (8, 16), (0, 255, 255, 0)), {}, (1, 0, 0)),
        "deep.png": (Image.fromarray(np.full((16, 8), 13107, np.uint16)), {}, 0.2),
        "grey.jpg": (Image.new("L", (8, 16), 51), {}, 0.2),
        "grey_clear.png": (Image.new("LA", (8, 16), (0, 51)), {}, 0.8),
        "odd.bmp": (Image.new("RGB", (37, 5), (255, 51, 0)), {}, (1, 0.2, 0)),
        "one_pixel.png": (Image.new("RGB", (1, 1), (0, 51, 0)), {}, (0, 0.2, 0)),
        "palette_clear.gif": (palette, {"transparency": 0}, 1),
        "rgba.png": (Image.new("RGBA", (8, 16), (255, 0, 0, 51)), {}, (1, 0.8, 0.8)),
        "turned.png": (Image.fromarray(np.rot90(upright)), {"exif": turned}, upright / 255),
    }
    for name, (picture, settings, _) in files.items():
        picture.save(tmp_path / name, **settings)
    (tmp_path / "notes.txt").write_text("not an image")
    (tmp_path / "._grey.jpg").write_text("left by an archiver")
    images = open_images(tmp_path)
    assert images.names == list(files) and images.labels is None
    for name, found in zip(files, pictures(schema_of(images, 4), images), strict=True):
        np.testing.assert_allclose(
            found, np.broadcast_to(files[name][2], (16, 8, 3)), atol=1e-5, err_msg=name
        )


@pytest.mark.parametrize("kept", [0, 20, 300])
def test_a_damaged_file_is_named_before_training(tmp_path, kept):
    damaged = sorted(as_folder(tmp_path, NEW, NEW_Y).rglob("*.png"))[5]
    damaged.write_bytes(damaged.read_bytes()[:kept])
    with pytest.raises(AskwiseError, match=damaged.name):
        schema_of(tmp_path)


def test_a_patch_is_its_own_box_resized_and_holds_nothing_else():
    rng = np.random.default_rng(0)
    schema = schema_of(X, 4, size="12x20")
    for _ in range(25):
        image = rng.integers(0, 256, (*rng.integers(2, 70, 2), 3), dtype=np.uint8)
        name = rng.choice(schema.names)
        number, box = schema.number_of(name), schema.box(name, image.shape)
        other = rng.integers(0, 256, image.shape, dtype=np.uint8)
        other[box] = image[box]
        patch, among_others = schema.values(open_images([image, other]))[:, number]
        np.testing.assert_array_equal(patch, among_others)
        resized = Image.fromarray(image[box]).resize((4, 4), Image.Resampling.BILINEAR)
        np.testing.assert_allclose(patch, np.ravel(resized) / 255, atol=1.1 / 255)
        for live in (image[box], image[box].tolist(), Image.fromarray(image[box])):
            np.testing.assert_allclose(schema.case({name: live}).values[0, number], patch, atol=1e-6)


def test_the_scale_comes_from_training_and_not_from_the_image():
    schema = schema_of(np.linspace(-1000, 3000, 32).reshape(2, 4, 4))
    np.testing.assert_allclose(pictures(schema, np.full((1, 4, 4), 1000)), 0.5)
    assert schema.spell(0, schema.case({"r0c0": 250}).values[0, 0]) == 250
    with pytest.raises(AskwiseError, match="fitted on pixels from 0 to 1"):
        list(schema_of(X / 255).batches(X, 10))
    with pytest.raises(AskwiseError, match="fitted on pixels from 0 to 255"):
        list(schema_of(X).batches(X / 255, 10))
    with pytest.raises(AskwiseError, match="fitted on pixels from 0 to 255"):
        schema_of(X).case({"r0c0": [[0.25, 0.5], [0.75, 1.0]]})
    assert schema_of(X).case({"r0c0": [[0.0, 1.0], [1.0, 0.0]]}).answered[0, 0]


def test_a_patch_with_an_empty_pixel_cannot_be_had(model):
    holed = NEW.astype(float)
    holed[:, 3, 20, 1] = np.nan
    (cases,) = model.fitted_.schema.batches(holed, 100)
    assert (cases.answered == (np.arange(9) != 2)).all() and np.isnan(cases.values[:, 2]).all()
    assert not model.replay(holed, budget=3)["items"].str.contains("r0c2").any()


@pytest.mark.parametrize(
    ("shape", "patch", "liked", "expected"),
    [
        ((28, 28), None, None, (28, 28, 1)),
        ((28, 28), None, 16, (7, 7, 4)),
        ((224, 224), None, None, (28, 28, 8)),
        ((224, 224), None, 16, (14, 14, 16)),
        ((384, 384), 16, 16, (24, 24, 16)),
        ((600, 1200), None, 16, (7, 14, 16)),
        ((30, 21), 4, None, (8, 5, 4)),
    ],
)
def test_the_grid(shape, patch, liked, expected):
    grid = schema_of(np.zeros((1, *shape), np.uint8), patch, liked).grid
    assert (grid.rows, grid.columns, grid.patch) == expected


def test_the_overview_is_one_free_item():
    schema = schema_of(X, 4, prior=8)
    catalog = patch_catalog(schema)
    assert (catalog.names[0], catalog.costs[0], len(catalog.items[0].columns)) == ("overview", 0, 4)
    live = schema.case({"overview": X[0][schema.box("overview")]})
    assert live.answered.sum() == 4
    np.testing.assert_allclose(live.values[0, 36:], schema.values(open_images(X[:1]))[0, 36:], atol=1e-6)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: schema_of(X, 25), "does not fit"),
        (lambda: schema_of(X, 0), "whole number"),
        (lambda: schema_of(X, 2.5), "whole number"),
        (lambda: schema_of(X, size="big"), "whole number"),
        (lambda: schema_of(X, size=10**5), "from 1 to 2048"),
        (lambda: schema_of(X, 1, size=200), "limit is 10,000"),
        (lambda: schema_of(X, prior=24), "in full"),
        (lambda: schema_of(X[:0]), "no images"),
        (lambda: schema_of(np.full((2, 4, 4), np.inf)), "infinite"),
        (lambda: open_images(np.zeros((2, 8, 8, 8))), "1 to 4 channels"),
        (lambda: open_images([X[0], X[0, :5]]), "one size"),
        (lambda: open_images(X.astype(str)), "must be numbers"),
        (lambda: open_images("absent.npz"), "no file or folder"),
        (lambda: schema_of(X, 8).case({"r9c9": X[0]}), "from 'r0c0' to 'r2c2'"),
        (lambda: schema_of(X, 8).case({"r0c0": "dark"}), "must be numbers"),
        (lambda: schema_of(X, 8).case({"r0c0": [1, 2, 3]}), "must be numbers"),
        (lambda: schema_of(X, 8).case({"r0c0": np.full((8, 8), np.inf)}), "on that scale"),
        (lambda: list(schema_of(X, 8).batches(pd.DataFrame({"a": [1]}), 9)), "fitted on images"),
    ],
)
def test_mistakes_are_explained(attempt, message):
    with pytest.raises(AskwiseError, match=message):
        attempt()


def test_faulty_archives_and_folders_are_explained(tmp_path):
    np.savez(tmp_path / "keys.npz", x=NEW)
    np.savez(tmp_path / "short.npz", images=NEW, labels=NEW_Y[:3])
    np.savez(tmp_path / "pickled.npz", images=NEW, labels=NEW_Y.astype(object))
    (tmp_path / "text.npz").write_text("hello")
    (tmp_path / "bare").mkdir()
    Image.fromarray(NEW[0]).save(as_folder(tmp_path / "mixed", NEW, NEW_Y) / "stray.png")
    messages = {"keys.npz": "only 'x'", "short.npz": "one label for each", "pickled.npz": "cannot be read"}
    for name, message in (
        messages | {"text.npz": "cannot be read", "bare": "no images", "mixed": "stray"}
    ).items():
        with pytest.raises(AskwiseError, match=message):
            open_images(tmp_path / name)


@pytest.mark.slow
def test_a_folder_streams(tmp_path, monkeypatch):
    monkeypatch.setattr(images_module, "NUMBERS_IN_MEMORY", 1000)
    folder = open_images(as_folder(tmp_path, *spotted(200, side=48)))
    schema = schema_of(folder, 8)
    whole = schema.values(folder)
    tracemalloc.start()
    lazy = schema.training_values(folder)
    count = sum(len(cases) for cases in schema.batches(folder, 4))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 200 and peak < whole.nbytes / 5
    assert lazy.shape == whole.shape and (lazy[np.array([7, 3])] == whole[[7, 3]]).all()


def test_every_table_method_takes_patches(method, tmp_path):
    model = askwise.Classifier(method=method, patch=2, horizon=2, effort=0.01, options={"size": "2x6"})
    model.fit(X[:24, ..., 0], Y[:24])
    model.save(tmp_path / "model")
    replayed = askwise.load(tmp_path / "model").replay(NEW[:3, ..., 0], budget=2)
    pd.testing.assert_frame_equal(replayed, model.replay(NEW[:3, ..., 0], budget=2))
    assert replayed["cost"].between(1, 2).all()


def test_a_table_method_finds_the_telling_patch_and_acquire_agrees(model):
    replayed = model.replay(NEW, budget=1)
    assert (replayed["items"] == "r0c2").all() and (replayed["prediction"] == NEW_Y).all()
    large = NEW[0].repeat(3, axis=0).repeat(2, axis=1)
    advice = model.acquire(lambda item: large[model.box(item, large.shape)], budget=1)
    assert (advice.bought, advice.prediction) == (["r0c2"], NEW_Y[0])


def test_the_command_line_on_an_archive_and_a_folder(command, tmp_path):
    np.savez(tmp_path / "train.npz", images=X, labels=[f"class {label}" for label in Y])
    file, folder, out = tmp_path / "model", as_folder(tmp_path / "new", NEW, NEW_Y), tmp_path / "out.csv"
    assert command("fit", tmp_path / "train.npz", "-o", file, "--method", "tree", "--patch", 8)[0] == 0
    assert command("run", file, folder, "-o", out, "--budget", 1)[0] == 0
    assert list(pd.read_csv(out)["prediction"]) == [f"class {label}" for label in sorted(NEW_Y)]


def frames(png):
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"), float) / 255


def area(png, colour):
    return (np.abs(frames(png) - colour).max(axis=2) < 0.01).sum()


@pytest.mark.slow
def test_a_strip_reveals_only_what_was_bought():
    image = np.zeros((8, 8, 3))
    image[:4, :4, 0] = image[4:, 4:, 1] = image[:4, 4:, 2] = 1
    boxes = [(slice(0, 4), slice(0, 4)), (slice(4, 8), slice(4, 8))]
    png = strip(image, boxes, [[0.5, 0.5], [0.4, 0.6], [0.1, 0.9]], ["$a^{$", "_b"], "_b")
    red, green, blue = (area(png, colour) for colour in np.eye(3))
    assert [red / blue, green / blue, area(png, HIDDEN) / blue] == pytest.approx([3, 2, 5], rel=0.15)


def test_a_strip_of_a_number_with_nothing_bought_shows_the_image_once():
    png = strip(np.full((8, 8, 1), 0.4), [], [[3.0, 1.0]], truth=2.5)
    assert area(png, HIDDEN) == pytest.approx(area(png, 0.4), rel=0.1)
