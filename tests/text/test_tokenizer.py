import gzip
import json
import unicodedata

import numpy as np
import pytest
from tokenizers import BertWordPieceTokenizer

from tests.helpers import awkward_text


def pieces(tokenizer, text):
    tokens = tokenizer([text])
    columns = (column.to_list()[0] for column in tokens[:3])
    return [(tokenizer.vocabulary[i], text[s:e]) for i, s, e in zip(*columns, strict=True)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", []),
        (" \n\t\u200b ", []),
        ("🎉 Café", [("[UNK]", "🎉"), ("cafe", "Café")]),
        ("Cafe\u0301\u0301!", [("cafe", "Cafe\u0301\u0301"), ("!", "!")]),
        ("$1,249", [("$", "$"), ("1", "1"), (",", ","), ("249", "249")]),
        ("one\x0ctwo\r\nin\xadto", [("one", "one"), ("two", "two"), ("into", "in\xadto")]),
        ("[PAD]", [("[", "["), ("pad", "PAD"), ("]", "]")]),
        ("x" * 5000 + " a", [("[UNK]", "x" * 5000), ("a", "a")]),
    ],
    ids=range(8),
)
def test_offsets_are_code_points_of_the_original(tokenizer, text, expected):
    assert pieces(tokenizer, text) == expected


def test_batch_mates_change_nothing(tokenizer):
    random = np.random.default_rng(0)
    texts = ["a", "\u0301b", *(awkward_text(random, random.integers(12)) for _ in range(60))]
    together = [column.to_list() for column in tokenizer(texts)]
    for row, text in enumerate(texts):
        alone = [column.to_list()[0] for column in tokenizer([text])]
        assert alone == [column[row] for column in together]
        assert all(0 <= s < e <= len(text) for s, e in zip(alone[1], alone[2], strict=True))


@pytest.mark.parametrize("word", ["Zorvethalquinex", "Besançon", "£304m", "Москва", "倉庫", "열쇠"])
def test_a_word_is_counted_exactly(tokenizer, word):
    assert tokenizer.most_tokens(unicodedata.normalize("NFD", word)) == len(pieces(tokenizer, word))


def test_agrees_with_hugging_face_on_squad(tokenizer, squad):
    articles = json.loads(gzip.decompress((squad / "dev-v1.1.json.gz").read_bytes()))["data"]
    texts = [paragraph["context"] for article in articles for paragraph in article["paragraphs"]]
    reference = BertWordPieceTokenizer({piece: i for i, piece in enumerate(tokenizer.vocabulary)})
    expected = reference.encode_batch(texts, add_special_tokens=False)
    tokens = tokenizer.tokenize_all(texts)
    assert tokens.ids.to_list() == [encoding.ids for encoding in expected]
    assert tokens.starts.to_list() == [[s for s, _ in encoding.offsets] for encoding in expected]
