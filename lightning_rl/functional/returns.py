"""Returns and advantages."""

import torch
from torch import Tensor

from lightning_rl.functional.statistics import check_same_shape


def generalized_advantages(
    reward: Tensor, value: Tensor, next_value: Tensor, terminated: Tensor, truncated: Tensor, gamma: float, lam: float
) -> Tensor:
    """GAE (Schulman et al. 2016): A_t = delta_t + gamma lambda A_{t+1}, delta_t = r_t + gamma V(s_{t+1}) - V(s_t).

    All are [time, ...], and `next_value` is that of the true next observation. Any end of an episode cuts the trace,
    but only a termination drops the bootstrap: a time limit is not the end of the task (Pardo et al. 2018).
    """
    check_same_shape(reward, value, next_value, terminated, truncated)
    advantage = reward + gamma * next_value.masked_fill(terminated, 0.0) - value
    rows, carried = advantage.unbind(), (gamma * lam * ~(terminated | truncated)).unbind()
    for time in reversed(range(len(rows) - 1)):
        torch.addcmul(rows[time], carried[time], rows[time + 1], out=rows[time])
    return advantage
