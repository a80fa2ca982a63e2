"""Tells a data set's masks and visualisations from its photos, by the names that labelling tools give them."""

import re
from collections.abc import Sequence
from pathlib import Path

MASK_DIRECTORIES = ("masks", "annotations", "labels")  # beside images/
BRUSH_FILE = re.compile(r"task-(?P<task>\d+)-annotation-(?P<annotation>\d+)-by-[^-]*-[^-]+-(?P<label>.+)-\d+\.png")
ROBOFLOW_CLASSES, ROBOFLOW_MASK_SUFFIX = "_classes.csv", "_mask.png"
_VOC_MASK_DIRECTORY = re.compile(r"Segmentation(Class|Object)\w*")


def select_photos(files: Sequence[Path], root: Path) -> list[Path]:
    """Return those of the image `files` under `root` that are neither masks nor visualisations."""
    directories = {path.parent for path in files}
    rendered = {directory for directory in directories if _is_rendered_directory(directory, root)}
    roboflow = {directory for directory in directories if (directory / ROBOFLOW_CLASSES).is_file()}
    return [
        path
        for path in files
        if path.parent not in rendered
        and not (path.name.endswith(ROBOFLOW_MASK_SUFFIX) and path.parent in roboflow)
        and not BRUSH_FILE.fullmatch(path.name)
    ]


def _is_rendered_directory(directory: Path, root: Path) -> bool:
    parts = directory.relative_to(root).parts
    return any(
        _VOC_MASK_DIRECTORY.fullmatch(name)
        or (name.endswith("Visualization") and root.joinpath(*parts[:depth], "JPEGImages").is_dir())
        or (name in MASK_DIRECTORIES and root.joinpath(*parts[:depth], "images").is_dir())
        for depth, name in enumerate(parts)
    )
