"""Opens an image, a directory, a video or a bag as a source of frames.

The bag and video modules are imported on demand: they are slow to import, and most runs need only one of them.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from geocue_core.common.errors import GeoCueError
from geocue_core.io.bags import list_storage_files
from geocue_core.io.chapters import find_discontinuity, group_chapters, is_gopro_name
from geocue_core.io.frames import Source, warn_once
from geocue_core.io.image_source import DEFAULT_FPS, ImageSource
from geocue_core.io.images import IMAGE_SUFFIXES, get_natural_sort_key, list_files, read_image
from geocue_core.io.mask_files import select_photos

if TYPE_CHECKING:
    from geocue_core.io.video_source import VideoSource

# Used to find videos in a directory. A file that is named directly may have any extension.
VIDEO_SUFFIXES = {
    *(
        ".264",
        ".265",
        ".3gp",
        ".asf",
        ".avi",
        ".dav",
        ".dv",
        ".flv",
        ".h264",
        ".h265",
        ".hevc",
        ".m2t",
        ".m2ts",
        ".m4v",
    ),
    *(".mjpeg", ".mjpg", ".mkv", ".mod", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob"),
    *(".webm", ".wmv"),
}
# FFmpeg opens some of these, but returns a thumbnail or a single tile.
_UNSUPPORTED_PHOTO_SUFFIXES = {".arw", ".cr2", ".cr3", ".dng", ".gpr", ".heic", ".heif", ".nef", ".orf", ".raf", ".rw2"}
_MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES | _UNSUPPORTED_PHOTO_SUFFIXES | {".bag", ".db3", ".gif", ".mcap"}
_OTHER_MEDIA_ADVICE = "Name videos and bags one at a time, and convert other images to PNG or JPEG."
_PATTERN_ADVICE = "Name one file, or the chapters of one recording with a quoted pattern such as 'GX??0042.MP4'."


def open_source(
    path: Path | str,
    topic: str | None = None,
    *,
    fps: float = DEFAULT_FPS,
    not_topics: Collection[str] = (),
    depth_topic: str | None = None,
    camera_info_topic: str | None = None,
) -> Source:
    """Open a source of frames.

    Args:
        path: An image, a video, a bag, a directory of images or of one recording's chapters, or a wildcard pattern for
            such chapters.
        topic: A bag's camera topic. By default it is the only one.
        fps: The frame rate that times image files.
        not_topics: Image topics that are not cameras, such as true labels.
        depth_topic: A bag's depth topic. By default it is the one that fits the camera best, if there is any.
        camera_info_topic: A bag's CameraInfo topic, with the same default.

    Returns:
        The source, which the caller closes.

    Raises:
        GeoCueError: `path` holds no readable frames, or a topic is missing or ambiguous.
    """
    path = Path(path)
    matches = [] if path.exists() else _expand_pattern(path)
    if not path.exists() and not matches:
        raise GeoCueError(f"{path} does not exist. Name an image, a directory of images, a video or a bag.")
    if not matches and list_storage_files(path):
        from geocue_core.io.bags.source import BagSource

        return BagSource(path, topic, not_topics, depth_topic, camera_info_topic)
    if requested := topic or depth_topic or camera_info_topic:
        raise GeoCueError(f"{path} is not a bag, so it has no topic {requested}. Leave the topic out.")
    if matches:
        return _open_chapters(path.parent, matches)
    return _open_directory(path, fps) if path.is_dir() else _open_file(path, fps)


def _open_file(path: Path, fps: float) -> Source:
    if path.suffix.lower() in IMAGE_SUFFIXES:
        read_image(path)  # with no other frames to continue with, damage is an error
        return ImageSource(path, [path], fps)
    if path.suffix.lower() in _UNSUPPORTED_PHOTO_SUFFIXES:
        raise GeoCueError(f"{path} is a raw or HEIF photo, which is not supported. Convert it to PNG or JPEG.")
    if not path.is_file():
        raise GeoCueError(f"{path} is a device or a pipe. Record it to a file first.")
    source = _open_chapters(path, [path])
    if is_gopro_name(path):
        siblings = group_chapters(list(path.parent.glob(f"*{path.stem[4:]}{path.suffix}")))
        if (count := max((len(files) for files in siblings if path in files), default=1)) > 1:
            warn_once(source.warnings, f"{path} is one of {count} chapters. Name its directory to read them all.")
    return source


def _open_directory(directory: Path, fps: float) -> Source:
    files = list_files(directory, _MEDIA_SUFFIXES)
    images = select_photos([file for file in files if file.suffix.lower() in IMAGE_SUFFIXES], directory)
    videos = [file for file in files if file.suffix.lower() in VIDEO_SUFFIXES]
    source: Source
    if images:
        source = ImageSource(directory, images, fps)
    elif videos:
        source = _open_recording(directory, videos)
    else:
        advice = _OTHER_MEDIA_ADVICE if files else "Check the path."
        raise GeoCueError(f"{directory} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))}) or videos. {advice}")
    if others := [
        file for file in files if file.suffix.lower() not in IMAGE_SUFFIXES | (set() if images else VIDEO_SUFFIXES)
    ]:
        warn_once(
            source.warnings, f"Left out: {len(others)} other media file(s), such as {others[0]}. {_OTHER_MEDIA_ADVICE}"
        )
    return source


def _open_recording(directory: Path, videos: Sequence[Path]) -> Source:
    """Open the only recording in `directory`. Separate recordings have no common clock, so they are not joined."""
    recordings = group_chapters(videos)
    if len(recordings) > 1:
        names = ", ".join(files[0].relative_to(directory).as_posix() for files in recordings[:5])
        raise GeoCueError(
            f"{directory} holds {len(recordings)} separate recordings, such as {names}. {_PATTERN_ADVICE}"
        )
    source = _open_chapters(directory, recordings[0])
    if cause := find_discontinuity(source.chapters):
        raise GeoCueError(f"{directory} holds separate recordings: {cause}. {_PATTERN_ADVICE}")
    return source


def _open_chapters(root: Path, files: Sequence[Path]) -> VideoSource:
    from geocue_core.io.video_source import VideoSource

    return VideoSource(root, files)


def _expand_pattern(pattern: Path) -> list[Path]:
    """Return the videos whose names match the last component of `pattern`, in recording order."""
    if not set("*?[") & set(pattern.name) or "**" in pattern.name:
        return []
    files = [file for file in pattern.parent.glob(pattern.name) if file.suffix.lower() in VIDEO_SUFFIXES]
    visible = sorted((file for file in files if not file.name.startswith(".")), key=get_natural_sort_key)
    return [file for recording in group_chapters(visible) for file in recording]
