"""A teacher's targets. They are computed once for each image, so the teacher can be large and run more than once."""

import math
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad

from geocue_core.artifacts.card import ModelConfig
from geocue_core.common.hardware import cpu_has_bf16
from geocue_core.network.geocueformer import GeoCueFormer, Prediction
from geocue_core.network.heads.features import FEATURE_COUNT
from geocue_core.network.layers import resize
from geocue_core.priors import get_prior_size
from geocue_core.training.augmentation import FEATURE_STRIDE, unpack_allowed_classes
from geocue_core.training.dataset_cache import Batch, DatasetCache, Row
from geocue_core.training.depth_probe import fit_depth_probe, refine_depth
from geocue_core.training.recipe import Teacher
from geocue_core.training.validation import get_batch_size, predict_batch

# An impossible class is put this far below the best possible one.
EXCLUSION_MARGIN = 8
PCA_FRAME_COUNT = 256


class TargetGenerator:
    """Computes the maps named in `target_names`, of `logits`, `depth` and `features`.

    Args:
        network: The teacher, folded for inference, on the device of `caches`.
        model: Its configuration.
        config: The sizes at which it runs.
        target_names: The maps to compute.
        caches: The images whose features' principal components are the `features` target.
        depth_pairs: Images to fit a depth probe to. Without any, the teacher's depth head is used.
    """

    def __init__(
        self,
        network: GeoCueFormer,
        model: ModelConfig,
        config: Teacher,
        target_names: Collection[str],
        caches: Sequence[DatasetCache],
        depth_pairs: list[Path],
    ) -> None:
        self._network, self._model, self._target_names = network, model, target_names
        self._size, self._mirrored_size = config.size or model.input_size, config.mirrored_size
        self._probe = None
        if "depth" in target_names and depth_pairs:
            torch.manual_seed(0)
            self._probe = fit_depth_probe(self._predict, depth_pairs, self._size, caches[0].device)
        if "features" in target_names:
            self._feature_mean, self._projection = self._fit_projection(caches)

    def generate_rows(self, cache: DatasetCache) -> Iterator[Row]:
        """Yield the targets of each image of `cache`, in fp16."""
        for batch in cache.iterate_batches(get_batch_size(cache.device)):
            targets = {name: x.half().cpu().numpy() for name, x in self.compute_targets(batch).items()}
            yield from ({name: x[index] for name, x in targets.items()} for index in range(len(batch["frames"])))

    def compute_targets(self, batch: Batch) -> Batch:
        maps = self._compute_maps(batch, self._size)
        if self._mirrored_size:
            mirrored_batch = {name: x.flip(2 if name == "frames" else 3) for name, x in batch.items()}
            mirrored = self._compute_maps(mirrored_batch, self._mirrored_size)
            maps = {name: (x + mirrored[name].flip(3)) / 2 for name, x in maps.items()}
        logits = maps["logits"]
        if "allowed" in batch and "logits" in self._target_names:
            bits = interpolate(batch["allowed"].float(), logits.shape[-2:]).byte()
            allowed = unpack_allowed_classes(bits, logits.shape[1])
            ceiling = logits.masked_fill(~allowed, -torch.inf).amax(1, keepdim=True) - EXCLUSION_MARGIN
            maps["logits"] = torch.where(allowed, logits, torch.minimum(logits, ceiling))
        if self._probe is not None:
            maps["depth"] = refine_depth(maps["depth"], maps["logits"])
        if "features" in self._target_names:
            centered = maps["features"].movedim(1, -1) - self._feature_mean
            maps["features"] = (centered @ self._projection).movedim(-1, 1)
        return {name: maps[name] for name in self._target_names}

    def _predict(self, batch: Batch, size: tuple[int, int] | None = None) -> Prediction:
        device = batch["frames"].device
        is_cuda = device.type == "cuda"
        with torch.autocast(device.type, torch.float16 if is_cuda else torch.bfloat16, is_cuda or cpu_has_bf16()):
            return predict_batch(self._network, self._model, batch, size or self._size)

    def _compute_maps(self, batch: Batch, size: tuple[int, int]) -> Batch:
        prediction = self._predict(batch, size)
        maps = {"logits": prediction.logits, "depth": prediction.heads.get("depth", prediction.prior)}
        if self._probe is not None:
            maps["depth"] = torch.einsum("nchw,c->nhw", prediction.features.taps.float(), self._probe)[:, None]
        features = resize(prediction.features.trunk.float(), [side // FEATURE_STRIDE for side in self._size])
        return {name: resize(x.float(), get_prior_size(self._size)) for name, x in maps.items()} | {
            "features": features
        }

    def _fit_projection(self, caches: Sequence[DatasetCache]) -> tuple[Tensor, Tensor]:
        """Return the features' mean, and their half-whitened principal axes (C, FEATURE_COUNT) with unit variance."""
        stride = math.ceil(sum(map(len, caches)) / PCA_FRAME_COUNT)
        batches = (batch for cache in caches for batch in cache.iterate_batches(1, stride))
        rows = torch.cat([self._predict(batch).features.trunk[0].flatten(1).T.float() for batch in batches])
        variances, axes = torch.linalg.eigh(torch.cov(rows.T).double())
        variances, axes = variances[-FEATURE_COUNT:].clamp(min=1e-6), axes[:, -FEATURE_COUNT:]
        projection = axes * variances**-0.25 / variances.sqrt().mean().sqrt()
        return rows.mean(0), pad(projection.float(), (0, FEATURE_COUNT - len(variances)))
