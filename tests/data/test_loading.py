"""Label files of every format, as tools and people save them."""

import csv
import gzip
import io
import json

import pyarrow
import pyarrow.parquet
import pytest

from incqa_keras.data.examples import Example
from incqa_keras.data.loading import Summary, load_examples, read_examples

ASKED, ANSWER, START = "Where is the key?", "the shed", 45
CONTEXT = 'Café mops stay in the shed.\nThe "key" is; in the shed, now.'
ROW = {"question": ASKED, "context": CONTEXT}
LABEL = {"text": ANSWER, "answer_start": START}
COLUMNS = {"text": [ANSWER], "answer_start": [START]}
SPAN = {"start": START, "end": START + 8, "labels": ["Answer"]}
PRINTED = "{'text': array(['the shed'], dtype=object), 'answer_start': array([45], dtype=int32)}"


def squad(*questions, context=CONTEXT):
    records = [{"id": "q", "question": ASKED, **question} for question in questions]
    content = {"data": [{"paragraphs": [{"context": context, "document_id": 7, "qas": records}]}]}
    return json.dumps(content, ensure_ascii=False)


def lines(*rows):
    return "".join(json.dumps(row) + "\n\n" for row in rows)


def table(*rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def task(*values, cancelled=False, text=CONTEXT):
    annotation = {"was_cancelled": cancelled, "result": [{"value": value} for value in values]}
    return {"data": {"question": ASKED, "text": text}, "annotations": [annotation]}


def parquet(*rows):
    data = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), data)
    return data.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(data, name="data.json", **options):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return list(read_examples(tmp_path / name, **options))

    return read


MRQA = {"qid": "q", "question": ASKED, "answers": [ANSWER]}
MRQA["detected_answers"] = [{"text": ANSWER, "char_spans": [[START, START + 7]]}]
CELLS = [ASKED, CONTEXT, ANSWER]
HEADER = ["question", "context", "answer"]
FILES = {
    "squad.json": squad({"answers": [LABEL]}),
    "indented.json": json.dumps(json.loads(squad({"answers": [LABEL]})), indent=1),
    "haystack.json": squad({"id": 802, "is_impossible": False, "answers": [LABEL]}),
    "flat.jsonl": "\n" + lines({**ROW, "answers": COLUMNS}),
    "flattened.jsonl": lines({**ROW, "answers.text": [ANSWER], "answers.answer_start": [START]}),
    "array.json": json.dumps([{"Question": ASKED, "Passage": CONTEXT, "Answer": ANSWER}]),
    "mrqa.jsonl": lines({"header": {"dataset": "Site"}}, {"context": CONTEXT, "qas": [MRQA]}),
    "tasks.json": json.dumps([task({**SPAN, "text": ANSWER})]),
    "bare_tasks.json": json.dumps([task(SPAN)]),
    "tasks.csv": table(["text", "question", "answer"], [CONTEXT, ASKED, json.dumps([SPAN])]),
    "printed.csv": table(["question", "context", "answers"], [ASKED, CONTEXT, PRINTED]),
    "arrays.csv": table(
        [*HEADER[:2], "answers.text", "answers.answer_start"],
        [*CELLS[:2], "['the shed']", "[np.int64(45)]"],
    ),
    "haystack.csv": table([*HEADER[:2], "text", "answer_start"], [*CELLS, START]),
    "numbered.csv": table([*HEADER, "Question #", "Answer #"], [*CELLS, 1, 1]),
    "commented.json": lines(task({"text": ["key"]}, {}, SPAN)),
    "extra_keys.jsonl": lines({**ROW, "answers": COLUMNS, "paragraphs": [], "data": {}}),
    "shifted.jsonl": lines({"context": CONTEXT, "qas": [MRQA]}).replace("45, 52", "41, 48"),
    "plain.csv": table(HEADER, CELLS),
    "plain.tsv": table(HEADER, CELLS, delimiter="\t"),
    "semicolons.csv": table([" Question", "CONTEXT ", "Answer Text", ""], CELLS, delimiter=";"),
    "titled.txt": table(["Our labels, v2"], [], HEADER, ["", "", ""], CELLS, [], delimiter="|"),
    "mac.csv": table([*HEADER, "answer_start"], [*CELLS, "45.0"], lineterminator="\r", quoting=1),
}


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_labelled_span_however_it_is_saved(read, name):
    (example,) = read(FILES[name], name)
    assert (example.question, example.context) == (ASKED, CONTEXT)
    assert (example.answers, example.start, example.fault) == ((ANSWER,), START, "")
    for encoding in ("utf-8-sig", "utf-16"):
        assert read(FILES[name].encode(encoding), name) == [example]
    assert read(gzip.compress(FILES[name].encode()), f"{name}.GZ") == [example]


