"""Reads the text, JSON and CSV files that the formats are made of."""

import csv
import hashlib
import io
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from geocue_core.common.cache import get_cache_directory
from geocue_core.common.errors import GeoCueError
from geocue_core.common.files import write_atomically

T = TypeVar("T")
Side = Annotated[int, Field(ge=0, le=32_768)]
Columns = Mapping[str, Sequence[str]]  # each column's accepted titles, in lower case, the preferred one first

# Detection reads no more than this many files of a kind, since a directory of frames can have one for each.
MAX_DETECTION_FILE_COUNT = 200
_MAX_TITLE_ROW_COUNT = 30
# Building an adapter takes longer than validating one shape.
_get_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class Record(BaseModel):
    """A part of another tool's JSON. Keys that are not needed are ignored."""

    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)


def has_keys(path: Path, *keys: str) -> bool:
    """Return whether a JSON file, which may be corrupt, mentions all of `keys`."""
    data = _read_sample(path)
    return all(re.search(rb'"%s"\s*:' % key.encode(), data) for key in keys)


def read_text(path: Path, errors: str = "strict") -> str:
    """Read a UTF-8 or UTF-16 file. `errors` is as in `bytes.decode`.

    Raises:
        GeoCueError: It has another encoding, and `errors` is strict.
    """
    data = path.read_bytes()
    try:
        return data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError as error:
        raise GeoCueError(f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, 'CSV UTF-8').") from error


def read_lines(path: Path) -> list[str]:
    """Read the lines of a list file, stripped, without blank lines and comments."""
    return [line for line in map(str.strip, read_text(path).splitlines()) if line and not line.startswith("#")]


def read_json(path: Path, schema: type[T]) -> T:
    """Read a JSON file as `schema`.

    Raises:
        GeoCueError: It is not JSON, or a value is missing or wrong.
    """
    try:
        return validate_values(json.loads(path.read_bytes()), schema, path)
    except (ValueError, RecursionError) as error:
        raise GeoCueError(f"{path} is not valid JSON: {error}. Export it again.") from error


def validate_values(values: Any, schema: type[T], path: Path) -> T:
    """Convert parsed `values` to `schema`.

    Raises:
        GeoCueError: A value is missing or wrong. Only the first is named, since a tool repeats its mistakes.
    """
    try:
        return _get_adapter(schema).validate_python(values)
    except ValidationError as error:
        problem = error.errors()[0]
        location = ".".join(map(str, problem["loc"])) or "top level"
        raise GeoCueError(f"{path}: {location}: {problem['msg']}.") from error


def has_columns(path: Path, columns: Columns) -> bool:
    """Return whether a CSV file has a header with all of `columns`."""
    return _find_header(_read_sample(path, 1 << 16).decode("utf-8-sig", "replace").splitlines(), columns) is not None


def read_table(
    path: Path, columns: Columns, optional: Columns | None = None, errors: str = "strict"
) -> Iterator[tuple[int, dict[str, str]]]:
    """Read a CSV file as spreadsheets save it: with commas, semicolons or tabs, title rows and blank rows.

    Args:
        path: The file.
        columns: Those that the header must have.
        optional: Those that it may have.
        errors: As in `read_text`. With `replace`, ASCII cells are read from a file in any code page.

    Yields:
        Each row's line number, and its stripped cells by the keys of `columns` and `optional`.

    Raises:
        GeoCueError: The header lacks a column, or the quoting is broken.
    """
    lines = io.StringIO(read_text(path, errors), newline=None).readlines()
    if (header := _find_header(lines, columns)) is None:
        raise GeoCueError(f"{path} needs a header with the columns {', '.join(t[0] for t in columns.values())}.")
    header_index, delimiter, titles = header
    indices = _locate_columns(titles, {**columns, **(optional or {})})
    reader = csv.reader(lines[header_index + 1 :], delimiter=delimiter, skipinitialspace=delimiter != "\t")
    try:
        for row in reader:
            # The first cell rules out nearly every row, which spares normalising the others.
            is_header = _normalize_titles(row[:1]) == titles[:1] and _normalize_titles(row) == titles
            if any(cell.strip() for cell in row) and not row[0].startswith("#") and not is_header:
                cells = {key: row[index].strip() if index < len(row) else "" for key, index in indices.items()}
                yield header_index + 1 + reader.line_num, cells
    except csv.Error as error:
        raise GeoCueError(f"{path}, line {header_index + 1 + reader.line_num}: {error}.") from error


def cache_image(data: bytes, name: str) -> Path:
    """Save an image that an export embeds or implies as a file called `name` in the cache, and return its path."""
    path = get_cache_directory() / "exports" / "images" / hashlib.sha256(data).hexdigest()[:16] / name
    if not path.exists():
        with write_atomically(path) as temporary:
            temporary.write_bytes(data)
    return path


def _read_sample(path: Path, size: int = -1) -> bytes:
    """Return a file's bytes for detection. Without NULs, UTF-16 is detected too."""
    try:
        with path.open("rb") as file:
            return file.read(size).replace(b"\0", b"")
    except OSError:
        return b""


def _normalize_titles(row: Sequence[str]) -> list[str]:
    return [" ".join(re.findall(r"[^\W_]+", title.casefold())) for title in row]


def _locate_columns(titles: list[str], columns: Columns) -> dict[str, int]:
    found = {key: [titles.index(title) for title in accepted if title in titles] for key, accepted in columns.items()}
    return {key: indices[0] for key, indices in found.items() if indices}


def _find_header(lines: Sequence[str], columns: Columns) -> tuple[int, str, list[str]] | None:
    for index, line in enumerate(lines[:_MAX_TITLE_ROW_COUNT]):
        for delimiter in ",;\t|":
            titles = _normalize_titles(next(csv.reader([line[: 1 << 16].rstrip()], delimiter=delimiter), []))
            if len(_locate_columns(titles, columns)) == len(columns):
                return index, delimiter, titles
    return None
