from importlib.util import find_spec

import cv2
import numpy as np
import pytest
import torch

from geocue_core import GeoCueError, Segmenter
from geocue_core.artifacts.model_directory import ModelDirectory, list_shipped_models
from geocue_core.common.resizing import resize_image
from geocue_core.export.graphs import SegmentationGraph
from geocue_core.inference.backends import BACKENDS, open_backend
from geocue_core.inference.backends.pytorch import resize_on_device

HAS_CUDA = torch.cuda.is_available()
needs_cuda = pytest.mark.skipif(not HAS_CUDA, reason="needs a CUDA device")
TARGETS = [
    pytest.param(name, "cpu", marks=pytest.mark.skipif(not find_spec(name), reason=f"needs {name}"))
    for name in BACKENDS
    if name != "torch"
] + [pytest.param("torch", "cuda", marks=needs_cuda)]


@pytest.fixture(scope="module", params=list_shipped_models())
def reference(request, frame):
    """A shipped model's name, and frames with their results from PyTorch in fp32 on the CPU."""
    segmenter = Segmenter.load(request.param, "torch", "cpu")
    return request.param, [(rgb, segmenter(rgb)) for rgb in (frame, cv2.resize(frame, (1280, 721)))]


@pytest.mark.parametrize(("backend", "device"), TARGETS)
@pytest.mark.parametrize(("precision", "agreement", "drift"), [("auto", 0.97, 0.02), ("fp32", 0.997, 0.002)])
def test_back_ends_agree_with_the_reference(reference, backend, device, precision, agreement, drift):
    model, samples = reference
    segmenter = Segmenter.load(model, backend, device, precision=precision)
    if model == "suim-fast":
        # PyTorch's and OpenCV's resized frames differ by a level in places, to which this model is more sensitive.
        agreement, drift = min(agreement, 0.99), max(drift, 0.01)
    for rgb, expected in samples:
        result = segmenter(rgb)
        assert (result.labels == expected.labels).mean() > agreement
        for name in "uncertainty", "ood_score", "cues", "depth_prior":
            assert getattr(result, name).dtype == np.float32
            assert np.abs(getattr(result, name) - getattr(expected, name)).mean() < drift, name
        assert result.unfamiliarity == pytest.approx(expected.unfamiliarity, abs=0.05)


@pytest.mark.parametrize("model", list_shipped_models())
def test_openvino_gives_the_reference_maps_for_a_frame_that_needs_no_resizing(model, frame):
    reference, segmenter = (Segmenter.load(model, name, "cpu", precision="fp32") for name in ("torch", "openvino"))
    rgb = resize_image(frame, reference.card.input_size)
    expected, result = reference(rgb), segmenter(rgb)
    for name in "low_res_logits", "uncertainty", "ood_score", "cues", "depth_prior":
        assert np.abs(getattr(result, name) - getattr(expected, name)).max() < 1e-3, name


@pytest.mark.parametrize(("backend", "device"), TARGETS)
def test_a_result_is_not_changed_by_later_frames(frame, backend, device):
    segmenter = Segmenter.load("suim-lite", backend, device)
    expected, unread = segmenter(frame).labels, segmenter(frame)
    assert (segmenter(frame[::-1]).labels != expected).any()
    np.testing.assert_array_equal(unread.labels, expected)


@pytest.mark.parametrize(("backend", "device"), TARGETS)
def test_concurrent_streams_give_the_results_of_sequential_calls(frame, backend, device):
    segmenter = Segmenter.load("suim-lite", backend, device, threads=2)
    frames = [np.roll(frame, 40 * index, axis=1)[: 480 - 60 * (index % 2)] for index in range(12)]
    outcomes = list(segmenter.segment_frames(frames))
    for rgb, outcome in zip(frames, outcomes, strict=True):
        expected = segmenter(rgb)
        np.testing.assert_array_equal(outcome.result.labels, expected.labels)
        np.testing.assert_array_equal(outcome.result.uncertainty, expected.uncertainty)


@pytest.mark.parametrize(("backend", "device"), TARGETS)
def test_depth_anything_runs_on_every_back_end(frame, pretrained, backend, device):
    settings = {"prior": "depth_anything", "depth_model": pretrained["depth"], "depth_size": (84, 112)}
    expected = Segmenter.load("suim-lite", "torch", "cpu", **settings)(frame).depth_prior
    segmenter = Segmenter.load("suim-lite", backend, device, **settings)
    result = segmenter(frame)
    assert expected.std() > 0.05
    assert np.abs(result.depth_prior - expected).mean() < 0.02
    np.testing.assert_allclose(segmenter(frame[::-1], prior_from=result).depth_prior, result.depth_prior, atol=0.01)


def test_auto_picks_by_hardware():
    backend = open_backend("auto", "auto", None, exported=False)
    assert (backend.name, backend.device) == (("torch", "cuda") if HAS_CUDA else ("openvino", "cpu"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"device": "cuda:99"}, "cuda:99 is absent"),
        ({"device": "gpu"}, "no device 'gpu'"),
        ({"backend": "tensorflow"}, "no back end 'tensorflow'"),
        ({"backend": "openvino", "device": "cuda"}, "runs on the cpu"),
        ({"backend": "torch", "device": "cpu", "precision": "int8"}, "cannot run in int8"),
        ({"precision": "fp8"}, "no precision 'fp8'"),
        ({"prior": "sonar"}, "prior.*attenuation"),
        ({"size": (250, 320)}, "multiple of 16"),
        ({"threads": 0}, "at least 1"),
    ],
)
def test_an_impossible_setting_is_refused_by_name(settings, message):
    with pytest.raises(GeoCueError, match=message):
        Segmenter.load("suim-lite", **settings)


@pytest.mark.parametrize("shape", [(480, 640), (1080, 1920), (1921, 601), (5, 7), (96, 128)])
def test_the_resize_rule_is_the_same_on_host_and_device(shape):
    rgb = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    on_device = resize_on_device(torch.tensor(rgb)[None], (96, 128))[0].numpy()
    assert np.abs(on_device.astype(int) - resize_image(rgb, (96, 128))).max() <= 2


def test_a_graph_whose_output_differs_from_the_reference_is_refused(tmp_path, monkeypatch):
    graph = SegmentationGraph(directory := ModelDirectory.open("suim-lite"), directory.card.input_size)
    entry = graph.load_onnx("fp32")
    monkeypatch.setattr(SegmentationGraph, "load_onnx", lambda *_: entry | {"expected": -entry["expected"]})
    monkeypatch.setenv("GEOCUE_CACHE", str(tmp_path))
    with pytest.raises(GeoCueError, match="does not match the reference"):
        open_backend("openvino", "cpu", None, exported=False).load(graph, "fp32")