def test_parquet(read):
    rows = [{**ROW, "answers": COLUMNS}, {**ROW, "answers": {"text": [], "answer_start": []}}]
    assert [(e.answers, e.start) for e in read(parquet(*rows), "a.parquet")] == [
        ((ANSWER,), START),
        ((), -1),
    ]


def test_a_tsv_that_quotes_nothing_keeps_its_quotes(read):
    data = 'context\tquestion\tanswer\n"Hi" he said\tWho?\the\n"Oh, she said\tWho?\tshe\n'
    assert [e.context for e in read(data, "a.tsv")] == ['"Hi" he said', '"Oh, she said']


@pytest.mark.parametrize(
    ("context", "text", "given", "found"),
    [
        (CONTEXT, ANSWER, 46, 45),
        (CONTEXT, ANSWER, 20, 18),
        (CONTEXT, ANSWER, "45", 45),
        (CONTEXT, " the shed ", 44, 45),
        (CONTEXT, "The  Shed", 45, 45),
        (CONTEXT, "shed.\r\nThe \u201ckey\u201d", 22, 22),
        ("🎉" * 9 + " shed shed shed", "shed", 19, 10),  # the nearest would be wrong
        ("a\r\n" * 9 + "shed shed shed", "shed", 28, 37),
        ("a\n" * 9 + "shed shed shed", "shed", 27, 18),
        (CONTEXT, "shed.\\nThe", 22, 22),
        ("Built in 1871.", "1871.0", 3, 9),
        ("Washed in a shed", "shed", None, 12),
        ("Cafe\u0301 Dore\u0301", "Doré", 5, 6),
    ],
    ids=range(13),
)
def test_an_answer_is_found_where_it_was_meant(read, context, text, given, found):
    (example,) = read(squad({"answers": [{"text": text, "answer_start": given}]}, context=context))
    assert (example.start, example.fault) == (found, "")
    assert context.startswith(example.answers[0], found)
    assert bool(example.repair) == (given not in (45, "45", 44, None) or text == "The  Shed")


def test_offsets_without_text_may_count_utf16(read):
    (example,) = read(json.dumps([task({"start": 10, "end": 14}, text="🎉🎉🎉 in shed now")]))
    assert example.answers == ("shed",)


def test_a_selection_may_include_a_space(read):
    (example,) = read(lines(task({"start": 12, "end": 16}, text="\u201cStop,\u201d said Ann. Go.")))
    assert example.answers == ("Ann",)


@pytest.mark.parametrize("placeholder", ["no", "NA", "12", "-"])
def test_a_placeholder_is_not_found_inside_other_words(read, placeholder):
    (example,) = read(
        table(HEADER, [ASKED, "Not a well-known nation in 2012", placeholder]), "a.csv"
    )
    assert "not in its passage" in example.fault


def test_numpys_lists_have_no_commas(read):
    data = table([*HEADER, "start"], [*CELLS[:2], "['the shed' 'shed']", "[45 49]"])
    assert [(e.answers, e.start) for e in read(data, "a.csv")] == [((ANSWER, "shed"), START)]


def test_only_a_marked_question_is_unanswerable(read):
    impossible = {"is_impossible": True, "answers": [], "plausible_answers": [LABEL]}
    marked = table([*HEADER, "is_impossible"], [ASKED, CONTEXT, "", "TRUE"])
    for example in [*read(squad(impossible)), *read(marked, "a.csv"), *read(lines(task()))]:
        assert (example.answers, example.fault) == ((), "")
    blank, skipped = table(HEADER, [ASKED, CONTEXT, ""]), lines(task(cancelled=True))
    for example in [*read(blank, "a.csv"), *read(skipped), *read(squad({}))]:
        assert (example.labelled, bool(example.fault)) == (False, True)


def test_duplicate_ids_stay_apart(read):
    examples = read(squad({}, {}, {"id": "q#2"}, {"id": 0}, {"id": None}), labelled=False)
    assert [example.id for example in examples] == ["q", "q#2", "q#2#2", "0", "5"]
    assert examples[1].repair == "duplicate id renamed"


