"""Roboflow's semantic segmentation masks: NAME.jpg beside NAME_mask.png, with _classes.csv in each split."""

from pathlib import Path

from geocue_core.common.classes import MAX_CLASS_COUNT, LabelClass
from geocue_core.common.errors import GeoCueError
from geocue_core.datasets.annotations import Entry, Export
from geocue_core.datasets.class_mapping import BACKGROUND
from geocue_core.datasets.formats.parsing import read_table
from geocue_core.datasets.listing import Listing
from geocue_core.datasets.masks import MaskSet
from geocue_core.io.mask_files import ROBOFLOW_CLASSES, ROBOFLOW_MASK_SUFFIX

_COLUMNS = {"value": ("pixel value",), "name": ("class", "class name")}


def detect_export(listing: Listing) -> bool:
    return bool(_list_masks(listing))


def read_export(listing: Listing) -> Export:
    masks = _list_masks(listing)
    names: dict[int, str] = {}
    for path in sorted({mask.with_name(ROBOFLOW_CLASSES) for mask in masks}):
        for line_number, row in read_table(path, _COLUMNS):
            if not row["value"].isdecimal() or int(row["value"]) >= MAX_CLASS_COUNT or not row["name"]:
                raise GeoCueError(f"{path}, line {line_number}: expected a value under {MAX_CLASS_COUNT} and a name.")
            if (other := names.setdefault(int(row["value"]), row["name"])) != row["name"]:
                raise GeoCueError(f"{path}, line {line_number}: the value {row['value']} is already '{other}'.")
    names.setdefault(0, BACKGROUND.name)
    # The masks hold values, so each class's colour is its grey level.
    classes = [LabelClass(name=names.get(value, "void"), color=(value,) * 3) for value in range(max(names) + 1)]
    images = listing.index_by_name(listing.images, listing.root)
    entries = []
    for mask in masks:
        name = "/".join(listing.get_parts(mask)).removesuffix(ROBOFLOW_MASK_SUFFIX)
        entries.append(Entry(images.pop(name, None), mask, image_reference=name))
    entries += [Entry(path, None) for path in images.values()]
    return Export(entries, dict.fromkeys(entry.name for entry in classes), MaskSet(masks, classes))


def _list_masks(listing: Listing) -> list[Path]:
    directories = {path.parent for path in listing.files if path.name == ROBOFLOW_CLASSES}
    return [path for path in listing.files if path.name.endswith(ROBOFLOW_MASK_SUFFIX) and path.parent in directories]
