"""Times the shipped models beside their peers: a frame in memory to full-size labels and uncertainty.

    python bench/speed.py [--device cuda] [--images DIR]

Peers have random weights, which take the same time as trained ones, and the cheapest post-processing: class and
confidence are computed at the logits' size, then upsampled. Rounds are interleaved, so that clock drift affects all
alike. YOLO26n-sem is included if `ultralytics` can be imported. It is AGPL and no dependency, so install it apart:

    pip install --no-deps --target /tmp/peer ultralytics && PYTHONPATH=/tmp/peer python bench/speed.py
"""

import argparse
import itertools
import os
import statistics
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from geocue_core import Segmenter
from geocue_core.artifacts.model_directory import list_shipped_models
from geocue_core.cli.options import parse_size_argument
from geocue_core.datasets.synthetic import render_clip
from geocue_core.export.building import export_onnx
from geocue_core.inference.backends.openvino import import_openvino
from geocue_core.io.images import list_images, read_image
from geocue_core.network.architecture import MitArchitecture
from geocue_core.network.geocueformer import GeoCueFormer, ImageNetNormalization
from geocue_core.priors.attenuation import normalize_range

FrameFunction = Callable[[np.ndarray], object]
FRAME_SIZE = (480, 640)
PEER_CLASS_COUNT = 6
ROUND_SECONDS = 1


def reduce_logits(logits: Tensor) -> tuple[Tensor, Tensor]:
    confidence, labels = logits.softmax(1).max(1)
    return labels.byte(), 1 - confidence


