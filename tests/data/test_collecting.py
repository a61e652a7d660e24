import numpy as np
import pytest
import torch

from lightning_rl.data.averages import Averages
from lightning_rl.data.collector import Collector
from lightning_rl.data.evaluation import Evaluation, Evaluator
from lightning_rl.data.replay import ReplayBuffer
from lightning_rl.data.rollouts import in_chunks, shuffled_minibatches
from lightning_rl.data.transfer import upload_packed
from lightning_rl.envs.recipe import EnvRecipe
from lightning_rl.envs.trees import leaves
from lightning_rl.networks import ActorCritic

CPU = torch.device("cpu")


def policies_for(recipe):
    return {name: ActorCritic(*spaces) for name, (_, *spaces) in recipe.probe().groups.items()}


def collector_for(name, n_envs=3):
    recipe = EnvRecipe(name)
    return Collector(recipe.make(n_envs), policies_for(recipe), np.random.SeedSequence(0), CPU)


def test_no_transition_joins_two_episodes():
    collector = collector_for("Counter-v0")
    (batch,) = collector.collect(60).values()
    ended = batch.terminated | batch.truncated
    assert batch.terminated.any()
    assert batch.truncated.any()
    assert (batch.next_observation == batch.observation + 1).all()
    assert (batch.start == (batch.observation[..., 0] == 0)).all()
    assert (batch.start[1:] == ended[:-1]).all()
    lengths = batch.reward[ended]
    expected = {"length": lengths.mean(), "return": (lengths * (lengths + 1) / 2).mean()}
    assert collector.episodes.means() == pytest.approx(expected)


def test_agents_that_leave_and_join_are_masked_and_returns_are_means_over_agents():
    collector = collector_for("tests.toys.Relay", n_envs=50)
    runners, late = collector.collect(3).values()
    assert runners.valid[:, 0].tolist() == [[True, True], [True, True], [False, True]]
    assert runners.terminated[:, 0].tolist() == [[False, False], [True, False], [False, True]]
    assert late.valid[:, 0, 0].tolist() == late.start[:, 0, 0].tolist() == [False, False, True]
    assert collector.episodes.means()["return"] == pytest.approx((runners.reward.sum() + late.reward.sum()) / 3 / 50)


def scores(name, n_envs, **settings):
    recipe = EnvRecipe(name)
    return Evaluator(Evaluation(**settings), recipe, policies_for(recipe), n_envs, 0, CPU).test()


def test_evaluation_does_not_favour_short_episodes():
    # The first 1,000 episodes to end in 1,000 copies would average under 2 steps.
    result = scores("Counter-v0", n_envs=1000, episodes=1000)
    assert result["metrics"]["test/length"] == pytest.approx(3.5, abs=0.2)
    assert result["standard_errors"]["test/length"] == pytest.approx((35 / 12 / 1000) ** 0.5, rel=0.1)


def test_an_endless_task_is_scored_and_marked():
    metrics = scores("tests.toys.Forever", n_envs=2, episodes=3, episode_limit=50)["metrics"]
    assert metrics == {"test/return": 50, "test/length": 50, "test/cut_short": 1}


def test_tallies_merge_by_their_counts_and_skip_nans():
    first, second = Averages(), Averages()
    first.add("x", np.array([1.0, 2.0, np.nan, 3.0]))
    second.add("x", np.array([10.0]))
    second.add("never", np.array([np.nan]))
    assert Averages.merged([first.state_dict(), {}, second.state_dict()]).means() == {"x": 4.0}


def test_minibatches_hold_each_chunk_once_and_in_order():
    steps = torch.arange(12 * 5).view(5, 12).T[..., None]  # counts up along time
    minibatches = list(shuffled_minibatches(in_chunks(steps, 4), 4, np.random.default_rng(0)))
    assert [part.shape[:2] for part in minibatches] == [(4, 4), (4, 4), (4, 4), (4, 3)]
    together = torch.cat(minibatches, dim=1)
    assert (together.diff(dim=0) == 1).all()
    assert together.flatten().sort().values.tolist() == list(range(60))


@pytest.mark.parametrize("n_steps", [1, 2, 5])
@pytest.mark.parametrize("n_rounds", [2, 9])
def test_replay_lookaheads_equal_a_plain_loop(n_steps, n_rounds):
    collector, buffer, history = collector_for("Counter-v0"), ReplayBuffer(capacity=10), []
    for index in range(n_rounds):
        (batch,) = collector.collect(4).values()
        batch = batch._replace(action=np.arange(12 * index, 12 * index + 12).reshape(4, 3, 1))  # names each step
        buffer.add(batch)
        history += zip(*(leaf.ravel() for leaf in batch[2:6]), strict=True)
    batch, ahead = buffer.read(buffer.draw((1, 500), np.random.default_rng(0)), n_steps, 0.5)
    assert set(batch.action.ravel()) == set(range(len(history))[-30:])
    for name, *got in zip(*(leaf.ravel() for leaf in (batch.action, *ahead[:3])), strict=True):
        total, discount = 0.0, 1.0
        for reward, terminated, truncated, observation in history[name::3][:n_steps]:  # noqa: B007
            total, discount = total + discount * reward, 0.0 if terminated else discount * 0.5
            if terminated or truncated:
                break
        assert got == [total, discount, observation]


def test_a_packed_upload_keeps_every_array():
    kept = torch.ones(2)
    tree = {
        "a": (np.arange(3, dtype=np.int8), np.array([[True], [False]])),
        "b": np.arange(6, dtype=np.float32).reshape(2, 3).T,
    }
    sent = upload_packed((tree, kept, None), CPU)
    assert sent[1] is kept
    for array, tensor in zip(leaves(tree), leaves(sent[0]), strict=True):
        np.testing.assert_array_equal(tensor.numpy(), array, strict=True)
    assert len({tensor.untyped_storage().data_ptr() for tensor in leaves(sent[0])}) == 1


def test_an_upload_holds_no_float64():
    assert upload_packed(np.array([0.5]), CPU).dtype == torch.float32
