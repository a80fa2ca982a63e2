import shutil
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from geocue_core import GeoCueError, Segmenter
from geocue_core.artifacts.model_directory import ModelDirectory
from geocue_core.cli.main import main
from geocue_core.common.config import read_yaml
from geocue_core.common.resources import get_resource_directory
from geocue_core.common.yaml_dialect import format_yaml
from geocue_core.io.images import read_image
from geocue_core.training.checkpoint import load_checkpoint, save_checkpoint
from geocue_core.training.initialization import initialize_network
from geocue_core.training.recipe import find_recipe, load_recipe

CHECKPOINT = "training/checkpoint.safetensors"
RECIPES = get_resource_directory("config") / "recipes"


def make_command(recipe, data, out, *settings):
    overrides = [word for setting in settings for word in ("--set", setting)]
    return ["train", str(recipe), "--data", str(data), "--out", str(out), "--device", "cpu", *overrides]


def read_score(directory, name="mIoU-2"):
    return ModelDirectory.open(directory).card.scores["validation"][name]


def test_training_gives_a_calibrated_model_that_loads_by_its_path(trained, buoys):
    truth = read_image(buoys / "masks/0.png")[..., 0]
    result = Segmenter.load(trained)(read_image(buoys / "images/0.png"))
    wrong = result.labels != truth
    assert read_score(trained) > 80
    assert wrong.mean() < 0.1
    assert result.uncertainty[wrong].mean() > 3 * result.uncertainty[~wrong].mean()
    assert list(trained.glob("training/tensorboard/events.*"))


def test_a_killed_run_resumes_to_the_same_weights(trained, recipe, buoys, tmp_path):
    arguments = make_command(recipe, buoys, tmp_path, "schedule.checkpoint_every_s=0")
    process = subprocess.Popen([sys.executable, "-m", "geocue_core", *arguments], cwd=get_resource_directory("."))
    while not (tmp_path / CHECKPOINT).exists() and process.poll() is None:
        time.sleep(0.01)
    process.kill()
    process.wait()
    assert 0 < load_checkpoint(tmp_path / CHECKPOINT)[0] < 40
    assert main(arguments) == 0
    assert (tmp_path / "weights.safetensors").read_bytes() == (trained / "weights.safetensors").read_bytes()


def test_a_finished_run_is_never_overwritten(trained, recipe, buoys, capsys):
    before = ModelDirectory.open(trained).hash
    assert main(make_command(recipe, buoys, trained)) == 0
    assert main(make_command(recipe, buoys, trained, "seed=1")) == 1
    assert "seed was 0, and is now 1" in capsys.readouterr().err
    assert ModelDirectory.open(trained).hash == before


def test_a_non_finite_loss_stops_the_run_and_keeps_a_good_checkpoint(recipe, buoys, tmp_path, capsys):
    settings = "schedule.learning_rate=1e3", "schedule.weight_decay=10", "schedule.checkpoint_every_s=0"
    assert main(make_command(recipe, buoys, tmp_path, *settings)) == 1
    assert "non-finite" in capsys.readouterr().err
    assert all(x.isfinite().all() for x in load_checkpoint(tmp_path / CHECKPOINT)[2]["network"].values())


def test_every_bad_file_is_named_before_training(recipe, buoys, tmp_path, caplog):
    data = shutil.copytree(buoys, tmp_path / "data")
    (data / "masks/1.png").unlink()
    (data / "images/2.png").write_bytes(b"not an image")
    shutil.copy(data / "images/3.png", data / "masks/3.png")
    assert main(make_command(recipe, data, tmp_path / "out")) == 1
    for problem in "1.png has no mask", "2.png is not a readable image", "3.png holds the colour":
        assert problem in caplog.text
    assert not (tmp_path / "out" / CHECKPOINT).exists()


def test_a_student_learns_labels_and_depth_from_a_teacher_that_is_trained_first(recipe, buoys, tmp_path):
    frames, pairs, out = (
        shutil.copytree(buoys / "images", tmp_path / "frames/pool"),
        tmp_path / "pairs",
        tmp_path / "out",
    )
    shutil.copytree(frames, pairs)
    for path in pairs.glob("*.png"):
        np.save(path.with_suffix(".npy"), read_image(buoys / "masks" / path.name)[..., 0])
    (tmp_path / "frames/allowed.json").write_text('{"pool": ["water", "buoy"]}')
    (tmp_path / "teacher.yaml").write_text(f"extends: {recipe}")
    teacher = f"teacher={{model: {tmp_path / 'teacher.yaml'}, features: 1, blend: 0.2, mirrored_size: [80, 112]}}"
    arguments = make_command(recipe, buoys, out, teacher, "model={prior: learned, architecture: {heads: [depth]}}")
    assert main([*arguments, "--unlabelled", str(frames.parent), "--depth", str(pairs)]) == 0
    assert min(read_score(out), read_score(out / "training/teacher")) > 80
    assert ModelDirectory.open(out).card.training["images"]["unlabelled"] == 12
    assert not (out / "training/decoded").exists()

    rgb, is_buoy = read_image(buoys / "images/0.png"), read_image(buoys / "masks/0.png")[..., 0] == 1
    learned, attenuation = (
        Segmenter.load(out, "torch", prior=prior)(rgb).depth_prior for prior in (None, "attenuation")
    )
    assert learned[is_buoy].mean() > learned[~is_buoy].mean() + 0.4
    assert np.abs(learned - attenuation).mean() > 0.02


