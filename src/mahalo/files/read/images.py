"""Images, cut into square patches with values from 0 to 1."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

from mahalo.errors import DataError
from mahalo.files.options import ReadOptions
from mahalo.files.read.arrays import MatrixSource
from mahalo.files.source import BATCH_CELLS

MOST_PIXELS = 50_000_000
MOST_PATCH_VALUES = 1_000_000
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")


class ImageSource(MatrixSource):
    """One row for each patch, left to right and then down. Without a patch size, for each pixel."""

    unit = "patch"
    holds_measurements_only = True

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(str(path), options)
        self._path, self._side = path, options.patch or 1
        side = self._side
        with self._open() as image:
            (width, height), mode = image.size, image.mode
            tags = dict(getattr(image, "tag_v2", {}))  # Only a TIFF has them.
            self._bits = max(tags.get(Tag.BitsPerSample, (0,)))
            self._white_is_zero = tags.get(Tag.PhotometricInterpretation) == 0
            if self._bits <= 8 and 2 in tags.get(Tag.SampleFormat, ()):
                raise DataError(f"{path} has signed 8-bit pixels. Save it unsigned, or as .npy.")
            if (self._bits > 8 or _decodes_deep_pixels(image)) and not _is_deep_grey(image):
                raise DataError(
                    f"{path} has more than 8 bits for each colour, and only 8 can be read. Save "
                    "it with 8 bits, as grey with 16, or its patches as .npy."
                )
            if image.has_transparency_data:
                self.notes.append(f"{path}: transparency is ignored.")
            if getattr(image, "is_animated", False):
                self.notes.append(f"{path}: only the first frame is read.")
        self._grey = mode != "P" and Image.getmodebase(mode) == "L"
        channels = ["grey"] if self._grey else ["red", "green", "blue"]
        if side > min(width, height):
            raise DataError(f"{path} is {width}×{height} pixels, too small for --patch {side}.")
        if side * side * len(channels) > MOST_PATCH_VALUES:
            raise DataError(
                f"--patch {side} gives more than the limit of {MOST_PATCH_VALUES:,} values for "
                "each patch. Use a smaller patch."
            )
        if width % side or height % side:
            self.notes.append(
                f"{path}: cropped from {width}×{height} to {width - width % side}×"
                f"{height - height % side} pixels, to hold whole {side}×{side} patches."
            )
        self.height = (width // side) * (height // side)
        pixels = [f"y{y}x{x}_" for y in range(side) for x in range(side)] if side > 1 else [""]
        self.names = [pixel + channel for pixel in pixels for channel in channels]

    @contextmanager
    def _open(self) -> Iterator[ImageFile.ImageFile]:
        too_large = DataError(
            f"{self.name} has more than the limit of {MOST_PIXELS:,} pixels. Shrink it, or cut it "
            "into tiles and name them all."
        )
        # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles a rotated one.
        with self._path.open("rb") as file:
            try:
                with warnings.catch_warnings(
                    action="ignore", category=Image.DecompressionBombWarning
                ):
                    image = Image.open(file, formats=_FORMATS)
            except Image.DecompressionBombError:
                raise too_large from None
            except UnidentifiedImageError:
                raise DataError(
                    f"{self.name} is no image, or has a kind of pixel that is not read. Save it "
                    "with 8 bits, as grey with 16, or its patches as .npy."
                ) from None
            if image.width * image.height > MOST_PIXELS:
                raise too_large
            yield image

    def _pixels(self) -> tuple[NDArray[np.number], int]:
        """The upright image, and the value that stands for white."""
        with self._open() as image:
            ImageOps.exif_transpose(image, in_place=True)
            if not _is_deep_grey(image):
                image.load()
                image.info.pop("transparency", None)
                mode = "L" if self._grey else "RGB"
                return np.asarray(image if image.mode == mode else image.convert(mode)), 255
            white = 1 if image.mode == "F" else 2 ** min(self._bits or 16, 16) - 1
            pixels = np.asarray(image)
        if (pixels < 0).any() or (pixels > white).any():
            raise DataError(
                f"{self.name} has values outside 0 to {white}, so it cannot be scaled to [0, 1]. "
                "Save it with 8 or 16 bits, or as .npy."
            )
        # Pillow turns only 8-bit pixels the right way round.
        return white - pixels if self._white_is_zero else pixels, white

    def matrices(self) -> Iterator[NDArray[np.number]]:
        (pixels, white), side = self._pixels(), self._side
        down, across = pixels.shape[0] // side, pixels.shape[1] // side
        patches = pixels[: down * side, : across * side].reshape(down, side, across, -1)
        step = max(BATCH_CELLS // (across * len(self.names)), 1)
        for top in range(0, down, step):
            rows = patches[top : top + step].swapaxes(1, 2).reshape(-1, len(self.names))
            yield rows / np.float64(white)


def _is_deep_grey(image: Image.Image) -> bool:
    """Whether Pillow keeps more than 8 bits of this image, which it does only for grey."""
    return image.mode.startswith(("I", "F"))


def _decodes_deep_pixels(image: ImageFile.ImageFile) -> bool:
    """Whether a PNG or PPM has more than 8 bits. Only the decoder's settings tell."""
    settings = image.tile[0].args if image.tile else None
    if image.format == "PPM" and isinstance(settings, tuple):
        return isinstance(settings[-1], int) and settings[-1] > 255
    return bool(re.search(";16[BLN]", str(settings)))
