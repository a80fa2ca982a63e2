"""`geocue train`: a recipe and a data set to a model directory."""

import argparse
from pathlib import Path

from geocue_core.artifacts.card import Card
from geocue_core.common.exit_status import EXIT_OK
from geocue_core.training.recipe import (
    find_recipe,
    load_recipe,
    parse_override,
    read_class_override,
    read_stated_settings,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", metavar="CONFIG", help="a YAML recipe, or the name of a shipped one such as adapt")
    parser.add_argument(
        "--data", type=Path, required=True, metavar="DIR", help="a labelling tool's export, or images/ and masks/"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="the model directory; default: runs/<recipe>")
    parser.add_argument("--classes", type=Path, metavar="FILE", help="a YAML class list, in place of the recipe's")
    parser.add_argument("--unlabelled", type=Path, metavar="DIR", help="further frames, without masks")
    parser.add_argument("--depth", type=Path, metavar="DIR", help="images with nearness maps, for a teacher's depth")
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="such as schedule.steps=100")
    parser.epilog = "Run the same command again to resume."


def run(args: argparse.Namespace) -> int:
    path = find_recipe(args.recipe)
    overrides = [read_class_override(args.classes)] if args.classes else []
    overrides += [parse_override(text) for text in args.set]
    recipe = load_recipe(path, overrides, args.data)

    # Imported late, so that a mistake in the recipe is reported before PyTorch has loaded.
    from geocue_core.training.adaptation.run import adapt_model
    from geocue_core.training.data import DataPaths
    from geocue_core.training.distributed import init_process_group
    from geocue_core.training.run import Job, train_model

    data_paths, output_directory = (
        DataPaths(args.data, args.unlabelled, args.depth),
        args.out or Path("runs", path.stem),
    )
    with init_process_group(args.device) as device:
        run_job = adapt_model if recipe.method == "adapt" else train_model
        directory = run_job(
            Job(path, recipe, read_stated_settings(path, overrides), data_paths, output_directory, device)
        )
    if directory is not None:
        _print_scores(directory.card)
        print(f"The model is in {directory.path.resolve()}.")
    return EXIT_OK


def _print_scores(card: Card) -> None:
    scores = card.scores["validation"]
    ious = {name: iou for name, iou in scores["IoU"].items() if iou is not None}
    means = ", ".join(f"{name} {score}" for name, score in scores.items() if name.startswith("mIoU")) or "No score"
    frame_count = card.training["images"]["validation"]
    print(f"{means} on {frame_count} validation frame(s), over {len(ious)} of the model's {len(card.classes)} classes.")
    print("IoU:", ", ".join(f"{name} {iou}" for name, iou in ious.items()))
