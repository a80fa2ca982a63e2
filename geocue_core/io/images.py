"""Lists, reads and encodes image files."""

import io
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from geocue_core.common.errors import GeoCueError
from geocue_core.io.bit_depth import BitDepth
from geocue_core.io.image_codecs import decode_alpha, decode_image_file

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}

# An output directory is recognised by its hidden state directory, so that its images are never listed as frames.
STATE_DIRECTORY = ".geocue"
RESULT_DIRECTORIES = ("labels", "uncertainty", "bag")


def get_natural_sort_key(path: Path | str) -> tuple[list[str | int], str]:
    """Return a sort key that orders frame 999 before frame 1000."""
    parts = re.split(r"(\d+)", str(path).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], str(path)


def list_files(directory: Path, suffixes: set[str]) -> list[Path]:
    """Return the files under `directory` with one of `suffixes`, in natural order, without hidden files and results."""
    paths = (path for path in _walk_directory(directory, ()) if path.suffix.lower() in suffixes)
    return sorted(paths, key=get_natural_sort_key)


def list_images(directory: Path) -> list[Path]:
    """Return the image files under `directory`, as `list_files` does."""
    return list_files(directory, IMAGE_SUFFIXES)


def read_image(path: Path, bit_depth: BitDepth | None = None) -> np.ndarray:
    """Read an image file, applying its EXIF orientation and ignoring its alpha.

    Args:
        path: The file.
        bit_depth: The bit depth of the sequence that it belongs to. By default a 16-bit image is scaled by its own.

    Returns:
        uint8 RGB (H, W, 3).

    Raises:
        GeoCueError: The file is unreadable, corrupt, truncated or over the pixel limit.
    """
    with _open_image_file(path) as data:
        return _decode_rgb(data, bit_depth)


def read_image_with_alpha(path: Path, bit_depth: BitDepth | None = None) -> np.ndarray:
    """Read an image file like `read_image`, but as RGBA (H, W, 4) if any pixel is not opaque."""
    with _open_image_file(path) as data:
        rgb, alpha = _decode_rgb(data, bit_depth), decode_alpha(data, apply_exif=True)
        if alpha is not None and alpha.shape != rgb.shape[:2]:
            raise GeoCueError("Its orientation tag is ambiguous. Save it without one.")
    return rgb if alpha is None else np.dstack([rgb, alpha])


def encode_png(values: np.ndarray, palette: Sequence[int] | None = None) -> bytes:
    """Encode uint8 `values` (H, W) as a grey PNG or, with `palette` (r, g, b, r, ...), as an indexed one."""
    image, file = Image.fromarray(values), io.BytesIO()
    if palette is not None:
        image.putpalette(palette)
    # Run-length coding suits flat regions, and is several times faster than zlib's search.
    image.save(file, "PNG", compress_level=1, compress_type=zlib.Z_RLE)
    return file.getvalue()


def encode_jpeg(rgb: np.ndarray, quality: int) -> bytes:
    """Encode uint8 `rgb` (H, W, 3) as a JPEG of `quality` (0 to 100). Raises GeoCueError if a side is too long."""
    succeeded, data = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, quality])
    if not succeeded:
        raise GeoCueError(f"A {rgb.shape[1]}x{rgb.shape[0]} image does not fit in a JPEG. Scale it down.")
    return data.tobytes()


@contextmanager
def _open_image_file(path: Path) -> Iterator[bytes]:
    """Yield the file's bytes, and add its path to any decoding error."""
    try:
        yield path.read_bytes()
    except OSError as error:
        raise GeoCueError(f"{path} cannot be read: {error.strerror}. Check the file and its permissions.") from None
    except GeoCueError as error:
        raise GeoCueError(f"{path} is not a readable image. {error}") from None


def _decode_rgb(data: bytes, bit_depth: BitDepth | None) -> np.ndarray:
    pixels = (bit_depth or BitDepth()).convert_to_uint8(decode_image_file(data, apply_exif=True))
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels


def _walk_directory(directory: Path, parents: tuple[Path, ...]) -> Iterator[Path]:
    resolved = directory.resolve()
    if resolved in parents:  # a symbolic link cycle
        return
    with os.scandir(directory) as entries:
        children = {entry.name: entry.is_dir() for entry in entries}
    for name, is_directory in children.items():
        if name.startswith(".") or (STATE_DIRECTORY in children and name in RESULT_DIRECTORIES):
            continue
        yield from _walk_directory(directory / name, (*parents, resolved)) if is_directory else [directory / name]