def upsample_outputs(labels: np.ndarray, uncertainty: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    size = FRAME_SIZE[::-1]
    return cv2.resize(labels[0], size, interpolation=cv2.INTER_NEAREST), cv2.resize(uncertainty[0], size)


def build_paper_pipeline(device: str) -> FrameFunction:
    """Depth Anything V2 Small at 518, then the unfolded network, in eager fp32."""
    from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation

    depth = DepthAnythingForDepthEstimation(DepthAnythingConfig()).eval().to(device)
    network = GeoCueFormer(MitArchitecture(), PEER_CLASS_COUNT, pretrained=False).eval().to(device)

    @torch.inference_mode()
    def run(rgb: np.ndarray) -> object:
        image = torch.from_numpy(rgb).to(device).permute(2, 0, 1)[None] / 255
        large = nn.functional.interpolate(network.normalize(image), (518, 686), mode="bicubic")
        prior = nn.functional.interpolate(depth(large).predicted_depth[:, None], FRAME_SIZE, mode="bicubic")
        logits = network(image, normalize_range(prior)).logits
        return upsample_outputs(*(x.cpu().numpy() for x in reduce_logits(logits)))

    return run


class SegFormerB0(nn.Module):
    def __init__(self) -> None:
        from transformers import SegformerConfig, SegformerForSemanticSegmentation

        super().__init__()
        self.normalize = ImageNetNormalization()
        self.network = SegformerForSemanticSegmentation(SegformerConfig(num_labels=PEER_CLASS_COUNT))

    def forward(self, frame: Tensor) -> tuple[Tensor, Tensor]:
        return reduce_logits(self.network(self.normalize(frame.permute(0, 3, 1, 2) / 255)).logits)


class Yolo26nSem(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        thread_count = cv2.getNumThreads()
        # Importing ultralytics probes the network, writes a settings file and turns off OpenCV's threads.
        with tempfile.TemporaryDirectory() as settings_directory:
            os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=settings_directory)
            from ultralytics.nn.tasks import SemanticSegmentationModel

            network = SemanticSegmentationModel("yolo26n-sem.yaml", nc=PEER_CLASS_COUNT, verbose=False)
        self.network = network.eval().fuse(verbose=False)
        cv2.setNumThreads(thread_count)

    def forward(self, frame: Tensor) -> tuple[Tensor, Tensor]:
        return reduce_logits(self.network(frame.permute(0, 3, 1, 2) / 255))


def export_peer(module: nn.Module) -> bytes:
    return export_onnx(module.eval(), [np.zeros((1, *FRAME_SIZE, 3), np.uint8)], ["labels", "uncertainty"])


def compile_with_openvino(program: bytes) -> FrameFunction:
    core = import_openvino().Core()
    request = core.compile_model(core.read_model(program), "CPU").create_infer_request()
    return lambda rgb: upsample_outputs(*request.infer([rgb[None]]).to_tuple())


def compile_with_onnxruntime(program: bytes) -> FrameFunction:
    import onnxruntime

    session = onnxruntime.InferenceSession(program)
    return lambda rgb: upsample_outputs(*session.run(None, {"frame": rgb[None]}))


def build_peers(letters: str, device: str) -> dict[str, FrameFunction]:
    peers = {"A: the paper's pipeline": build_paper_pipeline(device)} if "A" in letters else {}
    if device != "cpu":
        return peers
    if "B" in letters:
        peers["B: SegFormer-B0, ONNX Runtime"] = compile_with_onnxruntime(export_peer(SegFormerB0()))
    if "C" in letters:
        peers["C: SegFormer-B0, OpenVINO"] = compile_with_openvino(export_peer(SegFormerB0()))
    if "D" in letters and find_spec("ultralytics"):
        peers["D: YOLO26n-sem, OpenVINO"] = compile_with_openvino(export_peer(Yolo26nSem()))
    elif "D" in letters:
        print("D: YOLO26n-sem is left out, because ultralytics is not installed. See --help.")
    return peers


def wrap_segmenter(segmenter: Segmenter) -> FrameFunction:
    def run(rgb: np.ndarray) -> object:
        result = segmenter(rgb)
        return result.labels, result.uncertainty

    return run


def measure_latencies(entries: dict[str, tuple[FrameFunction, list[np.ndarray]]], round_count: int) -> dict[str, float]:
    """Return each entry's median milliseconds per frame."""
    samples: dict[str, list[float]] = {name: [] for name in entries}
    for _ in range(round_count):
        for name, (run, frames) in entries.items():
            time.sleep(0.2)  # The previous runtime's threads spin for a while.
            run(frames[0])
            end = time.perf_counter() + ROUND_SECONDS
            for frame in itertools.cycle(frames):
                if (start := time.perf_counter()) > end:
                    break
                run(frame)
                samples[name].append(1000 * (time.perf_counter() - start))
    return {name: statistics.median(times) for name, times in samples.items()}


def measure_throughput(segmenter: Segmenter, frames: list[np.ndarray], round_count: int) -> tuple[float, float]:
    """Return the median frames per second to labels, one frame at a time and through `segment_frames`."""

    def measure_rate(process: Callable[[Iterable[np.ndarray]], Iterable[object]]) -> float:
        start = time.perf_counter()
        inputs = itertools.takewhile(lambda _: time.perf_counter() < start + 2 * ROUND_SECONDS, itertools.cycle(frames))
        return sum(1 for _ in process(inputs)) / (time.perf_counter() - start)

    deque(segmenter.segment_frames(frames * 8), maxlen=0)  # Opens and warms up the streams.
    modes = (lambda inputs: (segmenter(rgb).labels for rgb in inputs), segmenter.segment_frames)
    sequential, concurrent = np.median([list(map(measure_rate, modes)) for _ in range(round_count)], axis=0)
    return sequential, concurrent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda"))
    parser.add_argument("--images", type=Path, help="a directory of frames; default: the synthetic clip")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--peers", default="ABCD", help="the letters of the peers to time; default: ABCD")
    parser.add_argument("--no-peers", dest="peers", action="store_const", const="")
    parser.add_argument("--models", nargs="+", help="each MODEL or MODEL@WxH; default: all shipped, and smaller suim")
    args = parser.parse_args()

    images = [read_image(path) for path in list_images(args.images)[::4][:30]] if args.images else [*render_clip(8)]
    small, large = ([cv2.resize(rgb, size) for rgb in images] for size in (FRAME_SIZE[::-1], (1920, 1080)))
    peers, segmenters = build_peers(args.peers, args.device), {}
    entries = {name: (run, small) for name, run in peers.items()}
    for name in args.models or [*list_shipped_models(), "suim@336x256", "suim@288x224"]:
        model, _, size = name.partition("@")
        segmenter = Segmenter.load(model, device=args.device, size=parse_size_argument(size) if size else None)
        entries[f"{name} ({segmenter.backend} {segmenter.precision})"] = wrap_segmenter(segmenter), small
        if not size:
            entries[f"{name}, 1920x1080 frames"] = wrap_segmenter(segmenter), large
            segmenters[name] = segmenter

    latencies = measure_latencies(entries, args.rounds)
    print(f"{'':<40}{'ms':>8}" + "".join(f"{'x ' + peer[0]:>8}" for peer in peers))
    for name, ms in latencies.items():
        print(f"{name:<40}{ms:>8.2f}" + "".join(f"{latencies[peer] / ms:>8.2f}" for peer in peers))
    print(f"\n{'frames/s to labels':<24}{'sequential':>12}{'streams':>12}{'ratio':>8}")
    for name, segmenter in segmenters.items():
        sequential, concurrent = measure_throughput(segmenter, small, args.rounds)
        print(f"{name:<24}{sequential:>12.1f}{concurrent:>12.1f}{concurrent / sequential:>8.2f}")


if __name__ == "__main__":
    main()
