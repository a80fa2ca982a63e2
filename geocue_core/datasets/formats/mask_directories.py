"""images/ beside masks/, paired by name: SUIM, mmsegmentation, and either of them split into directories."""

from pathlib import Path

from geocue_core.datasets.annotations import Entry, Export
from geocue_core.datasets.listing import Listing
from geocue_core.datasets.splits import parse_split
from geocue_core.io.images import IMAGE_SUFFIXES
from geocue_core.io.mask_files import BRUSH_FILE, MASK_DIRECTORIES


def detect_export(listing: Listing) -> bool:
    return bool(_find_directories(listing))


def read_export(listing: Listing) -> Export:
    entries, files = [], listing.select_files(*IMAGE_SUFFIXES)
    for image_directory, mask_directory in _find_directories(listing):
        masks = listing.index_by_name(files, mask_directory)
        entries += [
            Entry(path, masks.get(name) or masks.get(f"{name}_mask"))
            for name, path in listing.index_by_name(files, image_directory).items()
        ]
    return Export(entries, class_colors=None, requires_labels=True)


def _find_directories(listing: Listing) -> list[tuple[Path, Path]]:
    """Return each image directory with its mask directory, at the root and in its splits."""
    found = set()
    for path in listing.select_files(*IMAGE_SUFFIXES):
        parts = listing.get_parts(path)[:-1]
        depth = 1 if parts and (parts[0] == "train_val" or parse_split(parts[:1])) else 0
        if len(parts) > depth and parts[depth] in MASK_DIRECTORIES and not BRUSH_FILE.fullmatch(path.name):
            found.add(parts[: depth + 1])
    pairs: dict[Path, Path] = {}
    for parts in sorted(found, key=lambda parts: (MASK_DIRECTORIES.index(parts[-1]), parts)):
        pairs.setdefault(listing.root.joinpath(*parts[:-1], "images"), listing.root.joinpath(*parts))
    # COCO's annotations/ can hold panoptic PNGs, in a directory named after their JSON file.
    return [
        (images, masks) for images, masks in pairs.items() if images.is_dir() and not any(masks.glob("panoptic_*.json"))
    ]
