"""The shipped models, held to their cards and to real underwater data."""

import cv2
import numpy as np
import pytest
from scipy.stats import spearmanr

from bench.measurements import CONFIDENT_BELOW, LITTER_NAMES, MOVING_CLASSES, get_class_ids, segment_box_centers
from geocue_core import Segmenter
from geocue_core.artifacts.model_directory import ModelDirectory, list_shipped_models
from geocue_core.cli.main import main
from geocue_core.io.images import list_images, read_image

pytestmark = pytest.mark.parametrize("name", list_shipped_models())


def test_the_model_scores_what_its_card_says(name, real_data, tmp_path):
    source = ModelDirectory.open(name)
    ModelDirectory.write(tmp_path, source.card, {file: (source.path / file).read_bytes() for file in source.card.files})
    assert main(["eval", str(real_data / "suim/TEST"), "--model", str(tmp_path), "--save-scores", "again"]) == 0
    scores = ModelDirectory.open(tmp_path).card.scores
    assert scores["again"]["frames"] == 110
    for key in "mIoU-6", "mIoU-8":
        # Another processor may run in another precision.
        assert scores["again"][key] == pytest.approx(scores["SUIM TEST"][key], abs=0.6)


def test_the_learned_prior_follows_measured_depth(name, real_data):
    segmenter, correlations = Segmenter.load(name), []
    for path in list_images(real_data / "flsea/rgb"):
        depth = cv2.imread(str(real_data / "flsea/depth" / f"{path.stem}.png"), cv2.IMREAD_UNCHANGED).astype(float)
        correlations.append(spearmanr(segmenter(read_image(path)).depth_prior[depth > 0], -depth[depth > 0])[0])
    assert segmenter.prior == "learned"
    assert np.mean(correlations) >= {"suim": 0.9, "suim-lite": 0.82, "suim-fast": 0.82}[name]


def test_litter_is_rarely_a_confident_diver_robot_or_fish(name, real_data):
    segmenter = Segmenter.load(name)
    class_ids = get_class_ids(segmenter, MOVING_CLASSES)
    errors = [
        (np.isin(result.labels, class_ids) & (result.uncertainty < CONFIDENT_BELOW))[centers]
        for result, centers in segment_box_centers(segmenter, real_data / "litter", "train", LITTER_NAMES)
    ]
    assert np.concatenate(errors).mean() <= 0.1
