"""PyTorch: fp16 with CUDA graphs on a GPU, and the fp32 reference on the CPU. Resizing and labels run on the device."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from geocue_core.common.errors import GeoCueError
from geocue_core.common.resizing import compute_resize_steps
from geocue_core.export.building import compute_outputs
from geocue_core.export.graphs import Graph
from geocue_core.inference.backends.base import Backend, Outputs, Runner
from geocue_core.network.layers import resize

DTYPES = {"fp16": torch.float16, "fp32": torch.float32}
# At batch 1 most kernels occupy a fraction of a GPU. Streams fill it, and unlike batches they change no result.
CUDA_STREAM_COUNT = 4


def get_torch_device(name: str) -> torch.device:
    """Resolve auto, cpu, cuda or cuda:N. Raises GeoCueError for another name or an absent device."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise GeoCueError(f"PyTorch has no device '{name}'. Choose auto, cpu, cuda or cuda:N.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise GeoCueError(
            f"The device {name} is absent: PyTorch {torch.__version__} sees {torch.cuda.device_count()} CUDA devices. "
            "Check `nvidia-smi` and that PyTorch is a CUDA build, or choose the device cpu."
        )
    return device


def resize_on_device(frames: Tensor, size: tuple[int, int]) -> Tensor:
    """Resize uint8 frames (N, H, W, 3) by the rule of `resize_image`."""
    images = frames.permute(0, 3, 1, 2)
    for step in compute_resize_steps(frames.shape[1:], size):
        images = resize(images.float(), step).round()
    return images.byte().permute(0, 2, 3, 1)


def compute_labels(logits: Tensor, size: Sequence[int]) -> Tensor:
    """Return uint8 labels (N, *size): the argmax of bilinearly upsampled logits."""
    # Each device reduces over classes far faster in its own layout.
    layout = torch.contiguous_format if logits.is_cuda else torch.channels_last
    return resize(logits.contiguous(memory_format=layout), size).max(1).indices.byte()


class TorchBackend(Backend):
    name = "torch"

    def __init__(self, device: str, threads: int | None) -> None:
        self._device = get_torch_device(device)
        super().__init__(str(self._device), threads)
        if threads:
            torch.set_num_threads(threads)

    def list_precisions(self) -> tuple[str, ...]:
        return ("fp16", "fp32") if self._device.type == "cuda" else ("fp32",)

    def choose_stream_count(self) -> int:
        return CUDA_STREAM_COUNT if self._device.type == "cuda" else 1

    def _compile(
        self, graph: Graph, precision: str, stream_count: int, *, rebuild: bool
    ) -> tuple[list[Runner], np.ndarray]:
        module, inputs = graph.build_module(), graph.make_inputs()
        expected = compute_outputs(module, inputs)[graph.checked_output]
        module.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        module.get_submodule("network").to(DTYPES[precision])
        if self._device.type == "cuda":
            return [_CudaRunner(module, inputs, self._device) for _ in range(stream_count)], expected

        @torch.no_grad()
        def run(rgb: np.ndarray, *other_inputs: np.ndarray) -> Callable[[], Outputs]:
            frame = resize_on_device(torch.from_numpy(rgb.copy())[None], graph.size)
            outputs = module(frame, *map(torch.tensor, other_inputs))
            outputs |= _compute_frame_outputs(outputs, rgb.shape[:2])
            return lambda: {name: output.contiguous().numpy() for name, output in outputs.items()}

        return [run] * stream_count, expected


def _compute_frame_outputs(outputs: dict[str, Tensor], size: Sequence[int]) -> dict[str, Tensor]:
    """Return `labels` at the frame's size, which spares Result their upsampling. The depth graph has none."""
    return {"labels": compute_labels(outputs["logits"], size)} if "logits" in outputs else {}


class _CudaRunner:
    """Replays the module as one CUDA graph on its own stream, and synchronizes once per frame.

    At batch 1, launching the kernels takes longer than running them. The steps that depend on the frame's size stay
    outside the graph, so that a new size needs no capture; those after it are launched while it runs.
    """

    @torch.no_grad()
    def __init__(self, module: nn.Module, inputs: list[np.ndarray], device: torch.device) -> None:
        self._module = module  # The graph reads its weights by address.
        self._inputs = [torch.tensor(values, device=device) for values in inputs]
        self._size = inputs[0].shape[1], inputs[0].shape[2]
        self._stream, self._graph = torch.cuda.Stream(device), torch.cuda.CUDAGraph()
        torch.cuda.synchronize(device)
        with torch.cuda.device(device):
            with torch.cuda.stream(self._stream):
                for _ in range(3):
                    module(*self._inputs)
            with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                self._outputs = module(*self._inputs)
                self._packed = torch.cat([output.float().flatten() for output in self._outputs.values()])
        self._pinned_frame = torch.empty(0)
        self._pinned_packed = torch.empty(self._packed.shape, pin_memory=True)
        pieces = self._pinned_packed.split([output.numel() for output in self._outputs.values()])
        self._host_outputs = {
            name: piece.view(output.shape) for (name, output), piece in zip(self._outputs.items(), pieces, strict=True)
        }

    def __call__(self, rgb: np.ndarray, *other_inputs: np.ndarray) -> Callable[[], Outputs]:
        if self._pinned_frame.shape != rgb.shape:
            self._pinned_frame = torch.empty(rgb.shape, dtype=torch.uint8, pin_memory=True)
        np.copyto(self._pinned_frame.numpy(), rgb)
        with torch.cuda.stream(self._stream):
            for target, values in zip(self._inputs[1:], other_inputs, strict=True):
                target.copy_(torch.tensor(values), non_blocking=True)
            frame = self._pinned_frame.to(self._packed.device, non_blocking=True)
            self._inputs[0].copy_(resize_on_device(frame[None], self._size))
            self._graph.replay()
            self._pinned_packed.copy_(self._packed, non_blocking=True)
            frame_outputs = _compute_frame_outputs(self._outputs, rgb.shape[:2])
            downloads = {name: output.to("cpu", non_blocking=True) for name, output in frame_outputs.items()}

        def wait_for_outputs() -> Outputs:
            self._stream.synchronize()
            return {name: pinned.numpy().copy() for name, pinned in (self._host_outputs | downloads).items()}

        return wait_for_outputs
