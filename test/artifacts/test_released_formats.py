"""What earlier releases wrote. The directories here are never regenerated."""

from pathlib import Path

import numpy as np
import pytest

from geocue_core import Segmenter


@pytest.mark.parametrize("backend", ["torch", "openvino"])
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("format-1", (0.1995, 0.0136, 0.4289, 0)),
        ("format-2", (0.2083, 0.0175, 0.7537, 0)),
        ("format-3", (0.409, 0.0229, 0.7607, 0.0938)),
    ],
)
def test_a_model_directory_gives_its_original_results(backend, name, expected):
    rgb = np.full((64, 64, 3), (20, 90, 140), np.uint8)
    rgb[16:48, 8:32] = 230, 120, 30
    result = Segmenter.load(Path(__file__).parent / name, backend, "cpu", precision="fp32")(rgb)
    summary = result.labels.mean(), result.mean_uncertainty, result.unfamiliarity, result.ood_score.max()
    assert summary == pytest.approx(expected, abs=0.002)
    if name in ("format-1", "format-2"):  # These have no OOD prototypes.
        assert result.ood_score.max() == 0
