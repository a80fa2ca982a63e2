"""Extends a base model's calibration to the classes that an adaptation annotates, and scores those classes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, interpolate, pad

from geocue_core.artifacts.card import Card
from geocue_core.common.classes import UNLABELLED
from geocue_core.datasets import UNANNOTATED
from geocue_core.evaluation.metrics import compute_class_iou, compute_confusion_matrix
from geocue_core.export.inference_module import select_group
from geocue_core.network.extension import ClassExtension
from geocue_core.network.ood import OodDetector
from geocue_core.network.uncertainty import compute_error_log_odds
from geocue_core.training import ood_fitting
from geocue_core.training.adaptation.views import Views
from geocue_core.training.cells import Cells, concatenate_cells, pack_replay_cells, sample_cells

BATCH_SIZE = 16
MAX_ERROR_OFFSET = 3
# Against the mean cross-entropy. It keeps the offset near 0 when a few validation frames hold no error.
ERROR_OFFSET_RIDGE = 0.01


def extend_calibration(
    tensors: Mapping[str, Tensor],
    card: Card,
    extension: ClassExtension,
    training: Views,
    validation: Views,
    replay: Cells,
    annotated_ids: Sequence[int],
    trunk_stride: int,
) -> dict[str, Tensor]:
    """Return the calibration tensors of the adapted model `card`, given the base model's `tensors`.

    Everything is on the CPU. `trunk_stride` is the size of a cell of the trunk's map, in cells of `semantics`.
    """
    class_count, generator = len(card.classes), torch.Generator().manual_seed(0)
    added_count, ood = extension.added_count, select_group(tensors, "ood")
    parts = [replay._replace(logits=extension(replay.to_inputs())[:, :, 0, 0])]
    for start in range(0, len(training.labels), BATCH_SIZE):
        inputs, labels, _ = training.select(slice(start, start + BATCH_SIZE))
        parts.append(sample_cells(inputs._replace(logits=extension(inputs)), labels, class_count, generator))
    cells, trunk_channels = concatenate_cells(parts), len(ood["center"])
    ood["prototypes"] = pad(ood["prototypes"], (0, 0, 0, 0, 0, added_count))
    for class_id in annotated_ids:
        features = cells.semantics[cells.labels == class_id, :trunk_channels]
        ood["prototypes"][class_id] = ood_fitting.fit_prototypes(features, ood["center"], generator)

    inputs, labels, _ = validation.select(slice(None))
    logits = extension(inputs)
    predicted, base_count = logits.argmax(1), extension.base_count
    for name in "thresholds", "scales":
        ood[name] = pad(ood[name], (0, added_count), value=ood[name].mean().item())
    is_added = (predicted >= base_count) & (labels != UNLABELLED)
    trunk = inputs.semantics[:, :trunk_channels]
    trunk = interpolate(trunk, [-(-side // trunk_stride) for side in trunk.shape[-2:]], mode="nearest-exact")
    distances, _ = ood_fitting.sample_distances(OodDetector(ood), trunk, logits, is_added & (labels < class_count))
    if len(distances):
        # The added classes share one threshold, since each has only a few validation objects.
        threshold, scale = ood_fitting.fit_thresholds(distances, torch.zeros_like(distances).long(), 1, [0])
        ood["thresholds"][base_count:].clamp_(min=threshold.item())
        ood["scales"][base_count:].clamp_(min=scale.item())

    offsets = pad(tensors.get("error_offsets", torch.zeros(base_count)), (0, added_count))
    log_odds = compute_error_log_odds(logits, torch.tensor(card.calibration.error_weights), offsets)[:, 0]
    offsets[base_count:] = fit_error_offset(log_odds[is_added], (predicted != labels)[is_added])
    return {
        **tensors,
        **{f"ood.{name}": tensor for name, tensor in ood.items()},
        **pack_replay_cells(cells, generator),
        "error_offsets": offsets,
    }


def fit_error_offset(log_odds: Tensor, wrong: Tensor) -> float:
    """Return the constant that, added to the `log_odds` (M,) of an error, best predicts `wrong` (M,)."""
    if not len(wrong):
        return 0
    candidates = torch.linspace(-MAX_ERROR_OFFSET, MAX_ERROR_OFFSET, 61).tolist()
    return min(
        candidates,
        key=lambda x: binary_cross_entropy_with_logits(log_odds + x, wrong.float()).item() + ERROR_OFFSET_RIDGE * x**2,
    )


def score_annotated_classes(
    extension: ClassExtension, validation: Views, class_names: Sequence[str], annotated_ids: Sequence[int]
) -> dict[str, Any]:
    """Return the card's validation scores. They cover only the annotated classes, since no other has ground truth."""
    inputs, labels, _ = validation.select(slice(None))
    # One more class stands for the unannotated pixels, on which a predicted class is a false positive.
    class_count = len(class_names)
    truth = labels.masked_fill(labels == UNANNOTATED, class_count)
    matrix = compute_confusion_matrix(truth.numpy(), extension(inputs).argmax(1).byte().numpy(), class_count + 1)
    points = (100 * compute_class_iou(matrix)).tolist()
    ious = {class_names[index]: round(points[index], 2) for index in annotated_ids if not math.isnan(points[index])}
    mean = {f"mIoU-{len(ious)}": round(sum(ious.values()) / len(ious), 2)} if ious else {}
    return {**mean, "IoU": ious, "frames": len(validation.labels)}
