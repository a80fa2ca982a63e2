"""Opens a data set in any format, as samples in a model's class ids."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from geocue_core.common.classes import UNLABELLED, LabelClass
from geocue_core.common.errors import GeoCueError
from geocue_core.datasets.annotations import Entry, Export
from geocue_core.datasets.archives import get_dataset_root, is_archive
from geocue_core.datasets.class_mapping import (
    BACKGROUND,
    ClassMapping,
    append_classes,
    get_declared_colors,
    list_annotated_names,
    map_for_scoring,
    map_for_training,
    require_annotated_names,
)
from geocue_core.datasets.formats import FORMATS, detect_format, voc
from geocue_core.datasets.listing import Listing
from geocue_core.datasets.masks import MaskSet
from geocue_core.datasets.samples import LabelReader, Sample
from geocue_core.datasets.splits import TEST, VALIDATION, parse_split, select_held_out
from geocue_core.io.frames import warn_once
from geocue_core.io.images import IMAGE_SUFFIXES

_STRUCTURAL_DIRECTORY = re.compile(r"images|JPEGImages|train_val|obj_\w+_data")


def is_dataset(path: Path) -> bool:
    """Return whether `path` is a directory or a zip in one of the annotation formats.

    Raises:
        GeoCueError: It is a zip that cannot be unpacked.
    """
    return detect_format(Listing(get_dataset_root(path))) is not None


def list_dataset_images(path: Path) -> list[Path] | None:
    """List the photos of all splits, without masks and visualisations. No annotation is parsed.

    Returns:
        Files under `get_dataset_root(path)`, or None if `path` is neither a data set nor a zip, or has no photos.

    Raises:
        GeoCueError: It is a zip that cannot be unpacked.
    """
    listing = Listing(get_dataset_root(path))
    return (listing.images or None) if is_archive(path) or detect_format(listing) else None


def read_classes(path: Path) -> tuple[LabelClass, ...] | None:
    """Read an export's class list.

    Returns:
        The background, then each class that has an annotation. None for masks that name no classes.

    Raises:
        GeoCueError: `path` is not a usable data set.
    """
    _, export = _read_export(path)
    if export.class_colors is None:
        return None
    return append_classes([BACKGROUND], get_declared_colors(export, require_annotated_names(path, export)))


def extend_classes(classes: Sequence[LabelClass], path: Path) -> tuple[LabelClass, ...]:
    """Return `classes`, followed by the annotated classes of the export at `path` whose names match none of them.

    Raises:
        GeoCueError: `path` is not a usable data set, or there are too many classes.
    """
    export = _read_export(path)[1]
    return append_classes(classes, get_declared_colors(export, list_annotated_names(export)))


def open_dataset(path: Path, classes: Sequence[LabelClass], warnings: list[str] | None = None) -> list[Sample]:
    """Open the samples to score: the test split, else the validation split, else all.

    Args:
        path: A directory or a zip.
        classes: The model's classes. Annotations of other classes are ignored, with a warning.
        warnings: Receives each warning that is logged.

    Returns:
        Samples in natural order, not all of which need be labelled. Unannotated pixels are `UNANNOTATED`, unless only
        one of `classes` is left for them to be.

    Raises:
        GeoCueError: `path` is not a usable data set, or shares no class with the model.
    """
    warnings = [] if warnings is None else warnings
    listing, export = _read_export(path, warnings)
    mapping = map_for_scoring(path, export, classes, warnings)
    reader = _make_reader(path, export, classes, mapping, uses_sam=not export.is_sparse)
    return [_make_sample(listing, entry, reader) for entry in _select_scored_entries(export)]


def list_scored_images(path: Path) -> list[Path]:
    """Return the images of `open_dataset`'s samples, in the same order, whatever the model's classes are.

    Raises:
        GeoCueError: `path` is not a usable data set.
    """
    return [_get_image_path(entry) for entry in _select_scored_entries(_read_export(path)[1])]


def open_labels(path: Path, classes: Sequence[LabelClass], warnings: list[str] | None = None) -> list[Sample]:
    """Open masks whose frames are elsewhere, such as in a video.

    Args:
        path: A directory of masks, or a mask export in the VOC layout: its zip, its directory or SegmentationClass/.
        classes: The model's classes.
        warnings: Receives each warning that is logged.

    Returns:
        A sample for each mask, for `read_labels`. Its name is the mask's relative path without its extension.

    Raises:
        GeoCueError: There are no masks, or their class list is unusable.
    """
    root = get_dataset_root(path)
    directory = voc.find_mask_directory(root) or root
    listing = Listing(directory)
    if not (files := listing.index_by_name(listing.select_files(*IMAGE_SUFFIXES), directory)):
        raise GeoCueError(f"{path} holds no masks. Name their directory; in predict's results, that is labels/.")
    entries = {name: Entry(file, file) for name, file in files.items()}
    is_voc = directory.resolve().name in voc.MASK_DIRECTORIES
    export = voc.make_export(list(entries.values()), directory.resolve().parent if is_voc else directory)
    mapping = map_for_scoring(path, export, classes, [] if warnings is None else warnings)
    reader = _make_reader(path, export, classes, mapping, uses_sam=False)
    return [Sample(name, files[name], entry, reader) for name, entry in entries.items()]


def open_training_splits(
    path: Path, classes: Sequence[LabelClass], fraction: float, *, partial: bool = False
) -> tuple[list[Sample], list[Sample]]:
    """Open the training and validation samples. A test split is left out.

    Args:
        path: A directory or a zip.
        classes: The classes to train, which must include the export's.
        fraction: About how much to hold out for validation, unless the data set has a validation split.
        partial: Label unannotated pixels `UNANNOTATED`. Otherwise they are class 0. It also holds out single frames
            and not whole sub-directories, since each of an adaptation's few may hold other classes.

    Returns:
        The training samples and the validation samples, at least one of each.

    Raises:
        GeoCueError: `path` is not a usable data set, is SUIM's test split, or does not fit `classes`.
    """
    warnings: list[str] = []
    listing, export = _read_export(path, warnings)
    mapping = map_for_training(path, export, classes, partial)
    reader = _make_reader(path, export, classes, mapping, uses_sam=True)
    entries = [entry for entry in export.entries if entry.annotation_path or export.requires_labels]
    if skipped := [entry for entry in export.entries if not (entry.annotation_path or export.requires_labels)]:
        warn_once(warnings, f"Left out {len(skipped)} image(s) without annotations, such as {skipped[0].image_path}.")
    # An export that has a single split uses its name as a title.
    has_splits = len({entry.split for entry in entries}) > 1
    if not has_splits and "TEST" in (listing.root.resolve().name, *listing.get_parts(_get_image_path(entries[0]))):
        raise GeoCueError(f"{path} is a test split, and training on it would void its scores. Name train_val.")
    samples = [(e.split, _make_sample(listing, e, reader)) for e in entries if e.split != TEST or not has_splits]
    training = [sample for split, sample in samples if split != VALIDATION]
    validation = [sample for split, sample in samples if split == VALIDATION]
    if training and validation:
        return training, validation
    pool = training or validation
    held = select_held_out([sample.name for sample in pool], fraction, by_directory=not partial)
    if all(sample.name in held for sample in pool):
        raise GeoCueError(f"{path} has {len(pool)} labelled image(s), which leaves none to train on beside validation.")
    return [s for s in pool if s.name not in held], [s for s in pool if s.name in held]


def _read_export(path: Path, warnings: list[str] | None = None) -> tuple[Listing, Export]:
    """Return the export with only the entries that have an image, each with its split. None logs no warnings."""
    if not path.exists():
        raise GeoCueError(f"{path} does not exist. Name a data set's directory or zip.")
    listing = Listing(get_dataset_root(path))
    if (format_name := detect_format(listing)) is None:
        raise GeoCueError(
            f"{path} is not a data set. Name a directory or a zip that holds the images and their annotations, in "
            f"one of these formats: {', '.join(FORMATS)}."
        )
    export = FORMATS[format_name].read_export(listing)
    present = [entry for entry in export.entries if entry.image_path]
    if missing := [entry for entry in export.entries if not entry.image_path]:
        example = f"'{missing[0].image_reference}' of {missing[0].annotation_path}"
        if not any(entry.annotation_path for entry in present):
            raise GeoCueError(f"{path} lacks all its annotated images, such as {example}. Copy the images into it.")
        export.warnings.append(f"Left out {len(missing)} annotated image(s) that {path} lacks, such as {example}.")
    if not present or not (export.requires_labels or any(entry.annotation_path for entry in present)):
        raise GeoCueError(f"{path} holds no annotated images ({format_name} format).")
    order = {image: index for index, image in enumerate(listing.images)}
    present.sort(key=lambda entry: order.get(_get_image_path(entry), len(order)))
    export.entries = [replace(e, split=e.split or listing.get_split(_get_image_path(e))) for e in present]
    for message in export.warnings if warnings is not None else ():
        warn_once(warnings, message)  # type: ignore[arg-type]
    return listing, export


def _select_scored_entries(export: Export) -> list[Entry]:
    labelled_splits = {entry.split for entry in export.entries if entry.annotation_path}
    split = next((split for split in (TEST, VALIDATION) if split in labelled_splits), None)
    return [entry for entry in export.entries if split in (None, entry.split)]


def _get_image_path(entry: Entry) -> Path:
    assert entry.image_path is not None
    return entry.image_path


def _make_sample(listing: Listing, entry: Entry, reader: LabelReader) -> Sample:
    image_path = _get_image_path(entry)
    directories = listing.get_parts(image_path)[:-1]
    kept = [name for name in directories if not _STRUCTURAL_DIRECTORY.fullmatch(name) and not parse_split([name])]
    return Sample("/".join([*kept, image_path.stem]), image_path, entry, reader)


def _make_reader(
    path: Path, export: Export, classes: Sequence[LabelClass], mapping: ClassMapping, uses_sam: bool
) -> LabelReader:
    mask_paths = [entry.annotation_path for entry in export.entries if entry.annotation_path and entry.shapes is None]
    if export.is_sparse:
        mapping = replace(mapping, unannotated_id=UNLABELLED)
    return LabelReader(path.resolve().name, mapping, export.masks or MaskSet(mask_paths, classes), uses_sam)
