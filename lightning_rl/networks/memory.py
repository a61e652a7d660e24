"""Memory that forgets at the start of each episode."""

from typing import Literal, override

import torch
from torch import Tensor, nn

from lightning_rl.errors import check_choice
from lightning_rl.networks.gru import unroll_gru

RecurrentKind = Literal["gru", "lstm"]


class Memory(nn.Module):
    """Turns a stream of features into [row, size] outputs. Its whole state is one [row, state_size] tensor.

    A subclass takes the same two arguments first, and defines `step`. Each episode starts from a state of zeros.
    """

    plans_on_host = False
    """Whether `unroll` wants `start` on the CPU, wherever the inputs are."""

    def __init__(self, n_inputs: int, size: int) -> None:
        super().__init__()
        self.size = self.state_size = size

    def step(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs for [row, n_inputs] inputs, and the next state."""
        raise NotImplementedError

    @override
    def forward(self, inputs: Tensor, state: Tensor, start: Tensor) -> tuple[Tensor, Tensor]:
        outputs, state = self.step(inputs, state.masked_fill(start[:, None], 0.0))
        return outputs, state.float()

    def unroll(self, inputs: Tensor, state: Tensor, start: Tensor) -> Tensor:
        """Many steps: [time, row, n] inputs give [time, row, size] outputs. Override it to run them in parallel."""
        outputs = []
        for step_inputs, step_start in zip(inputs, start, strict=True):
            output, state = self(step_inputs, state, step_start)
            outputs.append(output)
        return torch.stack(outputs)


class RecurrentMemory(Memory):
    """Torch's GRU or LSTM."""

    plans_on_host = True

    def __init__(self, n_inputs: int, size: int, kind: RecurrentKind = "gru") -> None:
        super().__init__(n_inputs, size)
        self.is_lstm = check_choice("memory", kind, ("gru", "lstm")) == "lstm"
        self.state_size = size * (2 if self.is_lstm else 1)
        self.rnn = (nn.LSTM if self.is_lstm else nn.GRU)(n_inputs, size)

    @override
    def step(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        outputs, state = self.run(inputs[None], state)
        return outputs[0], state

    @override
    def unroll(self, inputs: Tensor, state: Tensor, start: Tensor) -> Tensor:
        """Where episodes start midway, each piece of one gets a column of its own, so that one call does it all."""
        if inputs.is_cpu and not self.is_lstm:
            return unroll_gru(self.rnn, inputs, state, start)
        state = state.masked_fill(start[0, :, None].to(state.device, non_blocking=True), 0.0)
        if not start[1:].any():
            return self.run(inputs, state)[0]
        n_steps, n_rows = start.shape
        begins = start.clone()
        begins[0] = True
        column = begins.T.flatten().cumsum(0).view(n_rows, n_steps).T - 1
        age = episode_ages(start)
        depth, n_columns = int(age.max()) + 1, int(column[-1, -1]) + 1
        place = (age * n_columns + column).flatten().to(state.device, non_blocking=True)
        spread = inputs.new_zeros(depth * n_columns, inputs.shape[-1]).index_copy(0, place, inputs.flatten(0, 1))
        states = state.new_zeros(n_columns, self.state_size).index_copy(0, place[:n_rows], state)
        outputs, _ = self.run(spread.view(depth, n_columns, -1), states)
        return outputs.flatten(0, 1).index_select(0, place).view(n_steps, n_rows, -1)

    def run(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Steps among which no episode starts."""
        if not self.is_lstm:
            outputs, hidden = run_rnn(self.rnn, inputs, state[None])
            return outputs, hidden[0]
        outputs, halves = run_rnn(self.rnn, inputs, tuple(half.contiguous() for half in state[None].chunk(2, dim=-1)))
        return outputs, torch.cat(halves, dim=-1)[0]


def run_rnn[StateT](rnn: nn.RNNBase, inputs: Tensor, state: StateT | None = None) -> tuple[Tensor, StateT]:
    """On a GPU it runs in 32 bits. Under any autocast, cuDNN would take float16, whose gradients need scaling."""
    if not inputs.is_cuda:
        return rnn(inputs, state)
    with torch.autocast("cuda", enabled=False):
        return rnn(inputs.float(), state)


def episode_ages(start: Tensor, first: Tensor | int = 0) -> Tensor:
    """For [time, row] flags, the steps since each episode's start. One that is under way begins at the age `first`."""
    if len(start) == 1:  # in acting, and in ONNX, which has no running maximum
        return ~start * first
    time = torch.arange(len(start), device=start.device)[:, None]
    return time - torch.where(start, time, -first).cummax(0).values
