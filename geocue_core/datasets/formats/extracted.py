"""What `geocue extract` writes: the same pre-annotations as LabelMe and as COCO, either of which a user corrects."""

import hashlib
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from geocue_core.common.errors import GeoCueError
from geocue_core.datasets.annotations import Entry, Export, Polygon, Shape
from geocue_core.datasets.formats import coco, labelme
from geocue_core.datasets.formats.parsing import Record, read_json
from geocue_core.datasets.listing import Listing

MANIFEST_FILE = "extract.json"


class _Frame(Record):
    image: str  # its file name
    outlines: list[str]  # the `hash_shape` of each pre-annotation


class Manifest(Record):
    """What was written, which tells a corrected file from an untouched one."""

    format: Literal[1]
    frames: list[_Frame]
    files: dict[str, str]  # a hash of each file, by its relative path


def detect_export(listing: Listing) -> bool:
    return bool(_list_manifests(listing))


def read_export(listing: Listing) -> Export:
    export, untouched = Export([]), []
    for path in _list_manifests(listing):
        written = {frame.image: sorted(frame.outlines) for frame in read_json(path, Manifest).frames}
        part = Listing(path.parent)
        versions: dict[Path, list[Entry]] = defaultdict(list)
        coco_files = filter(coco.is_coco_file, part.select_files(".json"))
        for entry in labelme.read_entries(part) + [
            e for file in coco_files for e in coco.read_file(file, part).entries
        ]:
            if entry.image_path:  # Deleting an image is how a user rejects it.
                versions[entry.image_path].append(entry)
        for image, entries in versions.items():
            original = written.get(image.name, [])
            hashed = [(entry, list(map(hash_shape, entry.shapes or ()))) for entry in entries]
            corrected = {tuple(sorted(keys)): (entry, keys) for entry, keys in hashed if sorted(keys) != original}
            if len(corrected) > 1:
                first, second, *_ = (entry.annotation_path for entry, _ in corrected.values())
                raise GeoCueError(f"{first} and {second} hold different corrections of {image}. Remove one of them.")
            if not corrected:
                untouched.append(image)
            export.entries.append(_mark_outlines(*next(iter(corrected.values()), hashed[0]), original))
    if len(untouched) == len(export.entries):
        export.warnings.append(f"No frame in {listing.root} has been corrected, so all labels are the model's own.")
    elif untouched:
        # Nobody may have looked at these, and a new class's objects in them would be taught as something else.
        export.entries = [entry for entry in export.entries if entry.image_path not in untouched]
        export.warnings.append(
            f"{len(untouched)} frame(s), such as {untouched[0]}, are unchanged and count as not annotated. To confirm "
            "one, move a vertex or draw a shape labelled 'background'."
        )
    labelled = {entry.image_path for entry in export.entries}
    export.entries += [Entry(path, None) for path in listing.images if path not in labelled]
    return export


def hash_shape(shape: Shape) -> str:
    """Return a key that survives a labelling tool's rewriting of a polygon, but no edit of it."""
    geometry: Any = (
        [ring.round().astype(int).tolist() for ring in shape.rings] if isinstance(shape, Polygon) else id(shape)
    )
    return hashlib.sha256(ascii((shape.class_name, geometry)).encode()).hexdigest()[:12]


def _list_manifests(listing: Listing) -> list[Path]:
    return [path for path in listing.files if path.name == MANIFEST_FILE and (path.parent / "images").is_dir()]


def _mark_outlines(entry: Entry, keys: list[str], original: list[str]) -> Entry:
    """An outline that the user has relabelled or moved is the user's, whatever its description still says."""
    shapes = [
        replace(shape, is_model_labelled=key in original) for shape, key in zip(entry.shapes or (), keys, strict=True)
    ]
    return replace(entry, shapes=shapes, split=None)
