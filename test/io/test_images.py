import io

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps
from recordings import make_noise_frames, truncate_file

from geocue_core import GeoCueError
from geocue_core.io.images import encode_jpeg, encode_png, read_image, read_image_with_alpha
from geocue_core.io.sources import open_source


def list_frame_names(directory, *files):
    for name in files:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()
    return [frame.name for frame in open_source(directory)]


def test_frames_come_in_numeric_order_without_hidden_and_foreign_files(tmp_path):
    files = "1000.JPG", "990.jpeg", "._991.jpg", "Thumbs.db", ".cache/1.png", "épave 2/1.TIF", "notes.txt"
    assert list_frame_names(tmp_path, *files) == ["990", "1000", "épave 2/1"]


def test_names_that_would_collide_keep_their_extension(tmp_path):
    files = "a.jpg", "a.jpg.png", "a.png", "b.c.jpg", "left/x.png", "right/x.png"
    assert list_frame_names(tmp_path, *files) == ["a.jpg", "a.jpg.png", "a.png", "b.c", "left/x", "right/x"]


def test_earlier_results_inside_a_directory_are_not_frames(tmp_path):
    files = "a.jpg", "out/.geocue/lock", "out/labels/a.png", "labels/b.png"
    assert list_frame_names(tmp_path, *files) == ["a", "labels/b"]


def test_a_datasets_masks_are_not_frames(tmp_path):
    files = "TEST/images/a.jpg", "TEST/masks/a.bmp", "TEST/masks/fish/a.bmp", "gear/masks/b.jpg"
    assert list_frame_names(tmp_path, *files) == ["gear/masks/b", "TEST/images/a"]


@pytest.mark.parametrize(
    "files",
    [
        ("images/a.jpg", "labels/a.png"),
        ("JPEGImages/a.jpg", "SegmentationClass/a.png", "Visualization/a.jpg"),
        ("train/a.jpg", "train/a_mask.png", "train/_classes.csv"),
        ("dive/a.jpg", "dive/task-1-annotation-2-by-1-tag-fish-0.png"),
    ],
)
def test_the_masks_of_each_export_format_are_not_frames(tmp_path, files):
    assert list_frame_names(tmp_path, *files) == [files[0].removesuffix(".jpg")]


def test_photos_outside_an_export_are_frames_whatever_their_directory_is_called(tmp_path):
    files = "labels/a.jpg", "ReefVisualization/b.jpg", "survey/c_mask.png"
    assert list_frame_names(tmp_path, *files) == ["labels/a", "ReefVisualization/b", "survey/c_mask"]


def test_linked_directories_are_read_and_loops_are_not(tmp_path):
    list_frame_names(tmp_path, "dive/a.png", "all/b.png")
    (tmp_path / "all/linked").symlink_to(tmp_path / "dive")
    (tmp_path / "all/loop").symlink_to(tmp_path / "all")
    assert list_frame_names(tmp_path / "all") == ["b", "linked/a"]


def test_media_that_a_directory_run_leaves_out_is_mentioned(tmp_path):
    with pytest.raises(GeoCueError, match="one at a time"):
        list_frame_names(tmp_path, "b.HEIC")
    list_frame_names(tmp_path, "a.jpg", "dive.mp4")
    assert "2 other" in open_source(tmp_path).warnings[0]


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_grey_alpha_and_sixteen_bit_images_read_as_plain_rgb(tmp_path, suffix):
    (rgb,), path = make_noise_frames(1), tmp_path / f"a{suffix}"
    bgr, grey = rgb[..., ::-1], rgb[..., :1].repeat(3, axis=2)
    for stored, expected in [
        (rgb[..., 0], grey),
        (rgb[..., 0] * np.uint16(257), grey),
        (bgr * np.uint16(257), rgb),
        (np.dstack([bgr, np.full((48, 64), 255, np.uint8)]), rgb),
    ]:
        cv2.imwrite(str(path), stored)
        assert np.array_equal(read_image(path), expected)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_exif_orientation_is_applied(tmp_path, suffix, orientation):
    image, exif, path = np.zeros((16, 32, 3), np.uint8), Image.Exif(), tmp_path / f"a{suffix}"
    image[:8, :8], exif[0x0112] = 255, orientation
    Image.fromarray(image).save(path, exif=exif)
    assert np.array_equal(read_image(path) > 127, np.array(ImageOps.exif_transpose(Image.open(path))) > 127)


