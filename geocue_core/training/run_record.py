"""Decides whether the run in an output directory is the one that a command describes.

A run's record holds its `model`, the rest of its `recipe`, its data's `fingerprint`, and `stated`: the recipe's own
values of the model settings that can be derived.
"""

import logging
from pathlib import Path
from typing import Any

from geocue_core.artifacts.model_directory import CARD_FILE, ModelDirectory
from geocue_core.common.errors import GeoCueError
from geocue_core.offline.run_comparison import find_differences
from geocue_core.training.recipe import DERIVED_KEYS

log = logging.getLogger(__name__)

RunRecord = dict[str, Any]


def open_finished_run(output_directory: Path, run: RunRecord) -> ModelDirectory | None:
    """Return the model in `output_directory` if there is one, which must be the result of `run`."""
    if not (output_directory / CARD_FILE).exists():
        return None
    directory = ModelDirectory.open(output_directory)
    model = directory.card.model_dump(mode="json", include=set(run["model"]))
    reconcile_runs(output_directory, {"model": model, **directory.card.training}, run)
    log.info("%s is already trained.", output_directory)
    return directory


def reconcile_runs(output_directory: Path, stored: RunRecord, run: RunRecord) -> dict[str, Any]:
    """Return the model settings with which `run` continues `stored`.

    Raises:
        GeoCueError: If `stored` has another recipe or other data.
    """
    model = _restore_derived_settings(stored, run)
    if difference := next(find_differences(stored, run | {"model": model}, ignored_keys={"stated"}), None):
        raise GeoCueError(
            f"{output_directory} holds a run with another recipe or other data: "
            f"{difference.key.removeprefix('recipe.')} was {difference.stored}, and is now {difference.current}. "
            "Choose another --out, or repeat that run's command to resume it."
        )
    return model


def _restore_derived_settings(stored: RunRecord, run: RunRecord) -> dict[str, Any]:
    """A derived setting keeps its stored value, which an upgrade may have changed, unless the recipe has changed it."""
    # Records before release 0.4.3 lack `stated`. Their terms cannot be compared, since the starting model's are added.
    previous = stored.get("stated", {"terms": run["stated"].get("terms")})
    changed = {key for key in previous | run["stated"] if previous.get(key) != run["stated"].get(key)}
    model, architecture = run["model"], {"heads": [], "pyramid_heads": False} | stored["model"]["architecture"]
    if run["recipe"]["start_from"]:
        model = model | {key: stored["model"].get(key) for key in DERIVED_KEYS - changed}
    else:
        architecture = model["architecture"] | {"heads": architecture["heads"]}
    architecture |= {key: x for key, x in run["model"]["architecture"].items() if f"architecture.{key}" in changed}
    return model | {"architecture": architecture}
