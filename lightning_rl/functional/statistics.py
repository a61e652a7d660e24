"""Statistics over the entries that a validity mask keeps."""

from torch import Tensor


def check_same_shape(*tensors: Tensor) -> None:
    """Refuse to broadcast: [B] minus [B, 1] is a [B, B] that trains, badly, without an error."""
    if any(tensor.shape != tensors[0].shape for tensor in tensors):
        raise ValueError(f"Expected tensors of one shape, got {[tuple(tensor.shape) for tensor in tensors]}.")


def masked_mean(values: Tensor, valid: Tensor | None) -> Tensor:
    """The mean of the valid entries, or 0 if there are none. A mask of None keeps all."""
    if valid is None:
        return values.mean()
    check_same_shape(values, valid)
    return values.where(valid, 0.0).sum() / valid.sum().clamp(min=1)


def standardize(values: Tensor, valid: Tensor | None) -> Tensor:
    """(x - mean) / std, with both taken over the valid entries. A lone value has no spread, and is kept."""
    if values.numel() == 1:
        return values
    centred = values - masked_mean(values, valid)
    return centred / (masked_mean(centred.square(), valid).sqrt() + 1e-8)


def mutual_information(chances: Tensor, label: Tensor, valid: Tensor | None) -> Tensor:
    """I(X; Y) = H(X) + H(Y) - H(X, Y) in nats, from [..., value] chances of X and the [...] integer Y of each row."""
    check_same_shape(chances[..., 0], label)
    chances = chances if valid is None else chances * valid[..., None]
    labels, row_label = label.flatten().unique(return_inverse=True)
    joint = chances.new_zeros(len(labels), chances.shape[-1]).index_add(0, row_label, chances.flatten(0, -2))
    joint = joint / joint.sum().clamp(min=1e-12)
    return _entropy(joint.sum(0)) + _entropy(joint.sum(1)) - _entropy(joint)


def _entropy(chances: Tensor) -> Tensor:
    return -(chances * chances.clamp(min=1e-12).log()).sum()
