"""The labelled frames of an adaptation, as the frozen network sees them."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from geocue_core import datasets
from geocue_core.artifacts.card import Card
from geocue_core.common.classes import LabelClass
from geocue_core.common.errors import GeoCueError
from geocue_core.common.resizing import resize_image
from geocue_core.datasets import UNANNOTATED, Sample, normalize_class_name
from geocue_core.datasets.class_mapping import append_classes
from geocue_core.network.extension import ExtensionInputs, gather_inputs
from geocue_core.network.geocueformer import GeoCueFormer
from geocue_core.network.uncertainty import compute_descriptor
from geocue_core.priors import STRIDE, get_prior_size
from geocue_core.training.augmentation import crop_batch
from geocue_core.training.distortion import distort_images
from geocue_core.training.recipe import Recipe
from geocue_core.training.validation import predict_batch

# Each training frame is augmented until there are about this many views in all.
TARGET_VIEW_COUNT = 96
MAX_TRAINING_FRAMES = 1000
MAX_VALIDATION_FRAMES = 20


class LabelledFrames(NamedTuple):
    classes: tuple[LabelClass, ...]  # the base model's, then the added ones
    training: list[Sample]
    validation: list[Sample]
    id_map: np.ndarray  # from the samples' labels to ids of `classes`

    @property
    def annotated_ids(self) -> list[int]:
        return sorted({int(self.id_map[class_id]) for class_id in self.training[0].annotated_ids} - {UNANNOTATED})


class Views(NamedTuple):
    inputs: ExtensionInputs
    labels: Tensor  # uint8 (N, H/4, W/4)
    descriptors: Tensor

    def select(self, rows: Tensor | slice) -> "Views":
        inputs = ExtensionInputs(*(x[rows].float() for x in self.inputs))
        return Views(inputs, self.labels[rows], self.descriptors[rows])


def open_frames(path: Path, recipe: Recipe, base: Card) -> LabelledFrames:
    """Open the export at `path`. If the recipe has its own class list, that is the list of the masks.

    Raises:
        GeoCueError: If the data is unusable, or holds more than `MAX_TRAINING_FRAMES` training frames.
    """
    id_map, fraction = np.arange(256, dtype=np.uint8), recipe.data.validation_share
    if recipe.model.classes == base.classes:
        classes = datasets.extend_classes(base.classes, path)
        training, validation = datasets.open_training_splits(path, classes, fraction, partial=True)
    else:
        listed = recipe.model.classes
        # The first listed class is the background. Unless the base model has it, its pixels are unannotated.
        classes = append_classes(base.classes, {entry.name: entry.color for entry in listed[1:]})
        ids = {normalize_class_name(entry.name): class_id for class_id, entry in enumerate(classes)}
        id_map[: len(listed)] = [ids.get(normalize_class_name(entry.name), UNANNOTATED) for entry in listed]
        training, validation = datasets.open_training_splits(path, listed, fraction, partial=True)
    if len(training) > MAX_TRAINING_FRAMES:
        raise GeoCueError(
            f"{path} has {len(training)} training frames, and adapt takes at most {MAX_TRAINING_FRAMES}. Use fewer, or "
            "the recipe finetune."
        )
    validation = validation[:: math.ceil(len(validation) / MAX_VALIDATION_FRAMES)]
    datasets.generate_masks([*training, *validation])
    return LabelledFrames(classes, training, validation, id_map)


def compute_views(
    network: GeoCueFormer, base: Card, samples: Sequence[Sample], id_map: np.ndarray, recipe: Recipe | None = None
) -> Views:
    """Run `network` on each sample as it is and, given a `recipe`, on augmented crops. The unaugmented come first."""
    size, device = base.input_size, next(network.parameters()).device
    crop_count = TARGET_VIEW_COUNT // len(samples) - 1 if recipe else 0
    originals, crops = [], []

    def compute_batch_views(frames: Tensor, labels: Tensor) -> list[Tensor]:
        prediction = predict_batch(network, base, {"frames": frames.to(device)}, size)
        inputs = [x.half() for x in gather_inputs(prediction.features, prediction.logits)]
        return [*inputs, labels[:, 0].to(device), compute_descriptor(prediction, base.calibration.descriptor)]

    for sample in tqdm(samples, "Computing features", unit="frame", leave=False):
        rgb, ids = sample.read()
        frames = torch.tensor(resize_image(rgb, size))[None]
        labels = torch.tensor(datasets.resize_labels(id_map[ids], get_prior_size(size)))[None, None]
        originals.append(compute_batch_views(frames, labels))
        if recipe and crop_count > 0:
            batch = {"frames": frames.expand(crop_count, -1, -1, -1), "labels": labels.expand(crop_count, -1, -1, -1)}
            cropped = crop_batch(batch, size, recipe.augmentation, STRIDE)
            images = (255 * distort_images(cropped["images"], recipe.augmentation)).round().byte()
            crops.append(compute_batch_views(images.permute(0, 2, 3, 1), cropped["labels"]))
    *inputs, labels, descriptors = map(torch.cat, zip(*originals, *crops, strict=True))
    return Views(ExtensionInputs(*inputs), labels, descriptors)
