"""The default reader's export, in another process, through the REST API and the client."""

import base64
import json
import re
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

import zoo
from incqa_keras.serving import Client, ServerError
from incqa_keras.serving import state as states
from tests.helpers import FACT, FILLER, QUESTION, assert_same, streamed
from zoo import registry

TEXT = f"Naïve 🎉 memo.\x00 {FILLER * 4}{FACT}{FILLER * 3}"
READ_ALL = {"min_score": -1, "stop_threshold": -1, "read_all": True}


@pytest.fixture
def client(url):
    return Client(url, timeout=120)


def piece(text, state="", final=False, question=QUESTION):
    return {"question": question, "text": text, "state": state, "final": final}


def test_singly_and_in_mixed_batches_it_gives_pythons_answers(client, shipped):
    pairs = [(QUESTION, TEXT), ("What lay coiled?", FILLER), (QUESTION, ""), ("", FACT), (1, 2)] * 4
    for served, expected in zip(client.answer_many(pairs), shipped.answer_many(pairs), strict=True):
        assert_same(served, expected)
    assert "boiler room" in client.answer(QUESTION, TEXT).text
    with pytest.raises(ValueError, match="question is empty"):
        client.answer(" ", FACT)


def test_options_apply_to_their_own_row(client, shipped):
    cases = [{}, {"min_score": 1}, {"stop_threshold": 0, "min_score": 0}, {"read_all": True}]
    base = {"question": QUESTION, "context": TEXT, "min_score": -1, "stop_threshold": -1}
    rows = [{**base, "read_all": False, **case} for case in [*cases, {"min_score": 7}]]
    *served, bad = client.predict("serving_default_with_options", rows, {})
    assert bad["error"] == "min_score must be at most 1."
    for outputs, case in zip(served, cases, strict=True):
        assert_same(zoo.Answer(**outputs), shipped.answer(QUESTION, TEXT, **case))
    usual, strict, hasty, thorough = served
    assert (bool(usual["text"]), strict["text"]) == (True, "")
    assert hasty["characters_read"] < thorough["characters_read"] == len(TEXT)
    assert_same(
        client.answer(QUESTION, TEXT, **cases[2]), shipped.answer(QUESTION, TEXT, **cases[2])
    )


def test_a_bad_row_fails_alone(client):
    broken = {"b64": base64.b64encode(b"caf\xe9 \xed\xa0\x80").decode()}
    rows = {
        "text is not valid UTF-8": (QUESTION, broken),
        "question is not valid UTF-8": (broken, FACT),
        "question is empty": ("", FACT),
        "256 tokens": (FILLER * 10, FACT),
        "100,000 bytes": (FILLER * 500, FACT),
        "10,000,000 characters": (QUESTION, "x" * 10_000_001),
        "^$": (QUESTION, FACT),
    }
    instances = [{"question": question, "context": text} for question, text in rows.values()]
    outputs = client.predict("serving_default", instances, {})
    for message, row in zip(rows, outputs, strict=True):
        assert re.search(message, row["error"])
        assert bool(row["text"]) != bool(row["error"])


def test_interleaved_streams_do_not_mix_and_their_state_does_not_grow(client, shipped):
    bell = f"{FILLER * 8}The ferryman rang the bell. {FILLER * 8}"
    asked = {QUESTION: TEXT + FILLER * 9, "Who rang the bell?": bell}
    last = {question: {"state": ""} for question in asked}
    for begin in range(0, 3600, 150):
        rows = [
            piece(t[begin:][:150], last[q]["state"], begin == 3450, q) for q, t in asked.items()
        ]
        order = -1 if begin % 300 else 1
        outputs = client.predict("stream", rows[::order], READ_ALL)[::order]
        last = dict(zip(asked, outputs, strict=True))
        assert all(len(row["state"]) < 6000 for row in outputs)
    for question, row in last.items():
        assert (row.pop("done"), row.pop("state").isascii()) == (True, True)
        assert_same(zoo.Answer(**row), shipped.answer(question, asked[question], read_all=True))


