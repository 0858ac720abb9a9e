import pytest

from incqa_keras.data.examples import Example
from incqa_keras.evaluation.metric import f1
from tests.helpers import FACT, FILLER, QUESTION
from tools.papers import traces

ONE = [traces.Trace([0.3, 0.3, 0.9], [4, 8, 10], [0.0, 1.0, 0.5], 7)]


@pytest.mark.parametrize(
    ("slices", "expected"),
    [
        (traces.learned(ONE, True, 0.5), (8, 1)),
        (traces.learned(ONE, False, 0.5), (10, 0.5)),
        (traces.learned(ONE, False, 2), (10, 0.5)),
        (traces.oracle(ONE), (8, 1)),
        (traces.fixed(ONE, 1), (4, 0)),
        (traces.fixed(ONE, 9), (10, 0.5)),
    ],
)
def test_each_rule_stops_where_it_should(slices, expected):
    assert traces.outcome(ONE, slices) == expected


@pytest.mark.parametrize(("cumulative", "expected"), [(False, 0.61), (True, 0.81)])
def test_the_fitted_threshold_is_just_past_a_wrong_stop(cumulative, expected):
    found = [traces.Trace([0.205, 0.6, 0.9, 0.1], [4, 8, 12, 16], [0.0, 0.5, 1.0, 1.0], 11)]
    assert traces.lowest_threshold(found, cumulative, 0.98) == expected


def test_a_trace_stops_where_the_reader_does(recurrent, monkeypatch):
    monkeypatch.setattr(recurrent, "xla", False)
    text = FILLER * 2 + FACT + FILLER * 3
    found = traces.trace(recurrent, [Example("", QUESTION, text, ("room",), text.index("room"))])
    (read,), (overlap,) = traces.outcome(found, traces.learned(found, False, 0.3))
    answer = recurrent.answer(QUESTION, text, min_score=0, stop_threshold=0.3)
    ends = recurrent.tokenizer([text]).ends.to_list()[0]
    assert (ends[int(read) - 1], overlap) == (answer.characters_read, f1(answer.text, ["room"]))
    assert text[: ends[found[0].answer_end - 1]].endswith("boiler room")
    assert answer.stop_reason == "confident"
