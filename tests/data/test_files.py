import dataclasses
import gzip
import json

import pytest

from incqa_keras import Answer
from incqa_keras.data.examples import usable_for_training
from incqa_keras.data.predictions import read_predictions, write_predictions
from incqa_keras.data.squad import read_squad

CONTEXT = "Café mops stay in the shed. The key is in the shed."


def squad_json(*questions):
    records = [{"id": "q", "question": "Where?", **question} for question in questions]
    content = {"data": [{"paragraphs": [{"context": CONTEXT, "qas": records}]}]}
    return json.dumps(content, ensure_ascii=False)


def answer(start, text="the shed"):
    return {"answers": [{"text": text, "answer_start": start}]}


def read(tmp_path, data, name="data.json", **options):
    (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return read_squad(tmp_path / name, **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encodings_and_gzip_give_the_same_examples(tmp_path, encoding):
    data = squad_json(answer(42)).encode(encoding)
    (example,) = read(tmp_path, data)
    assert (example.context, example.answers, example.start) == (CONTEXT, ("the shed",), 42)
    assert read(tmp_path, gzip.compress(data), "data.json.GZ") == [example]


@pytest.mark.parametrize(("given", "found"), [(43, 42), (20, 18), ("42", 42), (None, 18)])
def test_a_wrong_offset_moves_to_the_nearest_occurrence(tmp_path, given, found):
    assert read(tmp_path, squad_json(answer(given)))[0].start == found


def test_a_plausible_answer_is_not_an_answer(tmp_path):
    record = {"is_impossible": True, "answers": [], "plausible_answers": answer(42)["answers"]}
    assert read(tmp_path, squad_json(record))[0].answers == ()


def test_duplicate_ids_stay_apart(tmp_path, caplog):
    examples = read(tmp_path, squad_json({}, {}, {"id": "q#2"}), labelled=False)
    assert [example.id for example in examples] == ["q", "q#3", "q#2"]
    assert "duplicate" in caplog.text


def test_unusable_questions_are_named(tmp_path, caplog):
    examples = read(tmp_path, squad_json(answer(42), {"id": "lost", **answer(0, "the attic")}))
    examples += [dataclasses.replace(examples[0], id="cut", question="Where \ud83c?")]
    assert usable_for_training(examples) == examples[:1]
    assert "cut (a lone surrogate" in caplog.text
    assert "lost (the answer is not in its passage)" in caplog.text
    with pytest.raises(ValueError, match="lost"):
        usable_for_training(examples[1:])


@pytest.mark.parametrize(
    ("data", "name", "message"),
    [
        (squad_json(answer(42))[:-9], "a.json", "not valid JSON.*line 1"),
        (squad_json(answer(42)).encode("cp1252"), "a.json", "not UTF-8"),
        (gzip.compress(squad_json().encode())[:-9], "a.json.gz", "gzip"),
        ("[" * 100_000, "a.json", "not valid JSON"),
        ("[]", "a.json", 'no "data" list'),
        (squad_json(), "a.json", "no questions"),
        (squad_json(answer(42), {}), "a.json", 'question 2 has no "answers"'),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, data, name, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, data, name)


@pytest.mark.parametrize("name", ["answers.jsonl", "answers.jsonl.gz"])
def test_predictions_round_trip(tmp_path, name):
    write_predictions(tmp_path / name, [("a", Answer("x\n\u2028y")), ("802", Answer())])
    assert read_predictions(tmp_path / name) == {"a": "x\n\u2028y", "802": ""}


def test_a_bad_prediction_is_named_by_line(tmp_path):
    (tmp_path / "out").write_bytes(b'\r{"id": 1}\r{"id": 2, "text": "x"}\r')
    with pytest.raises(ValueError, match='line 2, lacks an "id" or a "text"'):
        read_predictions(tmp_path / "out")


def test_a_failed_write_keeps_the_earlier_file(tmp_path):
    def answers():
        yield "a", Answer()
        raise KeyboardInterrupt

    (tmp_path / "out").write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        write_predictions(tmp_path / "out", answers())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
