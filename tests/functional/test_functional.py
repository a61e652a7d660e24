import pytest
import torch
from torch import tensor

from lightning_rl import functional as f


def test_advantages_by_hand():
    # Three copies: one goes on, one terminates at the middle step, and one is truncated there.
    reward, value = tensor([[1.0], [2.0], [3.0]]).expand(3, 3), torch.ones(3, 3)
    next_value = tensor([[1.0, 1, 1], [1, 10, 10], [4, 4, 4]])
    terminated, truncated = torch.zeros(2, 3, 3, dtype=torch.bool)
    terminated[1, 1] = truncated[1, 2] = True
    advantage = f.generalized_advantages(reward, value, next_value, terminated, truncated, gamma=0.5, lam=0.5)
    assert advantage.tolist() == [[1.125, 0.75, 2.0], [2.5, 1.0, 6.0], [4.0, 4.0, 4.0]]


def test_lambda_one_gives_the_discounted_return():
    reward, value, never = torch.randn(20), torch.randn(21), torch.zeros(20, dtype=torch.bool)
    advantage = f.generalized_advantages(reward, value[:-1], value[1:], never, never, gamma=0.9, lam=1.0)
    discounted = (reward * 0.9 ** torch.arange(20)).sum() + 0.9**20 * value[-1]
    torch.testing.assert_close(advantage[0] + value[0], discounted)


def test_clipping_stops_only_the_gradient_that_would_go_further():
    ratio = tensor([1.5, 1.5, 0.5, 0.5], requires_grad=True)
    loss = f.clipped_surrogate_loss(ratio, tensor([1.0, -1.0, 1.0, -1.0]), 0.2, None)
    loss.backward()
    assert loss.item() == pytest.approx(-(1.2 - 1.5 + 0.5 - 0.8) / 4)
    assert ratio.grad.tolist() == [0, 0.25, -0.25, 0]


@pytest.mark.parametrize(("huber", "large_error_costs"), [(False, 4.5), (True, 2.5)])
def test_td_loss_by_hand(huber, large_error_costs):
    loss = f.td_loss(tensor([0.0, 0.0]), tensor([0.5, 1.0]), tensor([0.0, 0.5]), tensor([9.0, 4.0]), None, huber)
    assert loss.item() == (0.125 + large_error_costs) / 2


@pytest.mark.parametrize(
    "loss",
    [
        lambda a, b: f.value_loss(a, b, None),
        lambda a, b: f.policy_gradient_loss(a, b, None),
        lambda a, b: f.clipped_surrogate_loss(a, b, 0.2, None),
        lambda a, b: f.td_loss(a, b, b, b, None, False),
        lambda a, b: f.masked_mean(a, b > 0),
    ],
)
def test_losses_refuse_to_broadcast(loss):
    with pytest.raises(ValueError, match="one shape"):
        loss(torch.ones(4, 1), torch.ones(4))


def test_invalid_entries_count_for_nothing():
    values, valid = tensor([1.0, 1e9, 3.0]), tensor([True, False, True])
    assert f.masked_mean(values, valid) == 2
    assert f.standardize(values, valid)[valid].tolist() == [-1, 1]
    assert f.masked_mean(values, valid & False) == 0
