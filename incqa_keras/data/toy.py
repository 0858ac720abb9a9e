"""An invented task that any working model learns in seconds."""

import random

from incqa_keras.data.examples import Example

_THINGS = ("key", "ladder", "radio", "map", "lamp", "hammer", "blanket", "kettle")
_PLACES = ("cellar", "attic", "boiler room", "garage", "shed", "kitchen", "front office")
_FILLERS = ("It rained.", "Nobody called all day.", "The gate stayed shut.", "Birds sang loudly.")


def toy_examples(count: int, seed: int = 0) -> list[Example]:
    """Questions on where a thing is kept, in passages of one to five sentences."""
    draw = random.Random(seed)
    examples = []
    for index in range(count):
        thing, place = draw.choice(_THINGS), draw.choice(_PLACES)
        before, after = (draw.choices(_FILLERS, k=draw.randrange(3)) for _ in range(2))
        lead = " ".join([*before, f"The {thing} is kept in the "])
        context = " ".join([f"{lead}{place}.", *after])
        question = f"Where is the {thing} kept?"
        examples.append(Example(str(index), question, context, (place,), len(lead), str(index)))
    return examples
