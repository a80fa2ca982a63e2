"""Maps an export's classes to a model's, by name."""

import colorsys
import itertools
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from geocue_core.common.classes import MAX_CLASS_COUNT, UNLABELLED, Color, LabelClass
from geocue_core.common.errors import GeoCueError
from geocue_core.datasets.annotations import UNANNOTATED, Export
from geocue_core.io.frames import warn_once

BACKGROUND = LabelClass(name="background", color=(0, 0, 0))
_IGNORED_NAMES = ("ignore", "ignored", "void", "unlabeled", "unlabelled")
_MIN_COLOR_DISTANCE = 90


@dataclass(frozen=True)
class ClassMapping:
    """What an export's annotations mean in a model's class ids."""

    ids: dict[str, int]  # by normalised name
    annotated_ids: frozenset[int]
    unannotated_id: int = UNANNOTATED

    def get_id(self, name: str) -> int:
        """Return the label of the export's class `name`: 255 if it is to be ignored or the model lacks it."""
        return self.unannotated_id if is_background(name) else self.ids.get(normalize_class_name(name), UNLABELLED)


def normalize_class_name(name: str) -> str:
    """Return the key that class names are compared by, in which `Sea_floor` equals `sea floor` and `seafloor`."""
    return re.sub(r"[\s\0_-]+|\.\s*$", "", unicodedata.normalize("NFKC", name).casefold())


def is_background(name: str) -> bool:
    """Return whether `name` is a labelling tool's name for the pixels that have no annotation."""
    return normalize_class_name(name) == BACKGROUND.name


def is_annotated_class(name: str) -> bool:
    """Return whether `name` is a class, and neither the background nor a marker for pixels to ignore."""
    return normalize_class_name(name) not in ("", BACKGROUND.name, *_IGNORED_NAMES)


def list_annotated_names(export: Export) -> list[str]:
    """Return the classes that have at least one annotation, in the export's order and first spelling."""
    declared = [name for name in export.class_colors or () if is_annotated_class(name)]
    found = {shape.class_name for entry in export.entries if entry.image_path for shape in entry.shapes or ()}
    for path in export.masks.paths if export.masks else ():
        assert export.masks is not None
        if found.issuperset(declared):
            break
        labels = export.masks.read(path)
        found.update(
            entry.name
            for index, entry in enumerate(export.masks.classes)
            if entry.name not in found and (labels == index).any()
        )
    names: dict[str, str] = {}
    for name in [*(name for name in declared if name in found), *sorted(filter(is_annotated_class, found))]:
        names.setdefault(normalize_class_name(name), name.strip())
    return list(names.values())


def get_declared_colors(export: Export, names: Iterable[str]) -> dict[str, Color | None]:
    """Return the colour that `export` declares for each of `names`, or None."""
    return {name: (export.class_colors or {}).get(name) for name in names}


def append_classes(classes: Sequence[LabelClass], colors: Mapping[str, Color | None]) -> tuple[LabelClass, ...]:
    """Return `classes`, then the names in `colors` that match none of them. A colour that is in use is replaced.

    Raises:
        GeoCueError: That makes more than `MAX_CLASS_COUNT` classes.
    """
    known = {normalize_class_name(entry.name) for entry in classes}
    added: dict[str, str] = {}
    for name in colors:
        if (key := normalize_class_name(name)) not in known:
            added.setdefault(key, name)
    if len(classes) + len(added) > MAX_CLASS_COUNT:
        raise GeoCueError(f"{len(added)} classes would be added, but a model has at most {MAX_CLASS_COUNT} in all.")
    result = list(classes)
    for name in added.values():
        used = [BACKGROUND.color, *(color for entry in result for color in (entry.color, *entry.mask_colors))]
        declared = colors[name]
        result.append(LabelClass(name=name, color=declared if declared and declared not in used else pick_color(used)))
    return tuple(result)


