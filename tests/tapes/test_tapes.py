"""A tape, played on inputs that it was not recorded with, against the plain call."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from lightning_rl.tapes import Tape, Taped, Unrecordable

FUNCTIONS = {
    "arithmetic": lambda x, y: (-x + 2) * y - x / 3 + (y.abs() + 1).log().sqrt().exp().reciprocal() + (1 - x),
    "with_options": lambda x, y: x.add(y, alpha=2) + x.div(0.3, rounding_mode="floor") + x.pow(2) + x.pow(3),
    "broadcast": lambda x, y: x * y[0] + y[:, :1],
    "comparisons": lambda x, y: ((x < y) & ~(x >= 0.5)).logical_and(y > 0) | (x == x.minimum(y)) | (y <= 0),
    "mixed_types": lambda x, y: 0.5 * (x > 0) + (y > 0).sum(0) + (x > 0) * y + x.double().float() + ~x.long(),
    "products": lambda x, y: F.linear(x, y, y[:, 0]) @ y + (x.T @ y).sum(0) + torch.addmm(x, x, y.T @ y, beta=2),
    "sums": lambda x, y: x.sum(0) + x.T.sum(0)[0] + y.sum(-1, keepdim=True) + x.sum() + x.sum(0, keepdim=True),
    "means": lambda x, y: x.mean(0) + y.mean(1, keepdim=True) + x.mean() + x.reshape(1, -1).mean(0).view_as(x),
    "bounds": lambda x, y: x.clamp(-0.5, 0.2) + x.clamp(min=0) + x.clamp(y, y + 1) + (x * 1).clamp_(max=0) + y.relu(),
    "in_place": lambda x, y: (x * 2).sigmoid_().sub_(y).tanh_().T.masked_fill_(y.T > 0, 3.0).unsqueeze_(0),
    "accumulators": lambda x, y: torch.zeros(x.shape).add_(x) + torch.ones_like(y).mul_(y) + x.new_zeros(()).add_(1),
    "choices": lambda x, y: x.gather(1, y.argmax(1, keepdim=True)) + y.argmax(0) + x.where(y > 0, 7.0) + y.argmax(),
    "indices": lambda x, y: x[y.argmax(0) % len(x)] + x.max(1).values.sum(),
    "joins": lambda x, y: torch.stack([x, y], -1).sum(-1) + torch.cat([x, y]).roll(1, 0)[: len(x)],
    "softmax": lambda x, y: x.log_softmax(-1) * y + y.log_softmax(0),
    "norms": lambda x, y: torch._foreach_mul([x, y], torch.stack(torch._foreach_norm([x, y])).sum())[1],
    "overflow": lambda x, y: (1e3 * x).exp().clamp(max=1) + (y / 0).clamp(-1, 1),
}


@pytest.mark.parametrize("shape", [(1, 1), (5, 3), (1500, 2), (200, 128)])
@pytest.mark.filterwarnings("error")
def test_each_kernel_gives_torchs_result(shape):
    torch.manual_seed(0)
    for name, function in FUNCTIONS.items():
        taped = Taped(function)
        for _ in range(3):
            x, y = torch.randn(2, *shape)
            expected = function(x, y)
            scale = 1e-5 * max(float(expected.max()), 1.0) if expected.is_floating_point() else 0
            torch.testing.assert_close(taped(x, y), expected, rtol=1e-4, atol=scale, msg=f"{name} differs")
        assert all(taped.tapes.values()), name


@pytest.mark.parametrize("n_rows", [7, 2048])
def test_a_tape_holds_the_backward_pass_and_follows_weights_that_change(n_rows):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.ELU(), nn.Linear(64, 2))

    def gradients(inputs):
        return torch.autograd.grad(network(inputs).log_softmax(-1)[:, 0].mean(), [*network.parameters()])

    taped = Taped(gradients)
    for inputs in torch.randn(3, n_rows, 4):
        torch.testing.assert_close(taped(inputs), gradients(inputs))
        with torch.no_grad():
            network[2].weight.normal_(std=0.1)
    assert len(taped.tapes) == 1


def test_playing_does_not_call_the_function_and_each_shape_has_its_own_tape():
    calls = []
    taped = Taped(lambda tree: calls.append(1) or tree["x"].sum())
    assert [float(taped({"x": torch.full((n,), 2.0 * n)})) for n in (2, 3, 2, 3)] == [8, 18, 8, 18]
    assert len(calls) == 2


OUTSIDE = torch.zeros(3)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x if x.sum() > 0 else -x,
        lambda x: x[x > 0],
        lambda x: x.unique(),
        lambda x: F.dropout(x, 0.5),
        lambda x: OUTSIDE.add_(x),
        lambda x: x.mul_(2),
    ],
)
def test_what_a_tape_would_get_wrong_is_refused_before_it_has_any_effect(function):
    with pytest.raises(Unrecordable):
        Tape(function, torch.ones(3))
    assert not OUTSIDE.any()


def test_a_function_that_cannot_be_recorded_runs_as_it_is(monkeypatch):
    taped = Taped(lambda x: x if x.sum() > 0 else -x)
    assert [float(taped(torch.tensor(value))) for value in (2.0, -3.0)] == [2, 3]
    monkeypatch.setattr("lightning_rl.tapes.tape.MOST_BYTES", 100)
    large = Taped(torch.neg)
    assert large(torch.ones(99)).sum() == -99
    assert not any(large.tapes.values())
