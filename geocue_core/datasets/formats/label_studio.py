"""Label Studio's JSON and JSON-MIN exports, and its export of brush labels to PNG."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import unquote

import numpy as np
from PIL import Image
from pydantic import Field

from geocue_core.common.errors import GeoCueError
from geocue_core.datasets.annotations import NORMALIZED, Bitmap, Entry, Export, Polygon, Prompt, Shape, make_ellipse
from geocue_core.datasets.formats.parsing import (
    MAX_DETECTION_FILE_COUNT,
    Record,
    Side,
    has_keys,
    read_json,
    validate_values,
)
from geocue_core.datasets.listing import Listing
from geocue_core.io.images import IMAGE_SUFFIXES
from geocue_core.io.mask_files import BRUSH_FILE

_LABEL_KEYS = ("brushlabels", "polygonlabels", "rectanglelabels", "ellipselabels", "keypointlabels", "labels")


class _Region(Record):
    """Positions and lengths are percentages of the image's width or height."""

    original_width: Annotated[Side, Field(gt=0)]
    original_height: Annotated[Side, Field(gt=0)]
    rle: list[Annotated[int, Field(ge=0, le=255)]] | None = None
    points: list[tuple[float, float]] | None = None
    x: float | None = None
    y: float = 0
    width: float = 0
    height: float | None = None
    radiusX: float | None = None
    radiusY: float = 0
    rotation: float = 0


class _Annotation(Record):
    result: list[dict[str, Any]]
    was_cancelled: bool = False


class _Task(Record):
    data: dict[str, Any]
    annotations: list[_Annotation] = []  # noqa: RUF012 (pydantic copies it)


def detect_export(listing: Listing) -> bool:
    return any(BRUSH_FILE.fullmatch(path.name) for path in listing.files) or any(
        map(_is_task_file, listing.select_files(".json")[:MAX_DETECTION_FILE_COUNT])
    )


def read_export(listing: Listing) -> Export:
    if not (paths := list(filter(_is_task_file, listing.select_files(".json")))):
        return _read_brush_files(listing)
    entries: dict[Path | str, Entry] = {}
    for path in paths:
        for task in read_json(path, list[dict[str, Any]]):
            entry = _read_task(task, path, listing)
            key = entry.image_path or entry.image_reference
            if entry.annotation_path or key not in entries:  # JSON-MIN repeats a task for each of its annotations.
                entries[key] = entry
    return Export([entry for entry in entries.values() if entry.image_path or entry.annotation_path])


def decode_brush(rle: bytes, size: tuple[int, int]) -> np.ndarray:
    """Decode a brush region, which is RGBA pixels in the bit-packed run-length format of @thi.ng/rle-pack.

    Returns:
        A bool mask of `size` (height, width).

    Raises:
        ValueError: The data is truncated, or is for another size.
    """
    bits, position = format(int.from_bytes(rle, "big"), f"0{8 * len(rle)}b"), 0

    def read_bits(count: int) -> int:
        nonlocal position
        position += count
        if position > len(bits):
            raise ValueError("the run-length data is truncated")
        return int(bits[position - count : position], 2)

    if (value_count := read_bits(32)) != 4 * size[0] * size[1]:
        raise ValueError(f"it has {value_count // 4} pixels, not {size[1]}x{size[0]}")
    word_size, length_sizes = read_bits(5) + 1, [read_bits(4) + 1 for _ in range(4)]
    values, start = np.zeros(value_count, np.uint8), 0
    while start < value_count:
        is_repeat, length = read_bits(1), read_bits(length_sizes[read_bits(2)]) + 1
        values[start : start + length] = (
            read_bits(word_size) if is_repeat else [read_bits(word_size) for _ in range(length)]
        )
        start += length
    return _threshold_opacity(values[3::4].reshape(size))


def _threshold_opacity(opacity: np.ndarray) -> np.ndarray:
    """A stroke is anti-aliased, and not always opaque."""
    return opacity > opacity.max() // 2


def _is_task_file(path: Path) -> bool:
    return has_keys(path, "original_width")


