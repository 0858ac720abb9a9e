"""Train a zoo model with plain Keras, save it, and answer with it."""

import keras

import zoo
from incqa_keras.data.batches import Batches
from incqa_keras.data.toy import toy_examples
from incqa_keras.reading import Reader

examples = toy_examples(200)  # or incqa_keras.data.loading.load_examples("labels.csv")
tokenizer = zoo.tokenizer()
model = zoo.build("sliced", slice_size=8, units=16)
model.compile(keras.optimizers.Adam(0.01))
model.fit(Batches(examples, tokenizer, batch_size=16, model=model).dataset(epochs=4), shuffle=False)
model.save("reader.keras")

reader = Reader(keras.models.load_model("reader.keras"), tokenizer)
print(reader.answer("Where is the map kept?", "The map is kept in the attic.").text)
