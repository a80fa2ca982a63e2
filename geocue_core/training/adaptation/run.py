"""A whole adaptation: compute features, train the extension, calibrate it, and write the model directory."""

import logging
from typing import Any

import torch
from safetensors.torch import load, load_file

from geocue_core.artifacts.card import Card, ModelConfig
from geocue_core.artifacts.model_directory import CALIBRATION_FILE, WEIGHTS_FILE, ModelDirectory
from geocue_core.common.errors import GeoCueError
from geocue_core.export import building
from geocue_core.export.inference_module import select_group
from geocue_core.network.extension import ClassExtension, ExtensionInputs
from geocue_core.training.adaptation.calibration import extend_calibration, score_annotated_classes
from geocue_core.training.adaptation.fitting import fit_extension
from geocue_core.training.adaptation.views import LabelledFrames, Views, compute_views, open_frames
from geocue_core.training.calibration import write_model
from geocue_core.training.cells import unpack_replay_cells
from geocue_core.training.dataset_cache import compute_fingerprint
from geocue_core.training.distributed import get_rank_and_world_size, lock_run_directory
from geocue_core.training.recipe import Recipe
from geocue_core.training.run import WORK_DIRECTORY, Job, get_prerequisite
from geocue_core.training.run_record import open_finished_run

log = logging.getLogger(__name__)


def adapt_model(job: Job) -> ModelDirectory:
    """Add the classes of the job's data to the model that its recipe starts from.

    Raises:
        GeoCueError: If the data or the base model is unusable, or if the output directory holds another model.
    """
    recipe = job.recipe
    if get_rank_and_world_size()[1] > 1 or job.data_paths.unlabelled or job.data_paths.depth:
        raise GeoCueError("adapt runs in one process, and takes neither --unlabelled nor --depth.")
    base = get_prerequisite(job, str(recipe.start_from), "start")
    tensors = load_file(base.path / CALIBRATION_FILE)
    if not (replay_group := select_group(tensors, "replay")):
        raise GeoCueError(
            f"{recipe.start_from} was trained before release 0.4.0, and lacks the stored features with which adapt "
            "keeps its classes. Train it again, or adapt a shipped model."
        )
    frames = open_frames(job.data_paths.labelled, recipe, base.card)
    model = _extend_config(recipe, base.card, frames)
    record = {
        "recipe": recipe.model_dump(mode="json", exclude={"model"}),
        "stated": job.stated_settings,
        "images": {"training": len(frames.training), "validation": len(frames.validation)},
        "fingerprint": compute_fingerprint(s.read_fingerprint_bytes() for s in (*frames.training, *frames.validation)),
        "base": {"hash": base.hash, "credit": base.card.training.get("recipe", {}).get("data", {}).get("credit", "")},
        "model_labelled": any(sample.is_model_labelled for sample in frames.training),
    }
    if finished := open_finished_run(job.output_directory, {"model": model.model_dump(mode="json"), **record}):
        return finished

    with lock_run_directory(job.output_directory / WORK_DIRECTORY):
        torch.manual_seed(recipe.seed)
        network = building.load_network(base).to(job.device, memory_format=torch.channels_last)  # type: ignore
        training = compute_views(network, base.card, frames.training, frames.id_map, recipe)
        validation = compute_views(network, base.card, frames.validation, frames.id_map)
        _report_classes(training, frames, len(base.card.classes))
        extension = ClassExtension(network.encoder, len(base.card.classes), model.architecture.extensions[-1])
        replay = unpack_replay_cells(replay_group)
        fit_extension(extension.to(job.device), training, replay, frames.annotated_ids, recipe)

        # Calibration sees the weights as they are stored.
        extension.load_state_dict(load(building.pack_weights(extension.cpu().state_dict())))
        network.extensions.append(extension)
        training, validation = (_move_to_cpu(views) for views in (training, validation))
        scores = {"validation": score_annotated_classes(extension, validation, model.class_names, frames.annotated_ids)}
        card = Card(**dict(model), calibration=base.card.calibration, scores=scores, training=record)
        trunk_stride = network.encoder.trunk_stride // 16
        tensors = extend_calibration(
            tensors, card, extension, training, validation, replay, frames.annotated_ids, trunk_stride
        )
        tensors["known"] = torch.cat([tensors["known"], training.descriptors[: len(frames.training)].half()])
        weights = load_file(base.path / WEIGHTS_FILE)
        weights |= extension.state_dict(prefix=f"extensions.{len(network.extensions) - 1}.")
        return write_model(job.output_directory, card, building.pack_weights(weights), network, tensors)


def _extend_config(recipe: Recipe, base: Card, frames: LabelledFrames) -> ModelConfig:
    added = [entry.name for entry in frames.classes[len(base.classes) :]]
    objects = recipe.model.object_classes or [*(base.class_names[k] for k in base.get_object_class_ids()), *added]
    changes: dict[str, Any] = {
        "classes": frames.classes,
        "input_size": base.input_size,
        "object_classes": objects,
        "description": recipe.model.description or f"{base.name}, adapted to {len(frames.training)} labelled frames.",
        "weaknesses": recipe.model.weaknesses or base.weaknesses,
        # In a merged score, the added classes count as background.
        "groupings": {name: (*ids, *[ids[0]] * len(added)) for name, ids in base.groupings.items()},
        "architecture": base.architecture.model_copy(
            update={"extensions": (*base.architecture.extensions, len(added))}
        ),
    }
    return ModelConfig(**dict(recipe.model) | changes)


def _report_classes(training: Views, frames: LabelledFrames, base_count: int) -> None:
    pixel_counts = training.labels.flatten().bincount(minlength=256).tolist()
    if not any(pixel_counts[class_id] for class_id in frames.annotated_ids):
        raise GeoCueError("No training frame has an annotated pixel. Check the annotations.")
    groups = {
        "Adding": [k for k in frames.annotated_ids if pixel_counts[k] and k >= base_count],
        "Improving": [k for k in frames.annotated_ids if pixel_counts[k] and k < base_count],
        "Not learnt, for lack of any training pixel": [k for k in frames.annotated_ids if not pixel_counts[k]],
    }
    for title, class_ids in groups.items():
        if class_ids:
            log.warning("%s: %s.", title, ", ".join(frames.classes[class_id].name for class_id in class_ids))


def _move_to_cpu(views: Views) -> Views:
    return Views(ExtensionInputs(*(x.cpu() for x in views.inputs)), views.labels.cpu(), views.descriptors.cpu())
