"""Replay for a policy with memory."""

from functools import partial

import numpy as np
import pytest
import torch

from lightning_rl import DQN, DRRN, QLearning
from lightning_rl.data.collector import Collector
from lightning_rl.data.evaluation import Evaluation
from lightning_rl.data.replay import ReplayBuffer, Sequences
from lightning_rl.data.transfer import to_device
from lightning_rl.envs.recipe import EnvRecipe
from lightning_rl.envs.trees import map_tree
from lightning_rl.errors import InputError
from lightning_rl.networks import QNetwork
from lightning_rl.networks.batch import as_rows
from lightning_rl.networks.memories import MEMORIES
from tests.helpers import train

CPU = torch.device("cpu")


@pytest.mark.parametrize("memory", MEMORIES)
@pytest.mark.parametrize("env", ["Counter-v0", "classic/tictactoe-v3"])
@pytest.mark.parametrize(("length", "burn_in", "n_steps"), [(1, 0, 1), (6, 3, 3), (2, 20, 2)])
def test_a_sequence_gives_the_values_that_acting_gave(memory, env, length, burn_in, n_steps):
    """Also those to bootstrap from, after a time limit, another player's turn, or the ring's seam."""
    batch = EnvRecipe(env).make(3)
    ((name, (_, *spaces)),) = batch.groups.items()
    policy = QNetwork(*spaces, memory=memory, memory_size=8)
    policy.epsilon = 1.0
    collector = Collector(batch, {name: policy}, np.random.SeedSequence(0), CPU)
    buffer, rng = ReplayBuffer(37, Sequences(length, burn_in)), np.random.default_rng(0)

    def q_of(observation, state, start):
        return policy(map_tree(as_rows, observation), as_rows(state), as_rows(start))[0].q.view(*start.shape, -1)

    # Each stored step is tagged, through its reward, with its place among the values that acting gave.
    now, after = [], []
    with torch.no_grad():
        for _ in range(12):
            steps = collector.collect(5)[name]
            seen = to_device(steps, CPU)
            tags = sum(map(len, now)) + np.arange(steps.reward.size, dtype=np.float32).reshape(steps.reward.shape)
            now.append(as_rows(q_of(seen.observation, seen.memory, seen.start)))
            after.append(as_rows(q_of(seen.next_observation, seen.next_memory, torch.zeros_like(seen.start))))
            buffer.add(steps._replace(reward=tags))
        sample, ahead = to_device(buffer.read_sequences(buffer.draw((200,), rng), n_steps, 0.5), CPU)
        q = policy.batch_values(sample)[0].q.view(*sample.start.shape, -1)

    valid, tags = sample.valid, sample.reward.long()
    assert valid.sum() > 50
    torch.testing.assert_close(q[valid], torch.cat(now)[tags[valid]], atol=1e-5, rtol=0)
    bootstraps = valid & (ahead.discount > 0)
    last_tags = tags.gather(0, (ahead.position - 1).clamp(min=0))
    found = q.take_along_dim(ahead.position[..., None], 0)
    torch.testing.assert_close(found[bootstraps], torch.cat(after)[last_tags[bootstraps]], atol=1e-5, rtol=0)
    taken = (ahead.position - torch.arange(len(q))[:, None, None])[bootstraps]
    torch.testing.assert_close(ahead.discount[bootstraps], 0.5**taken)


@pytest.mark.parametrize(("algorithm", "memory"), [(DQN, "gru"), (DQN, "lstm"), (DQN, "transformer"), (DRRN, "lru")])
def test_a_q_learner_recalls_a_cue(algorithm, memory):
    policy = partial(QNetwork, memory=memory, memory_size=16)
    options = {"batch_size": 64, "learning_starts": 64, "target_update_interval": 128, "gradient_steps": 2}
    evaluation = Evaluation(episodes=20, validations=0)
    model = algorithm(
        "tests.toys.Cue", policy=policy, total_timesteps=2400, learning_rate=1e-2, evaluation=evaluation, **options
    )
    assert train(model).results()["metrics"]["test/return"] == 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (partial(DQN, burn_in=4), "need a policy with memory"),
        (partial(DQN, policy=partial(QNetwork, memory_size=8)), "memory_size needs a memory"),
        (partial(DQN, policy=partial(QNetwork, memory="gru"), buffer_size=64), "keeps 8 steps of each copy"),
        (partial(QLearning, policy=partial(QNetwork, memory="gru")), "Use DQN"),
    ],
)
def test_what_cannot_train_a_memory_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make("CartPole-v1")