def test_the_clients_stream_is_pythons(client, shipped):
    pieces = [TEXT[begin : begin + 37] for begin in range(0, len(TEXT), 37)]
    assert_same(streamed(client, pieces), streamed(shipped, pieces))
    assert_same(client.answer(QUESTION, TEXT, in_order=True), streamed(shipped, pieces))
    stream = client.stream(QUESTION)
    stream.feed(FACT)
    assert ("boiler room" in stream.peek().text, stream.done) == (True, False)
    assert stream.feed(FILLER * 50_000).stop_reason == "confident"


def test_a_stream_goes_on_in_a_second_process(client, shipped, exported, stand_in):
    (first,) = client.predict("stream", [piece(TEXT[:870])], {})
    with stand_in(exported) as other:
        rest = piece(TEXT[870:], first["state"], final=True)
        (last,) = Client(other, timeout=120).predict("stream", [rest], {})
    expected = vars(streamed(shipped, [TEXT]))
    assert_same(zoo.Answer(**{name: last[name] for name in expected}), zoo.Answer(**expected))


def test_a_damaged_or_foreign_state_is_refused_in_its_own_row(client):
    good = client.predict("stream", [piece(FILLER * 3)], {})[0]["state"]
    flipped = [good[:i] + "ab"[good[i] == "a"] + good[i + 1 :] for i in (3, 20, 40, 99, -9)]
    damaged = [*flipped, good[:-4], good[:60], good + ".", "é", " ", good * 2000]
    rows = [piece(FACT, state, True) for state in [*damaged, good]]
    *refused, fine, other = client.predict("stream", [*rows, piece(FACT, good, True, "Why?")], {})
    assert {(row["error"], row["text"], row["done"]) for row in refused} == {
        (states.DAMAGED, "", True)
    }
    assert "boiler room" in fine["text"]
    assert other["error"] == states.OTHER_QUESTION


def test_the_documented_requests_work(url):
    page = (Path(__file__).parents[2] / "docs/serving.md").read_text()
    requests = re.findall(r"curl -s localhost:8501(\S+) -d '(.*?)'\n", page, re.DOTALL)
    assert len(requests) == 3
    for path, body in requests:
        with urllib.request.urlopen(url + path, body.encode()) as response:
            (row,) = json.load(response)["predictions"]
        assert row["error"] == ""
        assert row.get("state") or "boiler room" in row["text"]

    (script,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    script = script.replace("http://localhost:8501", url)
    script += "import sys; assert not {'tensorflow', 'keras', 'numpy'} & set(sys.modules)"
    assert b"boiler room" in subprocess.check_output([sys.executable, "-c", script])


def test_the_servers_errors_are_passed_on(url):
    with pytest.raises(ServerError, match=r"answered 404: .*not found"):
        Client(url, model="other").answer(QUESTION, FACT)
    assert Client(url, version=1).answer(QUESTION, FACT).text


def test_a_silent_or_absent_server_is_reported():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = Client(f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=0.05)
        with pytest.raises(ServerError, match=r"did not answer in 0\.05 s"):
            client.answer(QUESTION, FACT)
    with pytest.raises(ServerError, match=r"Cannot reach .* refused"):
        client.answer(QUESTION, FACT)
    with pytest.raises(ValueError, match="must start with http"):
        Client("localhost:8501")


@pytest.mark.parametrize("name", sorted(set(registry.shipped()) - {registry.DEFAULT_READER}))
def test_every_other_shipped_reader_is_served_too(name, stand_in, tmp_path):
    reader = zoo.load(name)
    with stand_in(zoo.export(reader, tmp_path)) as url:
        assert_same(Client(url, timeout=120).answer(QUESTION, TEXT), reader.answer(QUESTION, TEXT))
