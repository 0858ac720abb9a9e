import pytest

import zoo
from incqa_keras.text.markup import MarkupFinder


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a **b** c * d", "a b c * d"),
        ("see [the key](notes/key.md), then go", "see the key , then go"),
        ("[a](x)[b](y) c", "a b c"),
        ("[1] a [b](x) [2]", "[ 1 ] a b [ 2 ]"),
        ("he [sic] (once) said", "he [ sic ] ( once ) said"),
        ("[a](never closed, and on)", "a closed , and on )"),
        ("the rest of a link](x) b", "the rest of a link b"),
    ],
)
def test_only_markup_is_hidden(text, shown):
    tokenizer = zoo.tokenizer()
    ids, starts, ends, _ = (column.to_tensor() for column in tokenizer([text]))
    hidden = MarkupFinder(tokenizer.vocabulary)(ids, starts, ends)
    pieces = [tokenizer.vocabulary[number] for number in ids[~hidden].numpy()]
    assert " ".join(pieces).replace(" ##", "") == shown
