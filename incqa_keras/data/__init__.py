"""From label files to examples, and from examples to `tf.data` batches."""
