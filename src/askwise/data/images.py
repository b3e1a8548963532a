"""Where images come from: arrays, an .npz file, or a folder that is read as it is needed."""

import os
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from askwise._utils.arrays import Bools, Ints
from askwise._utils.progress import track
from askwise.errors import AskwiseError, listing, require

Pixels = NDArray[Any]
"""(height, width, channels): grey, grey and alpha, RGB or RGBA."""
Span = tuple[float, float]
"""The numbers that stand for black and for white."""

BYTE: Span = (0.0, 255.0)
SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_NUMBERS_IN_A_STACK = 2**21


@dataclass(frozen=True)
class Survey:
    """What a set of training images looks like."""

    sizes: Ints
    """(images, 2) of height and width, or one row that holds for all."""
    colour: bool
    span: Span


class Images(ABC):
    """A set of images. Indexing by rows gives another."""

    labels: NDArray[Any] | None
    names: list[str] | None = None
    """File names, relative to the folder."""
    span: Span | None = None
    """None where the numbers do not say, as in an array."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, rows: Ints | Bools | slice) -> "Images": ...

    @abstractmethod
    def stacks(self) -> Iterator[Pixels]:
        """All the images in order, in small stacks of (images, height, width, channels)."""

    @abstractmethod
    def survey(self) -> Survey: ...


class ArrayImages(Images):
    def __init__(self, stack: Pixels, labels: NDArray[Any] | None = None) -> None:
        self.stack = stack
        self.labels = labels

    def __len__(self) -> int:
        return len(self.stack)

    def __getitem__(self, rows: Ints | Bools | slice) -> "ArrayImages":
        return ArrayImages(self.stack[rows], None if self.labels is None else self.labels[rows])

    def stacks(self) -> Iterator[Pixels]:
        size = max(1, _NUMBERS_IN_A_STACK // int(np.prod(self.stack.shape[1:])))
        return (self.stack[start : start + size] for start in range(0, len(self), size))

    def survey(self) -> Survey:
        span = BYTE
        if self.stack.dtype != np.uint8:
            least, most = extremes_of(self.stack)
            if not np.isfinite([least, most]).all():
                raise AskwiseError("The images are empty or hold infinite pixels. Give finite numbers.")
            span = (min(least, 0.0), max(most, 1.0))
        return Survey(np.array([self.stack.shape[1:3]]), self.stack.shape[3] > 2, span)


class FolderImages(Images):
    """Holds file names only, so memory does not grow with the pictures."""

    names: list[str]
    span = BYTE

    def __init__(self, folder: Path, names: list[str], labels: NDArray[Any] | None) -> None:
        self.folder = folder
        self.names = names
        self.labels = labels

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, rows: Ints | Bools | slice) -> "FolderImages":
        names = self.names[rows] if isinstance(rows, slice) else [self.names[row] for row in _numbers(rows)]
        return FolderImages(self.folder, names, None if self.labels is None else self.labels[rows])

    def stacks(self) -> Iterator[Pixels]:
        return (_read_file(self.folder / name)[None] for name in self.names)

    def survey(self) -> Survey:
        """Reads every file, so that a damaged one is found before training and not during it."""
        shapes = np.array([stack.shape[1:] for stack in track(self.stacks(), "Reading images", len(self))])
        return Survey(shapes[:, :2], bool((shapes[:, 2] > 2).any()), BYTE)


def extremes_of(stack: Pixels) -> tuple[float, float]:
    """The least and the greatest pixel that is not NaN."""
    return float(np.fmin.reduce(stack, axis=None)), float(np.fmax.reduce(stack, axis=None))


def _numbers(rows: Ints | Bools) -> Ints:
    return np.flatnonzero(rows) if np.asarray(rows).dtype == bool else np.asarray(rows, int)


def is_images(data: Any) -> bool:
    """Whether `data` is images and not a table."""
    if isinstance(data, str | os.PathLike):
        path = Path(data)
        if path.is_dir():
            return not any(path.glob("*.parquet")) and next(_image_files(path), None) is not None
        return path.suffix.lower() in {".npz", *SUFFIXES}
    if isinstance(data, list | tuple):
        return len(data) > 0 and getattr(data[0], "ndim", 0) in (2, 3)
    return isinstance(data, Images) or getattr(data, "ndim", 0) in (3, 4)


def open_images(data: Any) -> Images:
    """Images from an array, an .npz of `images` and `labels`, a folder of class folders, or one file."""
    if isinstance(data, Images):
        return data
    if not isinstance(data, str | os.PathLike):
        return ArrayImages(as_stack(data))
    path = Path(data)
    if not path.exists():
        raise AskwiseError(f"There is no file or folder {str(path)!r}. Check the path.")
    if path.is_dir():
        return _open_folder(path)
    return _open_npz(path) if path.suffix.lower() == ".npz" else FolderImages(path.parent, [path.name], None)


def as_stack(data: Any) -> Pixels:
    """An array of images as (images, height, width, channels)."""
    try:
        stack = np.asarray(data)
    except ValueError:
        raise AskwiseError(
            "Images in an array must all have one size. Save images of several sizes as files in a folder."
        ) from None
    if stack.dtype.kind not in "buif":
        raise AskwiseError(f"Pixels must be numbers, and these are of type {stack.dtype}.")
    if stack.ndim == 3:
        stack = stack[..., None]
    elif stack.ndim == 4 and stack.shape[3] > 4 and stack.shape[1] <= 4:
        stack = np.moveaxis(stack, 1, 3)
    if stack.ndim != 4 or stack.shape[3] > 4 or 0 in stack.shape[1:]:
        raise AskwiseError(
            "Images must have the shape (images, height, width) or (images, height, width, channels), "
            f"with 1 to 4 channels. These have {stack.shape}."
        )
    return stack


def _open_npz(path: Path) -> Images:
    advice = "Write it with numpy.savez(path, images=..., labels=...), from arrays of numbers or text."
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            held = archive.files
            images = archive.get("images")
            labels = archive.get("labels")
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise AskwiseError(f"{str(path)!r} cannot be read as an .npz file ({error}). {advice}") from None
    if images is None:
        raise AskwiseError(f"{str(path)!r} has no 'images', only {listing(held) or 'nothing'}. {advice}")
    stack = as_stack(images)
    if labels is not None and labels.shape not in ((len(stack),), (len(stack), 1)):
        raise AskwiseError(
            f"{str(path)!r} has {len(stack)} images, and labels of shape {labels.shape}. "
            "Give one label for each image."
        )
    return ArrayImages(stack, None if labels is None else labels.ravel())


def _image_files(folder: Path) -> Iterator[str]:
    """Names relative to `folder`. Hidden files and folders, and what archivers add, are passed over."""
    for parent, children, files in os.walk(folder, followlinks=True):
        children[:] = [child for child in children if not child.startswith((".", "__MACOSX"))]
        for file in files:
            if not file.startswith(".") and Path(file).suffix.lower() in SUFFIXES:
                yield Path(parent, file).relative_to(folder).as_posix()


def _open_folder(folder: Path) -> Images:
    names = sorted(_image_files(folder))
    if not names:
        raise AskwiseError(
            f"There are no images in {str(folder)!r}. Give a folder of class folders that hold "
            f"{', '.join(sorted(SUFFIXES))} files."
        )
    loose = [name for name in names if "/" not in name]
    if 0 < len(loose) < len(names):
        raise AskwiseError(
            f"{str(folder)!r} has class folders, and also images outside them: {listing(loose)}. "
            "Move each into the folder of its class."
        )
    return FolderImages(folder, names, None if loose else np.array([name.split("/")[0] for name in names]))


def _read_file(path: Path) -> Pixels:
    pillow = require("PIL.Image", "vision")
    operations = require("PIL.ImageOps", "vision")
    try:
        with pillow.open(path) as picture:
            return pixels_of(operations.exif_transpose(picture))
    except (OSError, ValueError, SyntaxError, pillow.DecompressionBombError) as error:
        raise AskwiseError(
            f"The image {str(path)!r} cannot be read ({error}). Replace or remove it."
        ) from None


def pixels_of(picture: Any) -> Pixels:
    """A Pillow image as numbers from 0 to 255."""
    if picture.mode.startswith("I"):  # 16 bits, and 65535 / 257 = 255.
        return np.asarray(picture, np.float32)[..., None] / 257
    if picture.mode == "F":
        return np.asarray(picture)[..., None] * 255
    mode = "L" if picture.mode in ("1", "L", "LA") else "RGB"
    return np.atleast_3d(picture.convert(mode + "A" * picture.has_transparency_data))
