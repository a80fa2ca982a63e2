"""Underwater semantic segmentation with GeoCueFormer. Nothing in this package imports ROS."""

__version__ = "0.4.3"

from geocue_core.common.classes import UNLABELLED
from geocue_core.common.errors import GeoCueError
from geocue_core.inference.result import Result
from geocue_core.inference.segmenter import Segmenter

__all__ = ["UNLABELLED", "GeoCueError", "Result", "Segmenter", "__version__"]
