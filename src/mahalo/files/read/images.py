"""Images, cut into square patches with values from 0 to 1."""

import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from mahalo.errors import DataError
from mahalo.files.options import ReadOptions
from mahalo.files.read.arrays import MatrixSource
from mahalo.files.source import BATCH_CELLS, Batch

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
            if _loses_bits(image):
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
        pixels = [f"y{y}x{x}_" for y in range(side) for x in range(side)] if side > 1 else [""]
        self.names = [pixel + channel for pixel in pixels for channel in channels]

    def _open(self) -> Image.Image:
        too_large = DataError(
            f"{self.name} has more than the limit of {MOST_PIXELS:,} pixels. Shrink it, or cut it "
            "into tiles and name them all."
        )
        try:
            with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
                image = Image.open(self._path, formats=_FORMATS)
        except Image.DecompressionBombError:
            raise too_large from None
        if image.width * image.height > MOST_PIXELS:
            image.close()
            raise too_large
        return image

    def _pixels(self) -> tuple[NDArray[Any], int]:
        """The upright image, and the value that stands for white."""
        with self._open() as image:
            ImageOps.exif_transpose(image, in_place=True)
            if not image.mode.startswith(("I", "F")):
                image.load()
                image.info.pop("transparency", None)
                mode = "L" if self._grey else "RGB"
                return np.asarray(image if image.mode == mode else image.convert(mode)), 255
            pixels, white = np.asarray(image), 1 if image.mode == "F" else 65535
        if pixels.min() < 0 or pixels.max() > white:
            raise DataError(
                f"{self.name} has values outside 0 to {white}, so it cannot be scaled to [0, 1]. "
                "Save it with 8 or 16 bits, or as .npy."
            )
        return pixels, white

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        (pixels, white), side = self._pixels(), self._side
        down, across = pixels.shape[0] // side, pixels.shape[1] // side
        patches = pixels[: down * side, : across * side].reshape(down, side, across, -1)
        step = max(BATCH_CELLS // (across * len(self.names)), 1)
        for top in range(0, down, step):
            rows = patches[top : top + step].swapaxes(1, 2).reshape(-1, len(self.names))
            yield self.batch(rows / np.float64(white), columns, top * across, down * across)


def _loses_bits(image: Any) -> bool:
    """Pillow has deep modes only for grey, and tells of other depths only in how it decodes."""
    how: Any = image.tile[0][3] if image.tile else ""
    deep = bool(re.search(";16[BLN]", str(how)))
    deep |= image.format == "PPM" and isinstance(how[-1], int) and how[-1] > 255
    return deep and not image.mode.startswith(("I", "F"))
