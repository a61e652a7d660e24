"""Recurrent memory that forgets at the start of each episode."""

from typing import Literal

import torch
from torch import Tensor, nn

from lightning_rl.errors import check_choice, check_count
from lightning_rl.tapes import is_recording

MemoryKind = Literal["gru", "lstm"]


class Memory(nn.Module):
    """A GRU or an LSTM whose whole state is one [row, state_size] tensor."""

    def __init__(self, kind: MemoryKind, n_inputs: int, size: int) -> None:
        super().__init__()
        self.size = check_count("memory_size", size)
        self.is_lstm = check_choice("memory", kind, ("gru", "lstm")) == "lstm"
        self.state_size = self.size * (2 if self.is_lstm else 1)
        self.rnn = (nn.LSTM if self.is_lstm else nn.GRU)(n_inputs, self.size)

    def forward(self, inputs: Tensor, state: Tensor, start: Tensor) -> tuple[Tensor, Tensor]:
        """One step: [row, n] inputs give [row, size] outputs and the next state."""
        state = state.masked_fill(start[:, None], 0.0)
        if self.is_lstm and is_recording():  # torch's fused kernel does not pay for its set-up in one step
            halves = torch.lstm_cell(inputs, state.chunk(2, dim=-1), *self.rnn.all_weights[0])
            return halves[0], torch.cat(halves, dim=-1)
        outputs, state = self._run(inputs[None], state)
        return outputs[0], state

    def unroll(self, inputs: Tensor, state: Tensor, start: Tensor) -> Tensor:
        """Many steps: [time, row, n] inputs give [time, row, size] outputs.

        Where episodes start midway, each piece of an episode gets a column of its own, so that one call of the RNN
        does the work of a loop over time.
        """
        state = state.masked_fill(start[0, :, None], 0.0)
        if is_recording() or not start[1:].any():  # no tape is played on chunks with a start inside
            return self._run(inputs, state)[0]
        n_steps, n_rows = start.shape
        begins = start.clone()
        begins[0] = True
        column = begins.T.flatten().cumsum(0).view(n_rows, n_steps).T - 1
        time = torch.arange(n_steps, device=start.device)[:, None]
        age = time - (time * begins).cummax(0).values
        depth, n_columns = int(age.max()) + 1, int(column[-1, -1]) + 1
        place = (age * n_columns + column).flatten()
        spread = inputs.new_zeros(depth * n_columns, inputs.shape[-1]).index_copy(0, place, inputs.flatten(0, 1))
        states = state.new_zeros(n_columns, self.state_size).index_copy(0, column[0], state)
        outputs, _ = self._run(spread.view(depth, n_columns, -1), states)
        return outputs.flatten(0, 1).index_select(0, place).view(n_steps, n_rows, -1)

    def _run(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        if not self.is_lstm:
            outputs, hidden = self.rnn(inputs, state[None])
            return outputs, hidden[0].float()
        outputs, halves = self.rnn(inputs, tuple(half.contiguous() for half in state[None].chunk(2, dim=-1)))
        return outputs, torch.cat(halves, dim=-1)[0].float()
