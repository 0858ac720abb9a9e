import contextlib
import json
import os
import signal
import subprocess
import sys

import pytest

import zoo
from incqa_keras import Answer
from tests.helpers import FACT, FILLER, QUESTION, assert_same, incqa
from zoo import cli
from zoo.cli.display import Excerpts, amount_read, describe


@pytest.fixture
def run(shipped, monkeypatch, capsys, tmp_path):
    """Run a command in this process, in an empty folder, sharing one loaded reader."""
    load = zoo.load
    monkeypatch.setattr(zoo, "load", lambda m: shipped if m == shipped.model.name else load(m))
    monkeypatch.setattr(shipped, "xla", False)
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (cli.run(arguments), *capsys.readouterr())


def test_ask_keeps_a_files_own_offsets(run, tmp_path):
    text = f"Café notes\r\n\r\nGates shut at dusk.\r\n{FACT}\r\n"
    (tmp_path / "notes.txt").write_bytes(text.encode("utf-8-sig"))
    answer = Answer(**json.loads(run("ask", QUESTION, "notes.txt", "--json")[1]))
    assert text[answer.start : answer.end] == answer.text
    assert "boiler room" in answer.text
    assert run("ask", QUESTION, "notes.txt") == (0, answer.text + "\n", "")
    assert len(run("ask", QUESTION, "--top-k", "3", "notes.txt")[1].splitlines()) == 3

    (tmp_path / "notes.txt").write_bytes(text.encode("cp1252"))
    assert "--encoding" in run("ask", QUESTION, "notes.txt")[2]
    assert run("ask", QUESTION, "notes.txt", "--encoding", "cp1252")[1] == answer.text + "\n"


def test_ask_names_the_file_that_an_answer_came_from(run, tmp_path):
    texts = {"a.md": FILLER, "in/b.TXT": FILLER + FACT, "c.txt": "", "d.pdf": FACT, ".e.txt": FACT}
    (tmp_path / "notes/in").mkdir(parents=True)
    for name, text in texts.items():
        (tmp_path / "notes" / name).write_text(text)
    alone = json.loads(run("ask", QUESTION, "notes/in/b.TXT", "--json")[1])
    _, out, message = run("ask", QUESTION, "notes", "--json")
    assert json.loads(out) == {**alone, "file": "notes/in/b.TXT"}
    assert "Left out 1 files" in message
    _, out, _ = run("ask", QUESTION, "notes/a.md", "--top-k", "2", "notes/in", "notes/in/b.TXT")
    first, second = out.splitlines()
    assert second != first == alone["text"] + "\tnotes/in/b.TXT"
    (tmp_path / "notes/c.txt").write_bytes(b"caf\xe9")
    assert "notes/c.txt is not UTF-8" in run("ask", QUESTION, "notes")[2]