def test_a_trained_model_is_unsure_of_a_scene_unlike_its_training_data(trained, buoys):
    segmenter, familiar = Segmenter.load(trained, "torch"), read_image(buoys / "images/0.png")
    strange = np.ascontiguousarray(familiar[..., [1, 0, 2]])
    assert segmenter(familiar).ood_score.mean() < 0.2
    assert segmenter(strange).ood_score.mean() > 0.6
    assert segmenter(strange).uncertainty.mean() > 0.35


def test_a_model_without_a_depth_head_refuses_the_learned_prior(trained):
    with pytest.raises(GeoCueError, match="needs a depth head"):
        Segmenter.load(trained, prior="learned")


def test_a_class_with_no_training_pixel_is_named(recipe, buoys, tmp_path, caplog, capsys):
    classes = "[{name: water, color: [0,0,0]}, {name: buoy, color: [255,128,0]}, {name: net, color: [9,9,99]}]"
    assert main(make_command(recipe, buoys, tmp_path, f"model.classes={classes}", "schedule.steps=20")) == 0
    assert "will not be learnt: net" in caplog.text
    assert "on 3 validation frame(s), over 2 of the model's 3 classes" in capsys.readouterr().out


def test_fine_tuning_keeps_the_weights_of_matching_classes_and_names_the_dropped(trained, tmp_path, caplog):
    classes = [{"name": "net", "color": [9, 9, 99]}, {"name": "Water", "color": [0, 0, 0]}]
    recipe = load_recipe(find_recipe("finetune"), [{"start_from": str(trained), "model": {"classes": classes}}])
    weights = initialize_network(recipe, ModelDirectory.open(trained)).pcdd.second.classifier.weight
    stored = load_file(trained / "weights.safetensors")["pcdd.second.classifier.weight"].float()
    assert [torch.equal(row, stored[0]) for row in weights] == [False, True]
    assert "classes of buoys: buoy." in caplog.text


@pytest.mark.parametrize("is_finished", [True, False])
def test_a_fine_tuning_run_is_not_reused_for_other_model_settings(
    recipe, trained, buoys, tmp_path, capsys, is_finished
):
    def fine_tune(*settings):
        return main(make_command(recipe, buoys, tmp_path, f"start_from={trained}", "schedule.steps=2", *settings))

    assert fine_tune() == 0
    if not is_finished:
        (tmp_path / "card.yaml").unlink()
    changes = {
        "input_size": "[64,64]",
        "prior": "none",
        "terms": "MIT",
        "object_classes": "[water]",
        "architecture.drop_path": "0.3",
        "architecture.heads": "[features]",
    }
    for key, value in changes.items():
        assert fine_tune(f"model.{key}={value}") == 1
        assert f"model.{key} was" in capsys.readouterr().err
    assert fine_tune() == 0


@pytest.mark.parametrize("is_finished", [True, False])
def test_a_fine_tuning_run_is_not_reused_when_a_setting_is_omitted(trained, buoys, tmp_path, capsys, is_finished):
    def fine_tune(settings):
        small = f"start_from={trained}", "data.size=[64,96]", "augmentation.crop_sizes=[]", "schedule.steps=2"
        stated = [f"model.{key}={value}" for key, value in settings.items()]
        command = make_command("finetune", buoys, tmp_path, *small, *stated)
        return main([*command, "--classes", str(buoys / "classes.yaml")])

    settings = {"input_size": "[64,64]", "terms": "MIT", "architecture.drop_path": "0.3"}
    assert fine_tune(settings) == 0
    if not is_finished:
        (tmp_path / "card.yaml").unlink()
    for omitted in settings:
        assert fine_tune({key: value for key, value in settings.items() if key != omitted}) == 1
        assert f"model.{omitted} was" in capsys.readouterr().err
    default_prior = ModelDirectory.open(trained).card.prior
    assert fine_tune(settings | {"prior": default_prior}) == 0


