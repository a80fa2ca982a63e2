"""Recipes: YAML files that say what to train and how."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from geocue_core.artifacts.card import InputSize, ModelConfig
from geocue_core.artifacts.model_directory import ModelDirectory
from geocue_core.common.classes import Classes
from geocue_core.common.config import Config, Fraction, parse_yaml, read_yaml, validate_config
from geocue_core.common.errors import GeoCueError
from geocue_core.common.resources import get_resource_directory
from geocue_core.datasets import read_classes

# What a recipe takes from its starting model, unless it states its own.
INHERITED_KEYS = {"architecture", "input_size", "scoring_size", "prior", "depth_model"}
# The model settings that can depend on the starting model.
DERIVED_KEYS = INHERITED_KEYS | {"terms", "object_classes"}


class Data(Config):
    credit: str = ""
    size: InputSize = Field((480, 640), description="every image is stretched to this before it is augmented")
    validation_share: Fraction = Field(0.1, gt=0, le=0.5)
    unlabelled_size: InputSize | None = Field(None, description="the same for unlabelled frames; by default `size`")
    rare_class_power: Fraction = Field(0, description="0 draws images evenly; 1 by the rarity of their rarest class")
    absent: tuple[str, ...] = Field((), description="classes known to be absent from the unlabelled frames")
    unlabelled_share: Fraction = Field(0.1, lt=1, description="of each batch, if there are unlabelled frames")
    unlabelled_held_out: Fraction = Field(0, le=0.5, description="fraction of the unlabelled frames never trained on")


class Augmentation(Config):
    """Each fraction is that of the images that get the effect."""

    crop_sizes: tuple[InputSize, ...] = Field((), description="used in turn; by default the model's input size")
    zoom: tuple[PositiveFloat, PositiveFloat] = (0.5, 2.0)
    color: Fraction = 0.5
    stretch: Fraction = 0
    rotate: Fraction = 0
    water: Fraction = 0
    dim: Fraction = 0
    grey: Fraction = 0
    paste: Fraction = 0
    paste_classes: tuple[str, ...] = ()
    prior_noise: Fraction = 0


class Loss(Config):
    auxiliary: NonNegativeFloat = 0.4
    dice: NonNegativeFloat = 0
    depth: NonNegativeFloat = Field(0.5, description="weight of the depth head's loss, if there is that head")
    replay: NonNegativeFloat = Field(4, description="adapt: weight of keeping the base model's labels")
    stride: Literal[1, 2, 4] = Field(1, description="labels are compared at this fraction of the crop's size")


class Teacher(Config):
    model: str = Field(description="a shipped name, a model directory, or a recipe (.yaml) that is trained first")
    weight: PositiveFloat = 1
    temperature: PositiveFloat = 1
    features: NonNegativeFloat = Field(0, description="weight of the teacher's trunk features as a target")
    blend: Fraction = Field(0, description="fraction of crops that get a rectangle of another crop")
    size: InputSize | None = Field(None, description="at which it sees each image; by default its input size")
    mirrored_size: InputSize | None = Field(None, description="of a second pass over the mirror image, averaged in")


class Schedule(Config):
    steps: PositiveInt = 160_000
    batch_size: PositiveInt = Field(8, description="over all processes")
    warmup_steps: NonNegativeInt = 1500
    learning_rate: PositiveFloat = 6e-5
    trunk_learning_rate: NonNegativeFloat = 6e-5
    frozen_blocks: NonNegativeInt = Field(0, description="of the trunk; freezing the first ones saves time")
    heads_only: bool = Field(False, description="train only the auxiliary heads, which leaves the labels as they are")
    weight_decay: NonNegativeFloat = 0.01
    second_moment_decay: Fraction = Field(0.999, lt=1, description="AdamW's beta 2")
    clip_norm: PositiveFloat | None = None
    average: Fraction = Field(0, description="the weights kept are a moving average over this fraction of the run")
    validations: PositiveInt = Field(10, description="how many times the run is scored")
    checkpoint_every_s: NonNegativeFloat = 60
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    compile: bool = Field(False, description="use torch.compile on a GPU, which pays from a few thousand steps")


class Recipe(Config):
    method: Literal["train", "adapt"] = Field("train", description="adapt adds classes to `start_from`, frozen")
    model: ModelConfig
    start_from: str | None = Field(None, description="a model to fine-tune, named as a teacher is")
    adapter_scale: Fraction = Field(1, description="shrinks that model's adapters towards the pretrained trunk")
    teacher: Teacher | None = None
    ood_margin: PositiveFloat | None = Field(
        None, description="cosine distance above an object class's median at which ood_score is 0.5; by default fitted"
    )
    seed: NonNegativeInt = 0
    data: Data = Data()
    augmentation: Augmentation = Augmentation()
    loss: Loss = Loss()
    schedule: Schedule = Schedule()

    @model_validator(mode="after")
    def _check_consistency(self) -> "Recipe":
        if self.method == "adapt" and not self.start_from:
            raise ValueError("the method adapt needs start_from")
        if self.model.architecture.extensions:
            raise ValueError("model.architecture.extensions is set by adapt, and cannot be given")
        for name in (*self.data.absent, *self.augmentation.paste_classes):
            if name not in self.model.class_names:
                raise ValueError(f"'{name}' in data.absent or augmentation.paste_classes is not in model.classes")
        return self

    @property
    def head_weights(self) -> dict[str, float]:
        """The loss weight of each auxiliary head that this recipe trains."""
        weights = {"depth": self.loss.depth, "features": self.teacher.features if self.teacher else 0}
        return {name: weights[name] for name in self.model.architecture.heads if weights.get(name)}


def is_recipe(model: str) -> bool:
    return model.endswith((".yaml", ".yml"))


def find_recipe(name: str, beside: Path = Path()) -> Path:
    """Find a recipe file by its path, or a shipped one by its name."""
    directory = get_resource_directory("config") / "recipes"
    for path in beside / Path(name).expanduser(), directory / name, directory / f"{name}.yaml":
        if path.is_file():
            return path
    names = ", ".join(sorted(path.stem for path in directory.glob("*.yaml")))
    raise GeoCueError(f"There is no recipe {name}. Name a YAML file, or one of: {names}.")


def load_model_config(name: str, beside: Path) -> ModelConfig:
    """Return the configuration of a model that a recipe in the directory `beside` names, without training it."""
    return load_recipe(find_recipe(name, beside)).model if is_recipe(name) else ModelDirectory.open(name).card


def load_recipe(path: Path, overrides: Sequence[dict[str, Any]] = (), data_path: Path | None = None) -> Recipe:
    """Read a recipe, and fill in what it leaves to its starting model and its data.

    Args:
        path: The YAML file.
        overrides: Nested values that replace the file's.
        data_path: The data set, whose class list is used if the recipe has none.

    Raises:
        GeoCueError: If a file cannot be read, or a value is invalid.
    """
    values = _read_values(path, overrides)
    start, defaults, is_adaptation = None, {}, values.get("method") == "adapt"
    if isinstance(name := values.get("start_from"), str):
        start = load_model_config(name, path.parent)
        defaults = start.model_dump(include=INHERITED_KEYS)
        defaults["architecture"]["extensions"] = ()
    has_classes = isinstance(values.get("model"), dict) and "classes" in values["model"]
    if data_path and not has_classes:
        if (classes := read_classes(data_path)) is None:
            raise GeoCueError(f"The masks in {data_path} do not name their classes. List them with --classes FILE.")
        defaults["classes"] = classes
    if is_adaptation and start is not None:
        defaults["classes"] = start.classes
    recipe = validate_config(Recipe, _merge_mappings({"model": defaults}, values), path)

    model, changes = recipe.model, dict[str, Any]()
    if start is not None and start.terms not in model.terms:
        changes["terms"] = f"{model.terms} Derived from {start.name}: {start.terms}".strip()
    if start is not None and model.object_classes is None and not is_adaptation:
        object_names = {start.class_names[class_id] for class_id in start.get_object_class_ids()}
        changes["object_classes"] = tuple(
            x for x in model.class_names[1:] if x in object_names or x not in start.class_names
        )
    if recipe.teacher and recipe.teacher.features and "features" not in (heads := model.architecture.heads):
        changes["architecture"] = model.architecture.model_copy(update={"heads": (*heads, "features")})
    return recipe.model_copy(update={"model": model.model_copy(update=changes)})


def read_stated_settings(path: Path, overrides: Sequence[dict[str, Any]] = ()) -> dict[str, Any]:
    """Return what a valid recipe states for `DERIVED_KEYS`, with the architecture's settings as `architecture.KEY`."""
    stated = {
        key: value for key, value in _read_values(path, overrides).get("model", {}).items() if key in DERIVED_KEYS
    }
    architecture = stated.pop("architecture", {})
    return stated | {f"architecture.{key}": value for key, value in architecture.items()}