def _read_task(values: dict[str, Any], path: Path, listing: Listing) -> Entry:
    if "data" in values:
        task = validate_values(values, _Task, path)
        finished = [annotation for annotation in task.annotations if not annotation.was_cancelled]
        # A region and its label can be two results that share an id.
        merged: dict[Any, dict[str, Any]] = defaultdict(dict)
        for index, result in enumerate(finished[-1].result if finished else ()):
            merged[str(result.get("id", index))] |= result | validate_values(result.get("value", {}), dict, path)
        data, regions, is_labelled = task.data, list(merged.values()), bool(finished)
    else:
        regions = [region for value in values.values() if isinstance(value, list) for region in value]
        data, is_labelled = values, bool(regions or values.get("annotation_id"))
    urls = [unquote(value) for value in data.values() if isinstance(value, str)]
    references = [
        part for url in urls for part in re.split(r"\?d=|\?", url) if Path(part).suffix.lower() in IMAGE_SUFFIXES
    ]
    references = references or [url for url in urls if "/" in url]
    if not references:
        raise GeoCueError(f"{path}: task {values.get('id')} names no image file.")
    # An uploaded file's name gains a random prefix.
    original_name = re.sub(r"^[0-9a-f]{8}-", "", Path(references[0]).name)
    image_path = listing.find_image(references[0], path) or listing.find_image(original_name, path)
    shapes = [
        _make_shape(region, path) for region in regions if isinstance(region, dict) and "original_width" in region
    ]
    annotation_path = path if is_labelled else None
    return Entry(image_path, annotation_path, list(filter(None, shapes)), NORMALIZED, image_reference=original_name)


def _make_shape(values: dict[str, Any], path: Path) -> Shape | None:
    labels = next((values[key] for key in _LABEL_KEYS if values.get(key)), None)
    if not isinstance(labels, list):
        return None
    name, region = str(labels[0]), validate_values(values, _Region, path)
    if region.rle is not None:
        return Bitmap(name, partial(decode_brush, bytes(region.rle), (region.original_height, region.original_width)))
    if region.points is not None:
        return Polygon(name, [np.reshape(region.points, (-1, 2)) / 100])
    if region.x is None:
        raise GeoCueError(f"{path}: a region of '{name}' is not a brush mask, polygon, rectangle, ellipse or point.")
    origin = np.array([region.x, region.y]) / 100
    if region.radiusX is not None:
        outline = make_ellipse(np.zeros(2), np.array([region.radiusX, region.radiusY]) / 100)
    elif region.height is not None:
        outline = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (region.width / 100, region.height / 100)
    else:
        return Prompt(name, origin[None])
    # Rotation is clockwise about the origin, in pixels.
    sides, angle = np.array([region.original_width, region.original_height]), np.radians(region.rotation)
    outline = origin + (outline * sides) @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]] / sides
    if region.radiusX is not None:
        return Polygon(name, [outline])
    return Prompt(name, np.array([outline.min(axis=0), outline.max(axis=0)]))


def _read_brush_files(listing: Listing) -> Export:
    """The PNG export names each mask by its task's id, and says nowhere which image that is."""
    tasks: dict[str, dict[int, list[tuple[str, Path]]]] = defaultdict(lambda: defaultdict(list))
    for path in listing.files:
        if match := BRUSH_FILE.fullmatch(path.name):
            tasks[f"task-{match['task']}"][int(match["annotation"])].append((match["label"], path))
    entries = []
    for task, annotations in tasks.items():
        layers = annotations[max(annotations)]
        shapes = [Bitmap(name, partial(_read_brush_file, path)) for name, path in layers]
        entries.append(Entry(listing.find_image(task, layers[0][1]), layers[0][1], shapes, image_reference=task))
    if not any(entry.image_path for entry in entries):
        raise GeoCueError(
            f"{entries[0].annotation_path} does not say which image it annotates. Put Label Studio's JSON export and "
            f"the images in {listing.root}, or name each image after its task, as in {entries[0].image_reference}.jpg."
        )
    return Export(entries)


def _read_brush_file(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        return _threshold_opacity(np.asarray(image.convert("L")))
