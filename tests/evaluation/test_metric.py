import json

import pytest

from incqa_keras.data.examples import Example
from incqa_keras.evaluation.metric import f1, official_scores
from zoo import cli


@pytest.mark.parametrize(
    ("prediction", "answers", "expected"),
    [
        ("The Boiler-room!", ["boilerroom"], 1),
        ("a boiler room", ["cellar", "the room"], 2 / 3),
        ("room room", ["room"], 2 / 3),
        ("", ["room"], 0),
    ],
)
def test_f1(prediction, answers, expected):
    assert f1(prediction, answers) == pytest.approx(expected)


def test_no_answer_is_right_only_where_there_is_none():
    examples = [Example("", "", "", answers) for answers in [(), (), ("room",), ()]]
    assert official_scores(examples, ["", "room", "", None]) == {"exact_match": 25, "f1": 25}


@pytest.mark.parametrize(
    ("data", "system", "expected"),
    [("dev-v1.1", "match-lstm", (67.6348, 76.7556)), ("dev-v2.0", "bert", (78.7417, 81.7753))],
)
def test_gives_the_official_scores_of_leaderboard_files(squad, capsys, data, system, expected):
    files = [str(squad / f"{name}.json.gz") for name in (data, f"predictions-{system}-{data}")]
    assert cli.run(["evaluate", files[0], "--predictions", files[1], "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert (scores["exact_match"], scores["f1"]) == pytest.approx(expected, abs=1e-4)