def test_ask_shows_progress_on_a_slow_pipe_and_leaves_an_endless_one(shipped):
    text = f"Café 🎉 memo. {FACT}"
    with incqa("ask", QUESTION, "--json", stdin=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(text.encode())
        first_line = process.stderr.readline().decode()  # TensorFlow must not have spoken first
        assert first_line.startswith("Best so far")
        assert "boiler room" in first_line
        with contextlib.suppress(BrokenPipeError):
            for _ in range(100_000):
                process.stdin.write(FILLER.encode())
            pytest.fail("It never stopped reading.")
        answer = json.loads(process.stdout.read())
    assert (process.returncode, answer["stop_reason"]) == (0, "confident")
    expected = vars(shipped.answer(QUESTION, text + FILLER * 5, in_order=True))
    assert answer == {**expected, "score": pytest.approx(expected["score"], abs=1e-4)}


def test_ask_joins_characters_that_a_pipe_cut_in_two(run, shipped, monkeypatch, tmp_path):
    text = f"Café 🎉🎉🎉 memo. {FILLER}{FACT}"
    (tmp_path / "memo").write_bytes(text.encode())
    monkeypatch.setattr("zoo.cli.texts.CHUNK", 7)
    with subprocess.Popen(["cat", "memo"], stdout=subprocess.PIPE) as cat:
        _, out, _ = run("ask", QUESTION, f"/dev/fd/{cat.stdout.fileno()}", "--json")
    assert_same(Answer(**json.loads(out)), shipped.answer(QUESTION, text, in_order=True))


def test_a_terminal_gets_the_sentence_as_text_and_the_amount_read(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    text = f"{FILLER}It is\x1b[2J in the shed\nnow. {FILLER * 200}"
    start = text.index("the shed\n")
    answer = Answer("the shed", start, start + 8, 0.9, 420, "confident")
    followed = Excerpts()
    for begin in range(0, len(text), 100):
        followed.follow(text[begin : begin + 100], answer if begin > 300 else Answer())
    for excerpts in (Excerpts(text), followed):
        assert [*describe(answer, excerpts).splitlines(), amount_read(answer, 4200)] == [
            "the shed  (score 0.90)",
            "  It is [2J in [the shed] now.",
            "Read 420 of 4,200 characters (10%), then stopped: confident.",
        ]


def test_predictions_score_as_the_model_does(run, tmp_path):
    label = {"answers": [{"text": "in the boiler room", "answer_start": 22}]}
    questions = [{"id": 802, "question": QUESTION, **label}, {"id": "bad", "question": "", **label}]
    paragraph = {"context": FACT, "qas": questions}
    (tmp_path / "data.json").write_text(json.dumps({"data": [{"paragraphs": [paragraph]}]}))
    assert run("predict", "data.json", "--out", "out.jsonl")[0] == 0
    lines = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert [(line["id"], bool(line["error"])) for line in lines] == [("802", False), ("bad", True)]
    live = json.loads(run("evaluate", "data.json", "--json")[1])
    stored = json.loads(run("evaluate", "data.json", "--predictions", "out.jsonl", "--json")[1])
    assert 40 <= stored["f1"] == live["f1"] <= 50
    assert "overwrite" in run("predict", "data.json", "--out", "data.json")[2]


def test_a_bad_row_of_a_job_fails_alone(run, tmp_path):
    rows = [json.dumps({"question": QUESTION, "context": c}) for c in (FACT, None, FACT)]
    (tmp_path / "job.jsonl").write_text("\n".join([*rows[:2], "{broken", rows[2]]))
    assert run("predict", "job.jsonl", "--out", "out")[0] == 0
    errors = [json.loads(line)["error"] for line in (tmp_path / "out").read_text().splitlines()]
    assert [error[:6] for error in errors] == ["", "line 2", "line 3", ""]


def test_check_counts_and_names_causes(run, tmp_path):
    rows = [
        f"id,question,context,answer,start\na,Where?,{FACT},boiler,29",
        f"b,Where?,{FACT},key,0",
    ]
    (tmp_path / "labels.csv").write_text("\n".join([*rows, f"c,Where?,{FACT},attic,0"]))
    status, out, _ = run("check", "labels.csv")
    assert (status, "1 kept, 1 repaired, 1 rejected" in out) == (0, True)
    assert "Rejected 'c': line 4: its answer is not in its passage." in out
    (tmp_path / "labels.csv").write_text(f"question,context,answer\nWhere?,{FACT},attic")
    status, _, error = run("check", "labels.csv")
    assert (status, "predict needs no answers, and can take 1." in error) == (2, True)


def test_the_report_has_its_plots_and_keeps_markup_as_text(run, tmp_path):
    rows = [
        {
            "id": "<i>",
            "question": f"<script>{QUESTION}",
            "context": f"<img src=x> {FACT}",
            "answer": "img",
        },
        {"question": QUESTION, "context": FILLER * 2 + FACT, "answer": "boiler room"},
    ]
    (tmp_path / "<b>.json").write_text(json.dumps(rows))
    assert run("evaluate", "<b>.json", "--report", "report")[0] == 0
    page = (tmp_path / "report/index.html").read_text()
    assert (page.count("<svg"), page.count("<li>")) == (4, 1)
    assert '&lt;<mark class="expected">img</mark> src=x&gt;' in page
    assert not any(tag in page for tag in ("<script", "<img", "<i>", "<b>.json"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "COMMAND"),
        (["ask", " ", __file__], "question is empty"),
        (["ask", "Who?", "missing.txt"], "missing.txt: No such file"),
        (["ask", "Who?", "."], "holds no file that ends in .txt"),
        (["ask", "Who?", __file__, "-"], "together with files"),
        (["ask", "Who?", __file__, "--model", "bert"], "Shipped: sliced_"),
        (["ask", "Who?", __file__, "--model", "docqa"], "no shipped weights"),
        (["ask", "Who?", __file__, "--top-k", "0"], "at least 1"),
        (["ask", "Who?", __file__, "--min-score", "nan"], "min_score"),
        (["ask", "Who?", __file__, "--encoding", "klingon"], "klingon"),
        (["evaluate", __file__], "neither JSON nor a table"),
        (["predict", "missing.csv", "--out", "o"], "missing.csv: No such file"),
        (
            ["tune", "sliced", "--data", "x", "--out", "y", "--space", "cell=gru,rnn"],
            "Unknown cell",
        ),
        (["train", "sliced", "--data", "x", "--out", "y", "--set", "out=1"], "Valid: slice_size"),
        (["train", "sliced", "--data", "x", "--out", "y", "--set", "epochs=two"], "epochs must"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(run, tmp_path, arguments, cause):
    status, out, error = run(*arguments)
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert cause in error
    assert not list(tmp_path.iterdir())


def test_models_lists_the_zoo_without_importing_tensorflow():
    script = "import sys, zoo.cli; zoo.cli.run(['models']); assert 'tensorflow' not in sys.modules"
    table = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert [line.split()[0] for line in table.splitlines()[1:]] == zoo.names()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux's full disk")
def test_a_full_disk_is_one_line():
    with open("/dev/full", "wb") as full, incqa("models", stdout=full) as process:
        (line,) = process.stderr.read().splitlines()
    assert (process.returncode, b"No space left" in line) == (2, True)


def test_a_closed_pipe_ends_quietly():
    with incqa("models") as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


def test_ctrl_c_is_one_line(tmp_path):
    os.mkfifo(tmp_path / "labels.csv")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    with incqa("check", tmp_path / "labels.csv") as process, (tmp_path / "labels.csv").open("w"):
        signal.signal(signal.SIGINT, before)
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == b"incqa: interrupted.\n"
    assert process.returncode == 130


def test_smoke_test_passes_on_two_replicas(run):
    status, out, _ = run("smoke-test", "sliced")
    assert (status, "sliced: passed" in out) == (0, True)
