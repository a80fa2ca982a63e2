"""Times each annotation reader, in CPU time, on a generated export of 100 images and on one of 5,000.

    python -m bench.annotations

Each 640x480 image has 10 polygons of 40 vertices, the same regions as brush masks, or 50 survey points. The exit
status is 1 if the time to open an export grows faster than its image count.
"""

import argparse
import itertools
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from geocue_core.common.classes import LabelClass
from geocue_core.datasets import open_dataset
from geocue_core.datasets.annotations import Polygon
from geocue_core.datasets.formats.extracted import MANIFEST_FILE, hash_shape
from geocue_core.datasets.synthetic import render_clip
from geocue_core.io.images import encode_jpeg, encode_png
from geocue_core.offline.extract_annotations import OutlinedImage, make_coco_document

IMAGE_COUNTS = 100, 5000
READ_COUNT = 50
MAX_IMAGE_TIME_GROWTH = 1.5
MAX_BRUSH_RUN = 1 << 16
WIDTH, HEIGHT, TWIPS_PER_PIXEL = 640, 480, 15
CLASSES = LabelClass(name="background", color=(0, 0, 0)), LabelClass(name="fish", color=(128, 0, 0))

_rng, _angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 40, endpoint=False)
POLYGONS = _rng.uniform(50, 430, (10, 1, 2)) + 40 * np.stack([np.cos(_angles), np.sin(_angles)], 1)
POINTS = _rng.integers(0, (WIDTH, HEIGHT), (50, 2))
MASK = cv2.fillPoly(np.zeros((HEIGHT, WIDTH), np.uint8), POLYGONS.astype(np.int32), (1,))
JPEG = encode_jpeg(next(render_clip(1)), 50)

Files = dict[str, bytes | str]


def make_images(names: list[str], directory: str = "images") -> Files:
    return {f"{directory}/{name}.jpg": JPEG for name in names}


def make_mask_directories(names: list[str]) -> Files:
    return make_images(names) | dict.fromkeys((f"masks/{name}.png" for name in names), encode_png(MASK))


def make_voc(names: list[str]) -> Files:
    mask = encode_png(MASK, [channel for entry in CLASSES for channel in entry.color])
    masks = dict.fromkeys((f"SegmentationClass/{name}.png" for name in names), mask)
    return make_images(names, "JPEGImages") | masks | {"labelmap.txt": "background:0,0,0::\nfish:128,0,0::\n"}


def make_roboflow(names: list[str]) -> Files:
    masks = dict.fromkeys((f"train/{name}_mask.png" for name in names), encode_png(MASK))
    return make_images(names, "train") | masks | {"train/_classes.csv": "Pixel Value, Class\n0, background\n1, fish\n"}


def make_labelme(names: list[str]) -> Files:
    shapes = [{"label": "fish", "shape_type": "polygon", "points": polygon} for polygon in POLYGONS.tolist()]
    documents = {f"images/{name}.json": json.dumps({"shapes": shapes, "imagePath": f"{name}.jpg"}) for name in names}
    return make_images(names) | documents


def make_coco(names: list[str]) -> Files:
    polygons = POLYGONS.round(2).reshape(len(POLYGONS), 1, -1).tolist()
    document = {
        "categories": [{"id": 1, "name": "fish"}],
        "images": [{"id": index, "file_name": f"{name}.jpg"} for index, name in enumerate(names)],
        "annotations": [
            {"image_id": index, "category_id": 1, "segmentation": polygon}
            for index in range(len(names))
            for polygon in polygons
        ],
    }
    return make_images(names) | {"instances.json": json.dumps(document)}


def make_tasks(names: list[str], values: list[dict[str, object]]) -> Files:
    regions = [{"original_width": WIDTH, "original_height": HEIGHT, "value": value} for value in values]
    tasks = [{"data": {"image": f"/data/upload/1/{name}.jpg"}, "annotations": [{"result": regions}]} for name in names]
    return make_images(names) | {"tasks.json": json.dumps(tasks, separators=(",", ":"))}


def make_label_studio(names: list[str]) -> Files:
    polygons = (100 * POLYGONS / (WIDTH, HEIGHT)).tolist()
    return make_tasks(names, [{"points": polygon, "polygonlabels": ["fish"]} for polygon in polygons])


