import io
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from pettingzoo import AECEnv

import lightning_rl
from lightning_rl import DQN, PPO
from lightning_rl.cli.main import main
from lightning_rl.data.collector import Collector
from lightning_rl.data.evaluation import Evaluation
from lightning_rl.envs.recipe import recipe_for
from lightning_rl.networks import ActorCritic
from tests.helpers import QUICK_TEST, fit, results, train


class Nim(AECEnv):
    """Players take one or two of the sticks in turn, and whoever takes the last wins. Leave a multiple of three."""

    possible_agents, metadata = ("player_0", "player_1"), {}

    def __init__(self, sticks=7):
        self.sticks = sticks

    def observation_space(self, agent):
        return spaces.Discrete(self.sticks + 1)

    def action_space(self, agent):
        return spaces.Discrete(2, start=1)

    def observe(self, agent):
        return self.left

    def reset(self, seed=None, options=None):
        self.agents, self.left, self.agent_selection = list(self.possible_agents), self.sticks, "player_0"
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations = (
            dict.fromkeys(self.agents, 0) for _ in range(4)
        )
        self.infos = {agent: {"action_mask": np.array([1, 1])} for agent in self.agents}

    def step(self, action):
        if self.terminations[mover := self.agent_selection]:
            return self._was_dead_step(action)
        assert 1 <= action <= self.left
        self.left -= int(action)
        self.agent_selection = self.agents[1 - self.agents.index(mover)]
        self.rewards = {agent: (not self.left) * (1 if agent == mover else -1) for agent in self.agents}
        self.terminations = dict.fromkeys(self.agents, not self.left)
        self.infos = {agent: {"action_mask": np.array([1, self.left > 1])} for agent in self.agents}
        return None


def test_a_move_leads_to_its_players_next_turn_also_across_rollouts():
    env = recipe_for(partial(Nim, 5)).make(1)
    ((name, (_, *both)),) = env.groups.items()
    policy = ActorCritic(*both)
    policy.actor[-1].bias.data = torch.tensor([50.0, 0])  # always take one: 5 4 3 2 1, and the first player wins
    collector = Collector(env, {name: policy}, np.random.SeedSequence(0), torch.device("cpu"))

    def moves(n_steps):
        batch = collector.collect(n_steps)[name]
        fields = (batch.observation, batch.next_observation, batch.reward, batch.terminated, batch.truncated)
        return [
            [tuple(x[time, 0, seat] for x in fields) for time in np.flatnonzero(batch.valid[:, 0, seat])]
            for seat in (0, 1)
        ]

    assert moves(3) == [[(5, 3, 0, False, True)], [(4, 2, 0, False, True)]]
    assert moves(4) == [
        [(3, 1, 0, False, False), (1, 0, 1, True, False), (5, 3, 0, False, True)],
        [(2, 0, -1, True, False)],
    ]


@pytest.mark.parametrize(
    "algorithm",
    [
        partial(PPO, n_steps=16, n_epochs=4, learning_rate=5e-3, ent_coef=0.2),
        partial(
            PPO, n_steps=16, n_epochs=2, learning_rate=5e-3, ent_coef=0.2, policy=partial(ActorCritic, memory="gru")
        ),
        partial(DQN, learning_starts=200, exploration_final_eps=0.3, n_steps=1, target_update_interval=128),
    ],
)
def test_self_play_finds_the_winning_moves_and_is_scored_against_random_ones(algorithm):
    model = train(algorithm(Nim, total_timesteps=6000, evaluation=Evaluation(episodes=400, validations=0)))
    metrics = model.results()["metrics"]
    assert model.rows.latest["train/return"] == 0
    assert metrics["test/as_player_0/win"] == 1
    # The second player loses only if the first finds the right move from 7, and then from 4 or 5, and 2 if it comes.
    assert metrics["test/as_player_1/loss"] == pytest.approx(0.2, abs=0.12)
    assert metrics["test/return"] == pytest.approx(metrics["test/win"] - metrics["test/loss"])


def test_a_named_checkpoint_is_the_opponent():
    args = [
        "--model=PPO",
        f"--model.env={__name__}.Nim",
        "--model.n_steps=16",
        "--model.learning_rate=5e-3",
        *QUICK_TEST,
    ]
    args += ["--model.evaluation.episodes=64"]
    master = fit("master", *args, "--model.total_timesteps=6000", "--model.policy.net_arch=[32]")
    fit("run", *args, "--model.total_timesteps=1", f"--model.evaluation.opponent={master}")
    assert results("run")["metrics"]["test/as_player_1/loss"] == 1


@pytest.mark.reports
def test_tic_tac_toe_is_reported_watched_and_played_from_either_side(monkeypatch, capsys):
    last = fit("run", "--config=tictactoe_ppo", "--model.total_timesteps=1", *QUICK_TEST, "--report=true")
    assert "image/gif" in (last.parent.parent / "report.html").read_text()
    assert lightning_rl.load(last).model.groups["player_1"].agents == ("player_1", "player_2")
    for opponent, side in [(f"--ckpt_path={last}", "player_1"), ("--config=tictactoe_ppo", "player_2")]:
        monkeypatch.setattr("sys.stdin", io.StringIO("\n".join("012345678")))  # a taken cell is asked for again
        assert main(["play", opponent, f"--side={side}", "--seed=0"]) == 0
        shown = capsys.readouterr().out
        assert any(ending in shown for ending in ("You win!", "You lose.", "A draw."))
        assert ("player_1 plays" in shown) == (side == "player_2")
