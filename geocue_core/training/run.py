"""A whole training run: decode the data, train any prerequisite model, train and calibrate. Each stage resumes."""

import logging
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from geocue_core.artifacts.card import ModelConfig
from geocue_core.artifacts.model_directory import ModelDirectory
from geocue_core.common.errors import GeoCueError
from geocue_core.export import building
from geocue_core.network.geocueformer import GeoCueFormer
from geocue_core.training import calibration, checkpoint
from geocue_core.training.data import DataPaths, TrainingData
from geocue_core.training.dataset_cache import DatasetCache
from geocue_core.training.distributed import lock_run_directory, run_leader_first
from geocue_core.training.initialization import initialize_network
from geocue_core.training.recipe import (
    Recipe,
    Teacher,
    find_recipe,
    is_recipe,
    load_model_config,
    load_recipe,
    read_stated_settings,
)
from geocue_core.training.run_record import open_finished_run, reconcile_runs
from geocue_core.training.sampling import BatchSampler
from geocue_core.training.teacher import TargetGenerator
from geocue_core.training.trainer import Trainer

log = logging.getLogger(__name__)

# Under the output directory. Deleting it leaves a complete model directory.
WORK_DIRECTORY = "training"


@dataclass(frozen=True)
class Job:
    recipe_path: Path
    recipe: Recipe
    stated_settings: dict[str, Any]
    data_paths: DataPaths
    output_directory: Path
    device: torch.device
    shared_cache_directory: Path | None = None  # of the run that this one is a prerequisite of

    @property
    def cache_directory(self) -> Path:
        return self.shared_cache_directory or self.output_directory / WORK_DIRECTORY / "decoded"


def train_model(job: Job) -> ModelDirectory | None:
    """Run `job` from wherever it stopped.

    Returns:
        The trained model in the leading process, and None in the others.

    Raises:
        GeoCueError: If the data is unusable, if the output directory holds another run, or if training diverges.
    """
    recipe, work_directory = job.recipe, job.output_directory / WORK_DIRECTORY
    data = TrainingData(job.data_paths, recipe, job.cache_directory, job.device)
    record = {
        "recipe": recipe.model_dump(mode="json", exclude={"model": True, "schedule": {"checkpoint_every_s"}}),
        "stated": job.stated_settings,
        "images": data.count_images(),
        "fingerprint": data.fingerprint,
    }
    run: dict[str, Any] = {"model": recipe.model.model_dump(mode="json"), **record}
    if finished := open_finished_run(job.output_directory, run):
        return finished
    log.info("%(training)d training, %(validation)d validation and %(unlabelled)d unlabelled images.", record["images"])

    with lock_run_directory(work_directory):
        checkpoint_path = work_directory / "checkpoint.safetensors"
        step, stored, groups = checkpoint.load_checkpoint(checkpoint_path) if checkpoint_path.exists() else (0, run, {})
        if step:
            run["model"] = reconcile_runs(job.output_directory, stored, run)
            recipe = recipe.model_copy(update={"model": ModelConfig(**run["model"])})
            job = replace(job, recipe=recipe)

        model, (training, validation) = recipe.model, data.load_labelled()
        start = get_prerequisite(job, recipe.start_from, "start") if recipe.start_from else None
        caches = _add_teacher_targets(job, data, start, [training, *filter(None, [data.load_unlabelled()])])
        if step:
            network = GeoCueFormer(model.architecture, len(model.classes), pretrained=False)
        else:
            network = initialize_network(recipe, start)
        set_names = [frame.set_name for frame in data.unlabelled]
        trainer = Trainer(recipe, network, BatchSampler(recipe, caches[0], caches[1] if set_names else None, set_names))
        if step:
            trainer.restore(step, groups)
        trainer.run(validation, checkpoint_path, run)
        with run_leader_first() as is_leader:
            if not is_leader:
                return None
            log.info("Calibrating.")
            weights = building.pack_weights(trainer.average.state_dict())
            directory = calibration.calibrate_model(job.output_directory, recipe, weights, training, validation, record)
            if job.shared_cache_directory is None:
                shutil.rmtree(job.cache_directory)
            return directory


def get_prerequisite(job: Job, model: str, role: str) -> ModelDirectory:
    """Open a model that `job` builds on. One that is named by its recipe is trained first."""
    if not is_recipe(model):
        return ModelDirectory.open(model)
    path, directory = find_recipe(model, job.recipe_path.parent), job.output_directory / WORK_DIRECTORY / role
    log.info("Training %s first.", path.name)
    recipe, stated = load_recipe(path), read_stated_settings(path)
    train_model(Job(path, recipe, stated, job.data_paths, directory, job.device, job.cache_directory))
    return ModelDirectory.open(directory)


def _add_teacher_targets(
    job: Job, data: TrainingData, start: ModelDirectory | None, caches: list[DatasetCache]
) -> list[DatasetCache]:
    """Without a teacher, a depth head follows the starting model's, or fine-tuning its encoder would ruin it."""
    recipe, target_names = job.recipe, sorted(job.recipe.head_weights)
    if (config := recipe.teacher) is not None:
        # Checked before the teacher is trained, which can take hours.
        heads = load_model_config(config.model, job.recipe_path.parent).architecture.heads
        if "depth" in target_names and "depth" not in heads and not data.depth_pairs:
            raise GeoCueError(f"The teacher {config.model} has no depth head. Give --depth, or name another teacher.")
        teacher, target_names = get_prerequisite(job, config.model, "teacher"), ["logits", *target_names]
        if teacher.card.class_names != recipe.model.class_names:
            raise GeoCueError(f"{config.model} has other classes than the recipe. Remove `teacher`, or name another.")
    elif not target_names:
        return caches
    elif start is not None and (data.depth_pairs or "depth" in start.card.architecture.heads):
        teacher, config = start, Teacher(model=start.card.name)
    else:
        raise GeoCueError("A depth head in model.architecture.heads needs a `teacher`, or `start_from` and --depth.")

    def build_generator() -> TargetGenerator:
        network = building.load_network(teacher).to(job.device, memory_format=torch.channels_last)  # type: ignore
        return TargetGenerator(network, teacher.card, config, target_names, caches, data.depth_pairs)

    return data.add_targets(caches, (teacher.hash, config.size, config.mirrored_size, target_names), build_generator)
