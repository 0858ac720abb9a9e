"""Span and stop losses. Each returns one float32 value per row."""

from keras import ops

from incqa_keras.layers.slicing import MASKED, Tensor, split_slices

MIN_DISTANCE = 16  # the paper leaves its floor on the distance open
GATE = 0.5  # the confidence at which a gated span loss stops reading


def span_loss(
    outputs: dict[str, Tensor],
    labels: dict[str, Tensor],
    read: Tensor,
    no_answer: bool,
    gaussian_width: float = 0.0,
) -> Tensor:
    """`boundary_loss` of the start plus that of the end, against soft targets if there are any.

    With a `gaussian_width`, each target is spread over the read tokens around it.
    """
    loss, position = 0.0, ops.arange(ops.shape(read)[1])
    for side in ("start", "end"):
        targets = labels.get(f"{side}_targets")
        if targets is None:
            targets = ops.equal(position, labels[side][:, None])
        if gaussian_width:
            distance = ops.cast(position[:, None] - position, "float32") / gaussian_width
            spread = ops.softmax(ops.where(read[:, None, :], -0.5 * distance**2, MASKED))
            targets = ops.matmul(ops.cast(targets, "float32")[:, None], spread)[:, 0]
        loss += boundary_loss(outputs[f"{side}_logits"], targets, read, no_answer)
    return loss


def boundary_loss(logits: Tensor, targets: Tensor, read: Tensor, no_answer: bool) -> Tensor:
    """Cross-entropy of `targets`, each token's share, among the `read` tokens.

    With `no_answer`, a fixed logit of 0 competes too, and its target is what the shares lack
    of 1. That gives logits the same meaning in every passage. Without it that part costs 0.
    """
    logits = ops.where(read, ops.cast(logits, "float32"), MASKED)
    targets = ops.where(read, ops.cast(targets, "float32"), 0.0)
    rivals = ops.pad(logits, [(0, 0), (1, 0)], constant_values=0.0 if no_answer else MASKED)
    total = 1.0 if no_answer else ops.sum(targets, axis=1)
    return total * ops.logsumexp(rivals, axis=1) - ops.sum(targets * logits, axis=1)


def excess_length(outputs: dict[str, Tensor], labels: dict[str, Tensor]) -> Tensor:
    """By how many tokens a span drawn from the outputs is expected to be longer than the label."""
    start, end = (
        ops.softmax(ops.cast(outputs[f"{side}_logits"], "float32")) for side in ("start", "end")
    )
    position = ops.arange(ops.shape(start)[1])
    excess = position - position[:, None] - (labels["end"] - labels["start"])[:, None, None]
    expected = ops.einsum("bs,bse,be->b", start, ops.cast(ops.maximum(excess, 0), "float32"), end)
    return ops.where(labels["start"] >= 0, expected, 0.0)


def stop_loss(
    stop_logits: Tensor, end: Tensor, padding_mask: Tensor, slice_size: int, label: str, form: str
) -> Tensor:
    """The loss of the stop head, summed over a row's real slices.

    Args:
        label: The target is 1 on the slice where the answer ends (`"in_slice"`), or from
            that slice on (`"read_by_now"`).
        form: `"cross_entropy"`, or the paper's `"distance"`: the squared error times the
            log of the distance between the slice's end and the answer's.
    """
    logits = ops.cast(stop_logits, "float32")
    lengths = ops.sum(ops.cast(split_slices(padding_mask, slice_size), "int32"), axis=-1)
    past_answer = ops.cumsum(lengths, axis=1) - (end[:, None] + 1)  # [B, N]
    target = ops.logical_and(past_answer >= 0, end[:, None] >= 0)
    if label == "in_slice":
        target = ops.logical_and(target, past_answer < lengths)
    target = ops.cast(target, "float32")
    if form == "distance":
        weight = ops.log(ops.cast(ops.maximum(ops.abs(past_answer), MIN_DISTANCE), "float32"))
        losses = weight * ops.square(ops.sigmoid(logits) - target)
    else:
        losses = ops.softplus(logits) - target * logits
    return ops.sum(ops.where(lengths > 0, losses, 0.0), axis=1)


def tokens_before_stop(confidence: Tensor, slice_size: int, threshold: float = GATE) -> Tensor:
    """How far each row reads: to the end of the first slice that reaches `threshold`."""
    stops = ops.cumsum(ops.cast(confidence >= threshold, "int32"), axis=1)
    return (ops.sum(ops.cast(ops.equal(stops, 0), "int32"), axis=1) + 1) * slice_size
