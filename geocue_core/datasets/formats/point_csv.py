"""Survey points in a CSV file with a row for each, as CoralNet exports them and as CPCe's data is tabulated."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from geocue_core.common.errors import GeoCueError
from geocue_core.datasets.annotations import Entry, Export, Prompt, Shape
from geocue_core.datasets.formats.parsing import MAX_DETECTION_FILE_COUNT, has_columns, read_table
from geocue_core.datasets.listing import Listing
from geocue_core.datasets.splits import parse_split

_COLUMNS = {
    "image": ("name", "image", "image name", "frame image name", "file", "file name", "filename", "photo"),
    "row": ("row", "y"),
    "column": ("column", "col", "x"),
    "label": ("label", "label code", "short code", "code", "raw data", "species", "class", "label id"),
}
# objects.csv of `predict` has a name, x, y and a class too.
_BOX_COLUMNS = {"width": ("width",), "height": ("height",), "x": ("x",)}
_MACHINE_ANNOTATOR = "robot"  # CoralNet's name for a suggestion that nobody has confirmed


def detect_export(listing: Listing) -> bool:
    return any(map(_is_point_file, listing.select_files(".csv", ".tsv")[:MAX_DETECTION_FILE_COUNT]))


def read_export(listing: Listing) -> Export:
    export = Export([], is_sparse=True)
    for path in filter(_is_point_file, listing.select_files(".csv", ".tsv")):
        points: dict[str, list[Shape]] = defaultdict(list)
        unconfirmed_count = 0
        for line_number, row in read_table(path, _COLUMNS, {"annotator": ("annotator",)}):
            if row.get("annotator") == _MACHINE_ANNOTATOR:
                unconfirmed_count += 1
            elif row["label"]:
                origin = f"{path}, line {line_number}"
                if not row["image"]:
                    raise GeoCueError(f"{origin}: the image name is empty. Fill it in on every row.")
                position = [_parse_coordinate(row[key], f"{origin}: {key}") for key in ("column", "row")]
                points[row["image"]].append(Prompt(row["label"], np.array([position])))
        if unconfirmed_count:
            export.warnings.append(f"{path}: left out {unconfirmed_count} unconfirmed machine annotation(s).")
        split = listing.get_split(path) or parse_split(re.split(r"[_.\-\s]", path.stem))
        export.entries += [
            Entry(listing.find_image(name, path, split), path, shapes, split=split, image_reference=name)
            for name, shapes in points.items()
        ]
    export.entries = _merge_entries(export.entries)
    return export


def _is_point_file(path: Path) -> bool:
    """Pixel rows and columns are evidence enough, so that a missing name or label is reported as such."""
    has_points = has_columns(path, _COLUMNS) or has_columns(path, {"row": ("row",), "column": ("column",)})
    return has_points and not has_columns(path, _BOX_COLUMNS)


def _merge_entries(entries: list[Entry]) -> list[Entry]:
    """One image can be spelled in two ways, or have points in two files."""
    merged: dict[Path | str, Entry] = {}
    for entry in entries:
        first = merged.setdefault(entry.image_path or entry.image_reference, entry)
        if first is not entry and isinstance(first.shapes, list):
            first.shapes.extend(entry.shapes or ())
    return list(merged.values())


def _parse_coordinate(text: str, origin: str) -> float:
    """Return the centre of the pixel that `text` counts to."""
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text):
        raise GeoCueError(f"{origin} '{text}' is ambiguous. Format the column as whole numbers without separators.")
    scientific = re.fullmatch(r"\d(?:[.,](\d*))?[Ee]\+?0?(\d)", text)
    if scientific and len(scientific[1] or "") < int(scientific[2]):
        raise GeoCueError(f"{origin} '{text}' may have been rounded. Format the column as whole numbers.")
    if not (scientific or re.fullmatch(r"[-+]?\d{1,9}([.,]\d*)?", text)):
        raise GeoCueError(f"{origin} should be a number of pixels, got '{text}'.")
    return float(text.replace(",", ".")) // 1 + 0.5
