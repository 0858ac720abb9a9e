import pytest

from incqa_keras import Answer
from incqa_keras.data.examples import Example
from incqa_keras.data.predictions import read_predictions, write_predictions

EXAMPLES = [Example(str(n), "Why?", f"x\n\u2028{n}") for n in range(5)]
EXPECTED = {example.id: Answer(example.context) for example in EXAMPLES}


def echo(examples):
    return (Answer(example.context) for example in examples)


def interrupted(examples):
    yield from echo(next(examples) for _ in range(3))
    raise KeyboardInterrupt


@pytest.mark.parametrize("name", ["answers.jsonl", "answers.jsonl.gz"])
def test_predictions_round_trip(tmp_path, name):
    assert write_predictions(tmp_path / name, EXAMPLES, echo, "") == (5, 0)
    assert read_predictions(tmp_path / name) == EXPECTED


def test_a_bad_prediction_is_named_by_line(tmp_path):
    (tmp_path / "out").write_bytes(b'\r{"id": 1}\r{"id": 2, "text": "x"}\r')
    with pytest.raises(ValueError, match='line 2, lacks an "id" or a "text"'):
        read_predictions(tmp_path / "out")


@pytest.mark.parametrize(
    ("examples", "reader", "resumed"),
    [
        (EXAMPLES, "same", 3),
        (EXAMPLES[:2], "same", 2),
        ([EXAMPLES[0], Example("1", "Why?", "edited"), *EXAMPLES[2:]], "same", 1),
        (EXAMPLES, "other", 0),
    ],
)
def test_an_interrupted_job_resumes_as_far_as_it_is_the_same(tmp_path, examples, reader, resumed):
    out = tmp_path / "out"
    out.write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        write_predictions(out, EXAMPLES, interrupted, "same")
    assert out.read_text() == "earlier"
    with (tmp_path / ".out.journal").open("a") as journal:
        journal.write("a line that a kill cut sh")
    assert write_predictions(out, iter(examples), echo, reader) == (len(examples), resumed)
    assert read_predictions(out) == {e.id: Answer(e.context) for e in examples}
    assert list(tmp_path.iterdir()) == [out]