def test_each_unusable_record_is_named_with_its_cause(read, tmp_path, caplog):
    rows = {
        "not in its passage": {**ROW, "answer": "the attic"},
        "as whole words": {**ROW, "answer": ANSWER[:-1]},
        "no question": {**ROW, "question": " \u200b", "answer": ANSWER},
        "no context": {"question": ASKED, "answer": ANSWER},
        "lone surrogate": {**ROW, "question": "Where \ud83c?", "answer": ANSWER},
        "answer is empty": {**ROW, "answers": [{"text": " ", "answer_start": 4}]},
        "no known form": {**ROW, "answers": "{'text': __import__('os')}"},
        "marked unanswerable": {**ROW, "answer": ANSWER, "is_impossible": True},
        "is a link": {**ROW, "context": "https://example.org/a.txt", "answer": "org"},
        "not a JSON object": 7,
    }
    summary = Summary.of(read(lines({**ROW, "answers": COLUMNS}, *rows.values())))
    assert (summary.kept, len(summary.rejected)) == (1, len(rows))
    for number, (cause, found) in enumerate(zip(rows, summary.rejected.values(), strict=True), 1):
        assert (cause in found, found.startswith(f"line {2 * number + 1}:")) == (True, True)
    assert len(load_examples(tmp_path / "data.json")) == 1
    assert "1 kept, 0 repaired, 10 rejected" in caplog.text
    assert (
        "4 cells under 3 columns"
        in read("question,context,answer\nWho?,So, me,me", "a.csv")[0].fault
    )
    with pytest.raises(ValueError, match=r"No question can be used: 'lost'"):
        load_examples([Example("lost", ASKED, CONTEXT, ("the attic",), 0)])


@pytest.mark.parametrize(
    ("data", "name", "message"),
    [
        (FILES["squad.json"][:-9], "a.json", "not valid JSON.*line 1"),
        (FILES["indented.json"][:-30], "a.json", "not valid JSON.*line 1[0-9]"),
        (lines(ROW, ROW)[:-9], "a.jsonl", "line 3, is not valid JSON"),
        (FILES["plain.csv"][:70], "a.csv", "line 2: a quoted cell does not end"),
        (FILES["plain.csv"].encode("cp1252"), "a.csv", r"a\.csv is not UTF-8.*Caf.*Save it"),
        (gzip.compress(squad().encode())[:-9], "a.json.gz", "gzip"),
        (parquet(ROW)[:-9], "a.parquet", "not a whole Parquet file"),
        ("[" * 100_000, "a.json", "not valid JSON"),
        ('{"data": [{"paragraphs": 3}]}', "a.json", "article 1: expected a list of paragraphs"),
        ("query,body\na,b", "a.csv", 'a column with one of the names "context"'),
        ("title,body\na,b", "a.csv", '"question" and "context" columns'),
        ("question,context,Context\na,b,c", "a.csv", "two columns named context"),
        ("PK", "a.xlsx", "xlsx files are not read"),
        (
            'question\tcontext\nA?\t"Hi\nB?\tb\nC?\t6 ft 2"',
            "a.tsv",
            "line 2: .* takes in the next rows",
        ),
        ('{"question": {"0": "A?"}, "context": {"0": "a"}}', "a.json", 'orient="records"'),
        ("[]", "a.json", "no questions"),
        ("", "a.json", "neither JSON nor a table"),
    ],
    ids=range(17),
)
def test_a_bad_file_is_refused_with_its_cause_and_place(read, data, name, message):
    with pytest.raises(ValueError, match=message):
        read(data, name)


def test_a_file_that_unpacks_past_the_limit_is_refused(read):
    with pytest.raises(ValueError, match="limit of 250,000,000 bytes"):
        read(gzip.compress(b" " * 1_000_000) * 1000, "a.json.gz")


def test_tfds_gives_what_the_json_loader_does(read, tmp_path, monkeypatch):
    import tensorflow_datasets as tfds

    answerable = {"is_impossible": False, "answers": [LABEL, {"text": "shed", "answer_start": 49}]}
    impossible = {"id": "r", "is_impossible": True, "answers": [], "plausible_answers": [LABEL]}
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.chdir(tmp_path)
    files = dict.fromkeys(("train", "dev"), tmp_path / "data.json")
    monkeypatch.setattr(tfds.download.DownloadManager, "download_and_extract", lambda *_: files)
    for name, questions in {"squad": [answerable], "squad/v2.0": [answerable, impossible]}.items():
        expected = read(
            squad(*questions).replace('{"paragraphs"', '{"title": "Café", "paragraphs"')
        )
        assert sorted(read_examples(name, "validation"), key=lambda e: e.id) == expected
