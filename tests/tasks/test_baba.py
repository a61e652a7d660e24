import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from torch.nn import functional as F

import lightning_rl
from lightning_rl.errors import InputError
from lightning_rl.tasks.baba import engine
from lightning_rl.tasks.baba.envs.role_levels import SPLITS
from lightning_rl.tasks.baba.envs.role_task import ExternalTask, InternalTask, MixedTask
from lightning_rl.tasks.baba.network import RoleAttention
from lightning_rl.tasks.baba.network.things import list_things
from tests.helpers import fit, results

IDS = [f"lightning_rl/Baba{variant}-v0" for variant in ("External", "Internal", "Mixed")]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("env_id", IDS)
@pytest.mark.parametrize("size", [5, 10])
def test_gymnasium_accepts_the_environments(env_id, size):
    env = gymnasium.make(env_id, size=size, render_mode="ansi").unwrapped
    check_env(env)
    env.reset(seed=0)
    assert env.render().count("IS") == 3


def test_the_environments_need_no_torch():
    code = f"import gymnasium, lightning_rl, sys; gymnasium.make({IDS[1]!r}).reset(); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def dealt(task, n=4000, **options):
    batch = task(n, **options)
    return batch, batch.begin(np.arange(n))


@pytest.mark.parametrize(("split", "n_triples"), [("train", 32), ("held_out", 1), ("unseen_pairs", 27)])
def test_each_split_deals_its_own_triples(split, n_triples):
    batch, _ = dealt(InternalTask, split=split)
    triples = np.stack(
        [(batch.rules[:, 0] == bit).argmax(1) for bit in (engine.YOU, engine.WIN, engine.DEFEAT)], axis=1
    )
    assert len(np.unique(triples, axis=0)) == len(SPLITS[split]) == n_triples
    held_out_pairs = (np.array(engine.OBJECTS)[triples] == ["wall", "skull", "baba"]).sum(1)
    assert set(held_out_pairs) == {"train": {0}, "held_out": {3}, "unseen_pairs": {1, 2}}[split]


@pytest.mark.parametrize("size", [5, 10])
def test_levels_have_objects_inside_and_rules_on_three_edges(size):
    _, grid = dealt(MixedTask, size=size)
    assert grid.sum(-1).max() == 1
    assert (grid[:, 1:-1, 1:-1, :5].sum((1, 2, 3)) == 3).all()
    assert not grid[:, 1:-1, 1:-1, 5:].any()
    is_on_edge = np.stack(
        [edge.sum(1) for edge in (grid[:, 0, :, 10], grid[:, -1, :, 10], grid[:, :, 0, 10], grid[:, :, -1, 10])]
    )
    assert (np.sort(is_on_edge, axis=0).T == [0, 1, 1, 1]).all()
    assert grid[:, 0, 1:-1, 10].any(0).all()  # every offset occurs


def test_the_external_tables_tell_the_rules_in_a_shuffled_order():
    batch, seen = dealt(ExternalTask)
    assert seen["objects"].shape[1:] == (8, 8, 5)
    assert ((seen["names"].transpose(0, 2, 1) @ seen["roles"] @ [1, 2, 4]) == batch.rules[:, 0, :5]).all()
    np.testing.assert_allclose(seen["roles"].mean(0), 1 / 3, atol=0.03)


@pytest.mark.parametrize(("task", "published"), [(ExternalTask, 0.32), (InternalTask, 0.29)])
def test_random_play_wins_as_often_as_published(task, published):
    batch, _ = dealt(task, n=10_000)
    outcome, playing = np.zeros(10_000), np.ones(10_000, bool)
    for _ in range(75):
        assert playing.any()
        _, reward, terminated, truncated, _ = batch.advance(batch.rng.integers(4, size=10_000))
        outcome += reward * playing
        playing &= ~(terminated | truncated)
    assert not playing.any()
    assert (outcome == 1).mean() == pytest.approx(published, abs=0.02)


def test_an_action_outside_the_space_is_refused():
    env = gymnasium.make(IDS[1])
    env.reset()
    with pytest.raises(InputError, match="4 is not an action"):
        env.step(4)


def test_the_list_of_things_holds_exactly_the_grid():
    grid = (torch.rand(8, 5, 7, 3) < 0.05).to(torch.int8)[1:]
    things = list_things(grid)
    rows = torch.arange(7)[:, None].expand_as(things.x)
    listed = torch.stack([part[things.present].long() for part in (rows, things.y, things.x, things.channel)], dim=1)
    assert torch.equal(listed, grid.nonzero())


def test_the_sparse_convolution_equals_a_dense_one():
    batch, seen = dealt(InternalTask, n=50, size=6)
    seen = {key: torch.from_numpy(grid) for key, grid in seen.items()}
    network = RoleAttention(next(iter(batch.groups.values())).observation_space)
    values, _ = network._name_values(seen, list_things(seen["objects"]))
    dense = F.conv2d(
        seen["roles"].permute(0, 3, 1, 2).float(), network.kernel.view(5, 5, 4, 3).permute(3, 2, 0, 1), padding=2
    )
    torch.testing.assert_close(values, torch.einsum("byxn,bryx->bnr", seen["names"].float(), dense))


def test_attention_starts_with_no_idea_of_the_names():
    space = gymnasium.make(IDS[1]).observation_space
    guesses = torch.stack([RoleAttention(space).lookup.weights().argmax(1) for _ in range(200)])
    assert (guesses == torch.arange(5)).float().mean() == pytest.approx(0.2, abs=0.05)


def short_run(config):
    options = {"n_envs": 512, "batch_size": 1024, "n_epochs": 3, "total_timesteps": 163_840}
    options |= {"evaluation.episodes": 500, "evaluation.validations": 0}
    return fit("run", f"--config={config}", *(f"--model.{name}={value}" for name, value in options.items()))


@pytest.mark.parametrize("variant", ["external", "internal", "mixed"])
@pytest.mark.usual("internal")
def test_the_study_learns_and_carries_over(variant):
    checkpoint = short_run(f"baba_{variant}")
    metrics = results("run")["metrics"]
    assert min(metrics[f"test/{name}success"] for name in ("", "held_out/", "unseen_pairs/", "size_30/")) >= 0.97

    agent = lightning_rl.load(checkpoint)
    attention = agent.model.networks[0].encoder.lookup.weights()
    assert attention[:5].argmax(1).tolist() == [name + (5 if variant == "mixed" else 0) for name in range(5)]
    env = gymnasium.make(agent.model.recipe.name, split="held_out", size=20)
    (observation, _), state, info = env.reset(seed=0), None, {}
    while not info:
        action, state = agent.predict(observation, state, deterministic=True)
        observation, *_, info = env.step(action)
    assert info == {"success": True}


@pytest.mark.exhaustive
def test_without_attention_the_held_out_rules_are_not_learned():
    short_run("baba_no_attention")
    metrics = results("run")["metrics"]
    assert metrics["test/success"] > 0.95
    assert metrics["test/held_out/success"] < 0.7
