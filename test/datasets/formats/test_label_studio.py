import numpy as np
import pytest
from exports import CLASSES, IDS, read_scored_labels, write_file
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from bench.annotations import encode_brush
from geocue_core import GeoCueError
from geocue_core.datasets import list_dataset_images, open_dataset
from geocue_core.datasets.formats.label_studio import decode_brush

SIZE = {"original_width": 8, "original_height": 6}
URCHIN = {"points": [[75, 50], [100, 50], [100, 100], [75, 100]], "polygonlabels": ["urchin"]}


@given(arrays(bool, (5, 7)), st.integers(2, 255))
def test_brush_masks_round_trip(mask, opacity):
    np.testing.assert_array_equal(decode_brush(bytes(encode_brush(mask, opacity)), (5, 7)), mask)


@given(st.integers(0, 20))
def test_truncated_brush_data_is_refused(length):
    with pytest.raises(ValueError, match="truncated"):
        decode_brush(bytes(encode_brush(IDS == 1)[:length]), IDS.shape)


@pytest.mark.parametrize(
    "kelp",
    [
        {"format": "rle", "rle": encode_brush(IDS == 1), "brushlabels": ["kelp"]},
        {"x": 0, "y": 0, "width": 60, "height": 60, "rotation": 0, "rectanglelabels": ["kelp"]},
        {"x": 50, "y": 0, "width": 50, "height": 60, "rotation": 90, "rectanglelabels": ["kelp"]},
        {"x": 30, "y": 30, "width": 0.3, "keypointlabels": ["kelp"]},
    ],
)
@pytest.mark.parametrize("is_minimal", [False, True])
def test_json_exports_read(kelp, is_minimal, tmp_path, sam_calls):
    data = {"image": "/data/upload/1/0a1b2c3d-my_dive.png"}
    annotations = [
        {"result": [SIZE | {"value": value} for value in (kelp, URCHIN)]},
        {"result": [], "was_cancelled": True},
    ]
    task = data | {"tag": [SIZE | kelp, SIZE | URCHIN]} if is_minimal else {"data": data, "annotations": annotations}
    write_file(tmp_path / "project-1.json", [task])
    write_file(tmp_path / "images/my dive.png")
    assert read_scored_labels(tmp_path) == IDS.tolist()


def test_brush_pngs_need_their_images_to_be_identified(tmp_path):
    for class_id, name in (1, "kelp"), (2, "urchin"):
        write_file(tmp_path / f"masks/task-7-annotation-3-by-1-tag-{name}-0.png", np.uint8(255 * (class_id == IDS)))
    image = write_file(tmp_path / "images/a.png")
    assert list_dataset_images(tmp_path) == [image]
    with pytest.raises(GeoCueError, match="does not say which image"):
        open_dataset(tmp_path, CLASSES)
    image.rename(image.with_name("task-7.png"))
    assert read_scored_labels(tmp_path) == IDS.tolist()
