"""Tune a zoo model with Keras Tuner's own RandomSearch."""

import keras_tuner

import zoo
from incqa_keras.data.toy import toy_examples
from incqa_keras.reading import Reader

hypermodel = zoo.hypermodel(
    "sliced_minilm",
    space={"learning_rate": [0.001, 0.005]},
    held_out=0.1,
    evaluations=1,
    # So that this runs in seconds: a tiny network from scratch, in place of the pretrained one.
    layers=1,
    width=32,
    heads=2,
    inner_width=32,
    dropout=0,
    slice_size=16,
    batch_size=16,
)
tuner = keras_tuner.RandomSearch(hypermodel, hypermodel.objective, max_trials=2, directory="search")
tuner.search(toy_examples(200))  # or a file's name, or "squad"

reader = Reader(tuner.get_best_models()[0], zoo.tokenizer())
print(reader.answer("Where is the map kept?", "The map is kept in the attic.").text)