def test_a_checkpoint_without_stated_settings_resumes_and_refuses_another_setting(trained, buoys, tmp_path, capsys):
    start, out = shutil.copytree(trained, tmp_path / "start"), tmp_path / "out"
    small = f"start_from={start}", "data.size=[64,96]", "augmentation.crop_sizes=[]", "schedule.steps=2"
    stated = "model.terms=MIT", "model.input_size=[64,64]"
    arguments = [*make_command("finetune", buoys, out, *small, *stated), "--classes", str(buoys / "classes.yaml")]
    assert main(arguments) == 0
    expected = ModelDirectory.open(out).card
    (out / "card.yaml").unlink()
    step, run, groups = load_checkpoint(out / CHECKPOINT)
    del run["stated"]
    save_checkpoint(out / CHECKPOINT, step, run, groups)
    (start / "card.yaml").write_text(format_yaml(read_yaml(start / "card.yaml") | {"terms": "BSD", "prior": "none"}))
    assert main([*arguments, "--set", "model.input_size=[64,96]"]) == 1
    assert "model.input_size was" in capsys.readouterr().err
    assert main(arguments) == 0
    assert ModelDirectory.open(out).card == expected


def test_the_default_model_is_fine_tuned_to_other_classes(buoys, tmp_path):
    small = "data.size=[64,96]", "model.input_size=[64,96]", "augmentation.crop_sizes=[]", "schedule.steps=30"
    assert main([*make_command("finetune", buoys, tmp_path, *small), "--classes", str(buoys / "classes.yaml")]) == 0
    assert [entry.name for entry in ModelDirectory.open(tmp_path).card.classes] == ["water", "buoy"]
    assert read_score(tmp_path) > 70
    assert ModelDirectory.open("suim").card.terms in ModelDirectory.open(tmp_path).card.terms


def test_a_fine_tune_resumes_after_the_model_that_it_started_from_was_replaced(trained, buoys, tmp_path):
    start, out = shutil.copytree(trained, tmp_path / "start"), tmp_path / "out"
    small = f"start_from={start}", "data.size=[64,96]", "augmentation.crop_sizes=[]", "schedule.steps=4"
    arguments = [*make_command("finetune", buoys, out, *small), "--classes", str(buoys / "classes.yaml")]
    assert main(arguments) == 0
    expected = ModelDirectory.open(out).card
    (out / "card.yaml").unlink()  # As if killed while calibrating.
    (start / "card.yaml").write_text((start / "card.yaml").read_text().replace("adapter_rank: 16", "adapter_rank: 8"))
    for _ in "resumed", "already finished":
        assert main(arguments) == 0
        assert ModelDirectory.open(out).card == expected


def test_two_processes_share_a_run_under_torchrun(recipe, buoys, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    arguments = [sys.executable, *torchrun, "-m", "geocue_core", *make_command(recipe, buoys, tmp_path)]
    run = subprocess.run(arguments, cwd=get_resource_directory("."), capture_output=True, text=True, timeout=600)
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("The model is in") == 1
    assert read_score(tmp_path) > 80


@pytest.mark.parametrize("path", sorted([*RECIPES.glob("paper-*"), *RECIPES.glob("ablations/*")]), ids=lambda p: p.stem)
def test_each_of_the_papers_recipes_trains(path, buoys, pretrained, tmp_path):
    substitutes = (
        f"model.architecture.pretrained={pretrained['mit']}",
        f"model.depth_model.pretrained={pretrained['depth']}",
    )
    sizes = "data.size=[64,96]", "model.input_size=[64,96]", "model.depth_model.size=[56,84]"
    schedule = "schedule={steps: 2, batch_size: 2, validations: 1}"
    assert main(make_command(path, buoys, tmp_path, *substitutes, *sizes, schedule)) == 0
    step, _, groups = load_checkpoint(tmp_path / CHECKPOINT)
    moments = [x for name, x in groups["optimizer"].items() if name.endswith("exp_avg")]
    assert step == 2
    assert np.mean([bool(x.any()) for x in moments]) > 0.9
    assert all(torch.isfinite(x).all() for x in moments)
    if path.stem == "paper-suim":
        assert Segmenter.load(tmp_path)(read_image(buoys / "images/0.png")).depth_prior.std() > 0
    shutil.rmtree(tmp_path)


def test_training_only_the_heads_leaves_the_labels_as_they_were(trained, recipe, buoys, tmp_path):
    settings = (
        f"start_from={trained}",
        f"teacher={{model: {trained}, features: 1}}",
        "schedule={steps: 4, heads_only: true}",
    )
    assert main(make_command(recipe, buoys, tmp_path, *settings)) == 0
    before, after = (load_file(path / "weights.safetensors") for path in (trained, tmp_path))
    assert {key.split(".")[0] for key in after if key not in before or not torch.equal(before[key], after[key])} == {
        "heads"
    }


def test_a_missing_source_of_depth_is_reported_before_the_teacher_is_trained(recipe, buoys, tmp_path, capsys):
    assert (
        main(make_command(recipe, buoys, tmp_path, f"teacher.model={recipe}", "model.architecture.heads=[depth]")) == 1
    )
    assert "Give --depth" in capsys.readouterr().err
    assert not (tmp_path / "training/teacher").exists()