def pick_color(used: Iterable[Color]) -> Color:
    """Return the first colour of a fixed sequence that differs clearly from all of `used`."""
    used = list(used)
    for index in itertools.count():
        hsv = (0.97 + 0.618034 * index) % 1, (0.9, 0.55, 1)[index // 5 % 3], (0.95, 0.65)[index // 15 % 2]
        red, green, blue = (round(255 * channel) for channel in colorsys.hsv_to_rgb(*hsv))
        distances = (abs(red - r) + abs(green - g) + abs(blue - b) for r, g, b in used)
        if min(distances, default=255) >= max(1, _MIN_COLOR_DISTANCE - index):
            break
    return red, green, blue


def require_annotated_names(path: Path, export: Export) -> list[str]:
    """Return `list_annotated_names(export)`, or raise GeoCueError about `path` if there are none."""
    if names := list_annotated_names(export):
        return names
    raise GeoCueError(f"{path} has no annotation of any class. Label some objects, and export it again.")


def _match_classes(path: Path, export: Export, classes: Sequence[LabelClass]) -> tuple[ClassMapping, list[str]]:
    """Return the mapping, and the annotated names that `classes` lacks."""
    if export.class_colors is None:
        return ClassMapping({}, frozenset(range(len(classes)))), []
    ids = {normalize_class_name(entry.name): index for index, entry in enumerate(classes)}
    names = {normalize_class_name(name): name for name in require_annotated_names(path, export)}
    mapping = ClassMapping(ids, frozenset(ids[key] for key in names if key in ids))
    return mapping, [name for key, name in names.items() if key not in ids]


def map_for_scoring(path: Path, export: Export, classes: Sequence[LabelClass], warnings: list[str]) -> ClassMapping:
    """Map the export at `path` to a model's `classes`, and add the classes that the model lacks to `warnings`.

    Raises:
        GeoCueError: The two share no class.
    """
    mapping, unknown = _match_classes(path, export, classes)
    if not mapping.annotated_ids:
        raise GeoCueError(
            f"{path} annotates {', '.join(unknown)}, but the model's classes are {', '.join(c.name for c in classes)}. "
            "Give matching classes the same name, or add them to the model with `geocue train adapt`."
        )
    if unknown:
        warn_once(warnings, f"The model has no class {', '.join(unknown)}, so those pixels are not scored.")
    others = set(range(len(classes))) - mapping.annotated_ids
    if len(others) > 1 or export.is_sparse:
        return mapping
    return ClassMapping(mapping.ids, frozenset(range(len(classes))), others.pop() if others else UNLABELLED)


def map_for_training(path: Path, export: Export, classes: Sequence[LabelClass], partial: bool) -> ClassMapping:
    """Map the export at `path` to the `classes` to train. Unannotated pixels are class 0, unless `partial` is set.

    Raises:
        GeoCueError: `classes` lacks an annotated class, or class 0 cannot stand for the unannotated pixels.
    """
    mapping, unknown = _match_classes(path, export, classes)
    if unknown:
        raise GeoCueError(
            f"{path} annotates {', '.join(unknown)}, which the class list ({', '.join(c.name for c in classes)}) "
            "lacks. Add them to it, or leave out --classes to use the export's own."
        )
    if partial or export.is_sparse or export.class_colors is None:
        return replace(mapping, unannotated_id=UNANNOTATED if partial else UNLABELLED)
    declared = {mapping.get_id(name) for name in export.class_colors if is_annotated_class(name)}
    others = [entry.name for index, entry in enumerate(classes) if index not in declared | mapping.annotated_ids]
    if 0 in mapping.annotated_ids:
        return replace(mapping, unannotated_id=UNLABELLED)
    if set(others) - {classes[0].name} and not is_background(classes[0].name):
        raise GeoCueError(
            f"{path} does not annotate {', '.join(others)}, so its unannotated pixels cannot all be trained as "
            f"'{classes[0].name}'. Use `geocue train adapt`, which keeps a model's classes, or leave out --classes."
        )
    return replace(mapping, unannotated_id=0)
