"""A new incremental model made of the zoo's layers. It streams and exports like the others."""

import keras
from keras import ops

import zoo
from incqa_keras import layers
from incqa_keras.data.batches import Batches
from incqa_keras.data.toy import toy_examples
from incqa_keras.models import SpanModel, losses
from incqa_keras.reading import Reader


@keras.saving.register_keras_serializable(package="example")
class OneLayerReader(SpanModel):
    """Marks the words that resemble the question, and reads them with one sliced RNN."""

    slice_size, fixed_state, no_answer = 8, True, True

    def __init__(self, **kwargs):
        self.words = keras.layers.Embedding(30522, 16, trainable=False, name="words")
        self.relevancy = layers.RelevancyScaling("append")
        self.encoder = layers.SliceEncoder(16, self.slice_size, transfer=True)
        self.logits = keras.layers.Dense(2)
        super().__init__(**kwargs)

    def encode_question(self, question_ids):
        return {"words": self.words(question_ids), "mask": ops.not_equal(question_ids, 0)}

    def step(self, question, context_ids, state):
        mask = ops.not_equal(context_ids, 0)
        x = self.relevancy(self.words(context_ids), question["words"], question["mask"])
        x, carried = self.encoder(x, mask, state.get("encoder"))
        logits = ops.where(mask[..., None], self.logits(x), -1e4)
        return {"start_logits": logits[..., 0], "end_logits": logits[..., 1]}, {"encoder": carried}

    def initial_state(self, batch):
        return {"encoder": ops.zeros((batch, self.encoder.state_size))}

    def example_losses(self, inputs, labels, outputs):
        mask = ops.not_equal(inputs["context_ids"], 0)
        return losses.span_loss(outputs, labels, mask, self.no_answer)

    def get_config(self):
        return {"name": self.name}


keras.utils.set_random_seed(0)
tokenizer, model = zoo.tokenizer(), OneLayerReader()
model.words.set_weights([keras.random.normal((30522, 16))])
model.compile(keras.optimizers.Adam(0.02))
model.fit(Batches(toy_examples(200), tokenizer, batch_size=16).dataset(epochs=6), shuffle=False)

reader = Reader(model, tokenizer)
zoo.export(reader, "served")
stream = reader.stream("Where is the map kept?")
for piece in ["It rained. The map is ke", "pt in the attic."]:
    stream.feed(piece)
print(stream.finish().text)
