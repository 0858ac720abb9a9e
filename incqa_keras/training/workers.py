"""The devices and machines that train together."""

import functools
import json
import os

import tensorflow as tf


@functools.cache  # two mirrored strategies in one process collide in their all-reduces
def default_strategy() -> tf.distribute.Strategy:
    """Mirrored over the cluster in `TF_CONFIG`; else over all GPUs, or the CPU if there is none.

    In a cluster, this must be the process's first use of TensorFlow.
    """
    if in_cluster():
        return tf.distribute.MultiWorkerMirroredStrategy()
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return tf.distribute.MirroredStrategy([device.name for device in devices])


def in_cluster() -> bool:
    """Whether `TF_CONFIG` names more than one machine."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        cluster = config.get("cluster", {})
        if sum(len(cluster.get(kind, ())) for kind in ("chief", "worker")) < 2:
            return False
        cluster[config["task"]["type"]][config["task"]["index"]]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(
            f'TF_CONFIG must be JSON with a "cluster" and a "task" in it: {error!r}'
        ) from None
    return True


class Workers:
    """Keeps the processes of a strategy in step. Only the chief scores and writes."""

    def __init__(self, strategy: tf.distribute.Strategy) -> None:
        self.strategy = strategy
        self.several = isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy)
        self.chief = not self.several or strategy.extended.should_checkpoint

        def gather(value: tf.Tensor) -> tf.Tensor:
            return strategy.gather(strategy.run(tf.identity, args=(value[None],)), axis=0)

        self._gather = tf.function(gather, [tf.TensorSpec([], tf.int64)], autograph=False)

    def share(self, value: int) -> list[int]:
        """Every replica's value, the chief's first. It waits until all have called it."""
        return self._gather(value).numpy().tolist() if self.several else [value]