def encode_brush(mask: np.ndarray, opacity: int = 255) -> list[int]:
    """Encode a bool mask as a Label Studio brush region: short runs as literals, and the others as repeats."""
    bits = f"{4 * mask.size:032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}"
    for value, run in itertools.groupby(np.repeat(mask.ravel() * opacity, 4).tolist()):
        for remaining in range(len(list(run)), 0, -MAX_BRUSH_RUN):
            length, word = min(remaining, MAX_BRUSH_RUN), f"{value:08b}"
            bits += f"000{length - 1:03b}{word * length}" if length <= 8 else f"111{length - 1:016b}{word}"
    return np.packbits([int(bit) for bit in bits]).tolist()


def make_brushes(names: list[str]) -> Files:
    masks = (cv2.fillPoly(np.zeros_like(MASK), [polygon], (1,)) > 0 for polygon in POLYGONS.astype(np.int32))
    return make_tasks(names, [{"rle": encode_brush(mask), "brushlabels": ["fish"]} for mask in masks])


def make_extracted(names: list[str]) -> Files:
    """The output of `geocue extract`, with the outlines of every LabelMe file corrected."""
    outlines = [Polygon("fish", [ring]) for ring in POLYGONS.astype(np.int32) + 1]
    images = [OutlinedImage(f"{name}.jpg", (HEIGHT, WIDTH), outlines) for name in names]
    hashes = list(map(hash_shape, outlines))
    manifest = {"format": 1, "frames": [{"image": x.file_name, "outlines": hashes} for x in images], "files": {}}
    coco = make_coco_document(images, CLASSES, "suim")
    return make_labelme(names) | {MANIFEST_FILE: json.dumps(manifest), "instances.json": json.dumps(coco)}


def make_yolo(names: list[str]) -> Files:
    text = "".join(f"0 {' '.join(f'{x:.6f}' for x in polygon.flat)}\n" for polygon in POLYGONS / (WIDTH, HEIGHT))
    return make_images(names) | {f"labels/{name}.txt": text for name in names} | {"classes.txt": "fish\n"}


def make_point_csv(names: list[str]) -> Files:
    rows = (f"{name}.jpg,{y},{x},fish\n" for name in names for x, y in POINTS.tolist())
    return make_images(names) | {"points.csv": "Name,Row,Column,Label\n" + "".join(rows)}


def make_cpce(names: list[str]) -> Files:
    positions = [f"{x},{y}" for x, y in TWIPS_PER_PIXEL * POINTS]
    body = "\r\n".join([*["0,0"] * 4, str(len(POINTS)), *positions, *['"1","fish","Notes",""'] * len(POINTS)])
    size = f"{TWIPS_PER_PIXEL * WIDTH},{TWIPS_PER_PIXEL * HEIGHT}"
    return make_images(names) | {f"images/{name}.cpc": f'"codes.txt","{name}.jpg",{size}\r\n{body}' for name in names}


EXPORTS: dict[str, Callable[[list[str]], Files]] = {
    "masks": make_mask_directories,
    "voc": make_voc,
    "roboflow": make_roboflow,
    "labelme": make_labelme,
    "coco": make_coco,
    "label-studio": make_label_studio,
    "brushes": make_brushes,
    "extracted": make_extracted,
    "yolo": make_yolo,
    "point-csv": make_point_csv,
    "cpce": make_cpce,
}


def write_export(format_name: str, image_count: int, directory: Path) -> None:
    for name, content in EXPORTS[format_name]([f"frame{index}" for index in range(image_count)]).items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)


def time_export(format_name: str, image_count: int) -> tuple[float, float]:
    """Return the seconds to open the export, and the milliseconds to read one image with its labels."""
    with tempfile.TemporaryDirectory() as directory:
        write_export(format_name, image_count, Path(directory))
        started_at = time.process_time()
        samples = open_dataset(Path(directory), CLASSES)
        opened_at = time.process_time()
        has_labels = [(sample.read()[1] == 1).any() for sample in samples[:READ_COUNT]]
        read_ms = 1000 * (time.process_time() - opened_at) / READ_COUNT
    if len(samples) != image_count or not all(has_labels):
        sys.exit(f"The {format_name} export was not read completely.")
    return opened_at - started_at, read_ms


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=EXPORTS, default=EXPORTS, help="run only these formats")
    is_met = True
    print(f"{'':14}" + "".join(f"{f'open {count}, s':>14}" for count in IMAGE_COUNTS) + f"{'read one, ms':>14}")
    for format_name in parser.parse_args().only:
        (small_s, _), (large_s, read_ms) = (time_export(format_name, count) for count in IMAGE_COUNTS)
        print(f"{format_name:14}{small_s:14.2f}{large_s:14.2f}{read_ms:14.1f}", flush=True)
        is_met &= large_s / IMAGE_COUNTS[1] <= MAX_IMAGE_TIME_GROWTH * small_s / IMAGE_COUNTS[0]
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
