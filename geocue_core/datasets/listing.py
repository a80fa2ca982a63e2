"""An export's files: which are photos, which are masks, and which photo an annotation means."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath

from geocue_core.common.errors import GeoCueError
from geocue_core.datasets.splits import parse_split
from geocue_core.io.images import IMAGE_SUFFIXES, list_files
from geocue_core.io.mask_files import select_photos
from geocue_core.io.sources import VIDEO_SUFFIXES

_ANNOTATION_SUFFIXES = {".cpc", ".csv", ".json", ".names", ".tsv", ".txt", ".yaml", ".yml"}


class Listing:
    """The files under `root`, in natural order. Annotations can refer to no file outside it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.files = list_files(root, IMAGE_SUFFIXES | VIDEO_SUFFIXES | _ANNOTATION_SUFFIXES) if root.is_dir() else []

    def select_files(self, *suffixes: str) -> list[Path]:
        """Return the files whose extension, in lower case, is one of `suffixes`."""
        return [path for path in self.files if path.suffix.lower() in suffixes]

    @cached_property
    def images(self) -> list[Path]:
        """The photos: every image file that is not a mask or a visualisation."""
        return select_photos(self.select_files(*IMAGE_SUFFIXES), self.root)

    def get_parts(self, path: Path) -> tuple[str, ...]:
        """Return the components of `path` below the root."""
        return path.parts[len(self.root.parts) :] if path.is_relative_to(self.root) else (path.name,)

    def get_split(self, path: Path) -> str | None:
        """Return the split that the directories of `path` name, or None."""
        return parse_split(self.get_parts(path)[:-1])

    def find_image(self, reference: str, annotation_path: Path, split: str | None = None) -> Path | None:
        """Find the photo that an annotation file refers to. Exports often hold the paths of another computer.

        Args:
            reference: A file name or a path, with either kind of slash, with or without its extension.
            annotation_path: The file that holds the reference.
            split: The annotation's split. A photo in another split's directory is not the one meant.

        Returns:
            The photo of that name whose path agrees best, or None if there is none.

        Raises:
            GeoCueError: Several photos agree equally well.
        """
        expected = PurePosixPath(reference.strip().replace("\\", "/").casefold())
        stem = expected.stem if expected.suffix in IMAGE_SUFFIXES else expected.name
        split = split or self.get_split(annotation_path)
        scores = {}
        for path in self._images_by_stem.get(stem.replace(" ", "_"), ()):
            directories = [part.casefold() for part in path.parent.parts]
            agreement = _count_shared(directories[::-1], expected.parent.parts[::-1])
            in_other_directory = not agreement and expected.parent.name in self._image_directory_names
            if not in_other_directory and (split is None or self.get_split(path) in (None, split)):
                proximity = _count_shared(path.parts, annotation_path.parts)
                is_exact = path.name.casefold() == expected.name
                scores[path] = agreement, self.get_split(path) == split, proximity, is_exact
        best_score = max(scores.values(), default=None)
        best = [path for path, score in scores.items() if score == best_score]
        if len(best) > 1:
            raise GeoCueError(f"{annotation_path}: '{reference}' could be {best[0]} or {best[1]}. Rename one.")
        return best[0] if best else None

    def index_by_name(self, files: list[Path], directory: Path) -> dict[str, Path]:
        """Key those of `files` that are under `directory` by their relative path without its extension.

        Raises:
            GeoCueError: Two differ only in extension.
        """
        index: dict[str, Path] = {}
        depth = len(directory.parts)
        for path in files:
            if path.parts[:depth] == directory.parts:
                other = index.setdefault("/".join((*path.parts[depth:-1], path.stem)), path)
                if other != path:
                    raise GeoCueError(
                        f"{other} and {path.name} differ only in extension, so cannot be paired. Rename one."
                    )
        return index

    @cached_property
    def _images_by_stem(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in self.images:
            index[path.stem.casefold().replace(" ", "_")].append(path)  # Uploading replaces spaces.
        return index

    @cached_property
    def _image_directory_names(self) -> set[str]:
        return {path.parent.name.casefold() for path in self.images} - {""}


def _count_shared(first: Sequence[str], second: Sequence[str]) -> int:
    """Return the length of the common prefix."""
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False)))
