import numpy as np
import pytest
from exports import CLASSES, read_scored_labels, write_file

from geocue_core import GeoCueError
from geocue_core.datasets import open_dataset

EXPECTED = np.full((6, 8), 255)
EXPECTED[1, 3], EXPECTED[5, 6] = 1, 2


@pytest.mark.parametrize(
    "text",
    [
        "Name,Row,Column,Label\na.png,1,3,kelp\na.png,5,6,urchin\n",
        "\ufeffSurvey 4;;;\r\n\r\nLABEL CODE; Column ;Row;Name\r\nKelp ;3,0;1;A.PNG\r\n;;;\r\nurchin;6;5;a\r\n",
        'Frame image name\tX\tY\tRaw Data\n"D:\\reef\\a.png"\t3\t1\tkelp\nD:\\reef\\a.png\t6\t5\turchin\na\t0\t0\t\n',
        "Name,Row,Column,Label,Annotator\na.png,1,3,kelp,me\na.png,5,6,urchin,me\na.png,0,0,kelp,robot\n",
        "Name,Row,Column,Label\na.png,1.00E+00,3e0,kelp\na.png,5E+00,6.0e+00,urchin\n",
    ],
)
def test_only_the_points_are_scored_however_the_csv_was_saved(text, tmp_path):
    write_file(tmp_path / "images/a.png")
    write_file(tmp_path / "annotations.csv", text)
    assert read_scored_labels(tmp_path) == EXPECTED.tolist()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.png,1.528,3,kelp", "line 2: row '1.528' is ambiguous"),
        ("a.png,1.53E+03,3,kelp", "line 2: row '1.53E.03' may have been rounded"),
        ("a.png,1,,kelp", "line 2: column should be a number"),
        (",1,3,kelp", "line 2: the image name is empty"),
        ("a.png,100,3,kelp\na.png,200,3,kelp", "2 of 2 points lie outside"),
    ],
)
def test_a_bad_row_is_refused(rows, message, tmp_path):
    write_file(tmp_path / "a.png")
    write_file(tmp_path / "points.csv", f"Name,Row,Column,Label\n{rows}")
    with pytest.raises(GeoCueError, match=rf"points\.csv.*{message}"):
        read_scored_labels(tmp_path)


def test_a_missing_column_is_reported(tmp_path):
    write_file(tmp_path / "points.csv", "Name,Row,Column\na.png,1,3")
    with pytest.raises(GeoCueError, match="needs a header with the columns name, row, column, label"):
        open_dataset(tmp_path, CLASSES)


@pytest.mark.parametrize("twips", [12, 15])
def test_cpce_positions_are_scaled_from_twips(twips, tmp_path):
    header = [rf'"C:\codes.txt","D:\reef\a.png",{8 * twips},{6 * twips},9000,7000', *["0,0"] * 4, "3"]
    positions = [f"{x * twips},{y * twips}" for x, y in [(3, 1), (6, 5), (0, 0)]]
    codes = [f'"{number}","{code}","Notes",""' for number, code in enumerate(["kelp", "urchin", ""], 1)]
    write_file(tmp_path / "a.png")
    write_file(tmp_path / "a.cpc", "\r\n".join([*header, *positions, *codes, '" "']))
    assert read_scored_labels(tmp_path) == EXPECTED.tolist()
    write_file(tmp_path / "a.cpc", "\r\n".join([*header, *positions]))
    with pytest.raises(GeoCueError, match=r"a\.cpc is not a complete CPCe file"):
        open_dataset(tmp_path, CLASSES)