class ClassList(Config):
    classes: Classes


def read_class_override(path: Path) -> dict[str, Any]:
    """Return the override that gives a recipe the class list in `path`."""
    return {"model": validate_config(ClassList, read_yaml(path), path).model_dump()}


def parse_override(text: str) -> dict[str, Any]:
    """Parse `schedule.steps=100` into nested dictionaries."""
    key, equals, value = text.partition("=")
    try:
        override = parse_yaml(value)
    except yaml.YAMLError:
        equals = ""
    if not equals:
        raise GeoCueError(f"--set {text} is not KEY=VALUE with a YAML value, such as schedule.steps=100.")
    for part in reversed(key.strip().split(".")):
        override = {part: override}
    return override


def _read_values(path: Path, overrides: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return reduce(_merge_mappings, overrides, _read_with_bases(path, ()))


def _read_with_bases(path: Path, chain: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in chain:
        raise GeoCueError(f"{path} extends itself. Remove an `extends` line.")
    values = read_yaml(path)
    if (base := values.pop("extends", None)) is None:
        return values
    return _merge_mappings(_read_with_bases(find_recipe(str(base), path.parent), (*chain, path.resolve())), values)


def _merge_mappings(base: dict[str, Any], override: dict[str, Any]) -> dict[str, Any]:
    """An empty mapping in `override` clears the base's."""
    merged = base | override
    for key, value in override.items():
        if value and isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = _merge_mappings(base[key], value)
    return merged