@pytest.mark.parametrize("fraction", [0, 0.01, 0.6])
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".webp"])
def test_an_image_cut_short_is_refused_rather_than_padded(tmp_path, suffix, fraction):
    path = tmp_path / f"a{suffix}"
    cv2.imwrite(str(path), make_noise_frames(1)[0])
    truncate_file(path, fraction)
    with pytest.raises(GeoCueError, match="not a readable image"):
        read_image(path)


def test_an_image_over_the_pixel_limit_is_refused(tmp_path):
    Image.new("1", (9000, 9000)).save(tmp_path / "a.png")
    with pytest.raises(GeoCueError, match="over the limit"):
        read_image(tmp_path / "a.png")


def test_an_indexed_png_holds_ids_and_shows_colours():
    image = Image.open(io.BytesIO(encode_png(np.array([[0, 1, 255]], np.uint8), [0, 0, 0, 9, 8, 7] + [128] * 762)))
    assert np.array(image).tolist() == [[0, 1, 255]]
    assert image.convert("RGB").getpixel((1, 0)) == (9, 8, 7)


@pytest.mark.parametrize("bit_count", [10, 12, 14, 16])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_sixteen_bit_files_are_scaled_by_the_bits_in_use(tmp_path, suffix, bit_count):
    cv2.imwrite(str(tmp_path / f"a{suffix}"), np.array([[0, 0.2, 0.8]]).dot(2**bit_count - 1).round().astype(np.uint16))
    assert read_image(tmp_path / f"a{suffix}")[0, :, 0].tolist() == [0, 51, 204]


def test_a_dark_frame_is_scaled_like_the_rest_of_its_sequence_wherever_reading_starts(tmp_path):
    for name, value in {"left_0": 803, "left_1": 3276, "left_2": 803, "right_0": 818}.items():
        cv2.imwrite(str(tmp_path / f"{name}.png"), np.full((2, 2), value, np.uint16))
    assert [frame.read()[0, 0, 0] for frame in open_source(tmp_path)] == [50, 204, 50, 204]
    assert next(open_source(tmp_path).iterate_from(2)).read()[0, 0, 0] == 50


@pytest.mark.parametrize(
    "data",
    [
        b"P6\n# camera 7\n1 1\n4095\n" + np.array([819, 0, 409], ">u2").tobytes(),
        b"P6 1 1 65535 " + np.array([13107, 0, 6425], ">u2").tobytes(),
        b"P3 1 1 1000 200 0 98 ",
        b"P6 1 1 50 \x0a\x00\x05",
        b"P3 1 1 50 10 0 5 ",
    ],
)
def test_a_ppm_is_scaled_by_its_maxval(tmp_path, data):
    (tmp_path / "a.ppm").write_bytes(data)
    assert read_image(tmp_path / "a.ppm")[0, 0].tolist() == pytest.approx([51, 0, 25], abs=1)


@pytest.mark.parametrize("ending", [b"", b"\xff", bytes(300), bytes(300) + b"\xff\xd9", b"\xff\xd9trailer"])
def test_a_jpeg_with_all_its_image_data_is_read_however_it_ends(tmp_path, ending):
    data = encode_jpeg(make_noise_frames(1)[0], 90)
    (tmp_path / "a.jpg").write_bytes(data[:-2] + ending)
    assert np.array_equal(read_image(tmp_path / "a.jpg"), np.array(Image.open(io.BytesIO(data))))


def test_a_jpeg_that_lost_bytes_in_the_middle_is_refused(tmp_path):
    data = encode_jpeg(make_noise_frames(1)[0], 90)
    (tmp_path / "a.jpg").write_bytes(data[:1200] + data[2600:])
    with pytest.raises(GeoCueError, match="JPEG data is corrupt"):
        read_image(tmp_path / "a.jpg")


@pytest.mark.parametrize(("mode", "suffix"), [("RGBA", ".png"), ("LA", ".png"), ("P", ".png"), ("RGBA", ".tif")])
def test_alpha_is_returned_only_on_request_and_only_if_a_pixel_is_transparent(tmp_path, mode, suffix):
    for name, alpha in {"a": 0, "b": 255}.items():
        rgba = np.array([[[9, 9, 9, 255], [90, 90, 90, alpha]]], np.uint8)
        Image.fromarray(rgba).convert(mode).save(tmp_path / f"{name}{suffix}")
    transparent, opaque = open_source(tmp_path)
    assert transparent.read_with_alpha()[..., 3].tolist() == [[255, 0]]
    assert transparent.read().shape == opaque.read_with_alpha().shape == (1, 2, 3)
    assert read_image_with_alpha(tmp_path / f"a{suffix}")[0, 0].tolist() == [9, 9, 9, 255]
