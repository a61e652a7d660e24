"""From stored steps to the stream of observations that each agent's memory has met."""

import numpy as np

from lightning_rl.envs.trees import Tree, map_tree

type Steps = Tree
"""A `Batch` whose leaves are still arrays."""


def at_times(steps: Steps, times: np.ndarray) -> Steps:
    """For each [time, env, agent] place, that agent's step at the given time."""
    env, agent = np.arange(times.shape[1])[:, None], np.arange(times.shape[2])
    return map_tree(lambda leaf: leaf[times, env, agent], steps)


def as_streams(
    steps: Steps, taken: np.ndarray | int, bootstraps: np.ndarray, burn_in: int, length: int
) -> tuple[Steps, np.ndarray, np.ndarray]:
    """Leave out the steps at which an agent is absent, and put in the last observation of each episode that was cut.

    One pass of a memory then gives the value of every step, and of all that they bootstrap from.

    Args:
        taken: How many steps each step's lookahead takes.
        bootstraps: Whether it ends in an observation that has a value.

    Returns:
        The streams, which are valid at the steps to learn from. The time in `steps` of each place in them. The place
        that each bootstraps from.
    """
    n_times, present = len(steps.start), steps.valid
    time = np.arange(n_times)[:, None, None]
    coming = np.minimum.accumulate(np.where(present, time, n_times)[::-1])[::-1]
    coming = np.concatenate([coming[1:], np.full_like(coming[:1], n_times)])
    is_last = np.take_along_axis(np.concatenate([steps.start, np.ones_like(present[:1])]), coming, 0)
    is_cut = present & is_last & ~steps.terminated & (time >= burn_in)
    kept = np.stack([present, is_cut], 1).reshape(2 * n_times, *present.shape[1:])
    order = np.argsort(~kept, 0, stable=True)[: n_times + 1]
    source, is_final = order // 2, order % 2 == 1

    following = np.take_along_axis(kept.cumsum(0)[::2], (time + taken - 1).clip(max=n_times - 1), 0)
    # The stored memory is an agent's only if it was there. Otherwise its memory is known from its next episode on.
    known = present[:1] | np.logical_or.accumulate(steps.start & present)
    learned = present & known & (time >= burn_in) & (time < burn_in + length) & ((following <= n_times) | ~bootstraps)

    streams, position = at_times((steps._replace(valid=learned), following.clip(max=n_times)), source)
    now, later = (streams.observation, streams.action_mask), (streams.next_observation, streams.next_action_mask)
    map_tree(lambda own, final: own.__setitem__(is_final, final[is_final]), now, later)
    return streams._replace(valid=streams.valid & ~is_final, start=streams.start & ~is_final), source, position
