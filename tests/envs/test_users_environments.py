"""Environments as people write them, each with a known best return."""

import os
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper
from pytorch_lightning import Callback

import lightning_rl
from lightning_rl import A2C, DQN, MADDPG, PPO, Agent, QLearning
from lightning_rl.cli.main import main
from lightning_rl.data.evaluation import Evaluation
from lightning_rl.envs import SingleAgentBatch
from lightning_rl.envs.text import choice_game_space
from lightning_rl.errors import InputError, RunError
from lightning_rl.networks import QNetwork
from lightning_rl.networks.conventions import default_action_scale
from lightning_rl.networks.normalizers import ObservationNormalizer
from lightning_rl.runs import RunRecorder
from lightning_rl.runs.checkpoint_file import get_state, read_checkpoint
from lightning_rl.training.ranks import Ranks
from tests.helpers import QUICK_TEST, Noisy, SignalAt, callback, fit, results, rows, same_weights, train

LAST = "run/checkpoints/last.ckpt"
QUICK = {"evaluation": Evaluation(episodes=16, validations=0), "total_timesteps": 3072}
SHORT = ["--model=A2C", "--model.total_timesteps=1024", "--model.log_interval=256", *QUICK_TEST]


class Echo(gymnasium.Env):
    """Four times, shows one of three signs, and pays 1 for the same in return."""

    observation_space, action_space = spaces.Box(0, 2, (1,)), spaces.Discrete(3)

    def __init__(self, length=4):
        self.length = length

    def show(self):
        return np.array([self.sign], np.float32)

    def heard(self, action):
        return action

    def info(self):
        return {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.sign = 0, int(self.np_random.integers(3))
        return self.show(), self.info()

    def step(self, action):
        assert action in self.action_space
        reward = float(self.heard(action) == self.sign)
        self.time, self.sign = self.time + 1, int(self.np_random.integers(3))
        return self.show(), reward, self.time == self.length, False, self.info()


def echo(**members):
    return type("Variant", (Echo,), members)


def ppo(env, **options):
    return PPO(env, **({"n_steps": 32, "n_epochs": 4, "learning_rate": 5e-3, "gamma": 0.3} | QUICK | options))


def score(model):
    return train(model).results()["metrics"]["test/return"]


def resumes_exactly(*args):
    assert main(["fit", *args, "--run_dir=run", callback(SignalAt, step=512)]) == 143
    assert main(["fit", f"--ckpt_path={LAST}", "--trust"]) == 0
    return same_weights(LAST, fit("unbroken", *args)) and rows("run") == rows("unbroken")


def tiles(self):
    grid = np.ones((10, 10, 1), np.uint8)
    grid[2, 7] = 2 + self.sign
    return grid


class Mission(spaces.Space):
    """As MiniGrid's, which is no `Text`."""

    def __init__(self):
        super().__init__(dtype=str)


def reset(self):
    return np.zeros(1)


NESTED = spaces.Dict(rest=spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.MultiBinary(2)]), say=spaces.Discrete(3))
ORDINARY = {
    "a bare number": {"show": lambda self: self.sign},
    "a reward in an array": {"step": lambda self, a: (lambda x: (x[0], np.array([x[1]]), *x[2:]))(Echo.step(self, a))},
    "an empty part": {
        "observation_space": spaces.Tuple([spaces.Box(0, 1, (0, 2)), Echo.observation_space]),
        "show": lambda self: (np.zeros((0, 2)), Echo.show(self)),
    },
    "small codes as bytes": {"observation_space": spaces.Box(0, 255, (10, 10, 1), np.uint8), "show": tiles},
    "a mission": {"observation_space": Mission(), "show": lambda self: f"go {('left', 'on', 'right')[self.sign]}"},
    "a sequence": {
        "observation_space": spaces.Sequence(spaces.Box(0, 2000, (2,))),
        "show": lambda self: (np.array([1000, 0]),) * (self.time % 3) + (np.array([1000 + self.sign, 1]),),
    },
    "nested actions": {"action_space": NESTED, "heard": lambda self, action: action["say"]},
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_environments_are_learned(name):
    assert score(ppo(echo(**ORDINARY[name]))) == 4


def test_the_normaliser_keeps_rare_pixels_apart():
    normalizer = ObservationNormalizer(spaces.Box(0, 255, (40, 40, 1), np.uint8))
    images = torch.zeros(3, 40, 40, 1, dtype=torch.uint8)
    images[:, 2, 7, 0] = torch.tensor([100, 150, 200])
    normalizer.observe(images[:, None, None], None, Ranks())
    dim, middle, bright = normalizer(images)[:, 2, 7, 0].tolist()
    assert bright - middle == pytest.approx(middle - dim, rel=1e-3)
    assert middle > dim


def test_maddpg_takes_nested_actions():
    model = MADDPG(echo(**ORDINARY["nested actions"]), gamma=0, learning_rate=0.01, learning_starts=100, **QUICK)
    assert score(model) == 4


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (
            {"observation_space": spaces.Box(0, 255, (1,), np.uint8), "show": lambda self: [300]},
            "300, which does not fit",
        ),
        ({"step": lambda self, action: Echo.step(self, action)[:4]}, "old Gym API"),
        ({"reset": reset}, "old Gym API"),
        ({"reset": lambda self, **_: np.zeros(1)}, "old Gym API"),
        ({"show": lambda self: {"observation": [0], "action_mask": [1, 1, 0]}}, "action_mask.* does not declare"),
        ({"info": lambda self: {"action_mask": [1, 1]}}, "2 flags"),
        ({"info": lambda self: {"action_mask": [0, 0, 0]}}, "allows no action"),
        ({"info": lambda self: {"action_mask": [1, 1, 0]} if self.time else {}}, "its reset must too"),
        ({"observation_space": spaces.Sequence(spaces.Discrete(2)), "show": lambda self: (0,) * 65}, "limit is 64"),
    ],
)
def test_a_faulty_environment_gets_its_cause_named(members, message):
    with pytest.raises(RunError, match=message):
        train(ppo(echo(**members)))


@pytest.mark.parametrize("space", [spaces.Graph(spaces.Discrete(2), None), spaces.OneOf([spaces.Discrete(2)])])
@pytest.mark.parametrize("role", ["observation_space", "action_space"])
def test_other_spaces_are_refused_by_name(space, role):
    with pytest.raises(InputError, match=type(space).__name__):
        ppo(echo(**{role: space}))


@pytest.mark.parametrize(
    ("low", "high", "centre", "radius"),
    [
        (-1e6, 1e6, 0, 1),
        (-1e4, 1e4, 0, 1),
        (0, 1e7, 1, 1),
        (0, 1e3, 500, 500),
        (2e6, 6e6, 4e6, 2e6),
        (-3, np.inf, 0, 1),
    ],
)
def test_only_real_bounds_scale_an_action(low, high, centre, radius):
    assert default_action_scale(spaces.Box(low, high, (1,))) == ([centre], [radius])


class OneLicence(Echo):
    taken = False

    def __init__(self):
        super().__init__()
        assert not OneLicence.taken, "in use"
        OneLicence.taken = True

    def close(self):
        OneLicence.taken = False


@pytest.mark.reports
def test_a_simulator_with_one_licence_is_validated_tested_and_reported():
    args = [*SHORT, "--model.n_envs=1", "--report=true"]
    assert same_weights(
        fit("run", *args, f"--model.env={__name__}.OneLicence"), fit("free", *args, f"--model.env={__name__}.Echo")
    )
    assert rows("run") == rows("free")
    assert "Not shown" not in Path("run/report.html").read_text()


def test_an_endless_episode_shows_progress_and_says_so(monkeypatch, capsys):
    monkeypatch.setattr("lightning_rl.data.evaluation.QUIET_SECONDS", 0)
    ppo(partial(Echo, length=-1), evaluation=Evaluation(episodes=1, episode_limit=3)).results()
    assert "Evaluating: 0 of 1 episodes" in (said := capsys.readouterr().err)
    assert said.count("episodes do not end") == 1


# Wrappers


class Lives(gymnasium.Wrapper):
    """Ends an episode every two steps, and goes on with the same game."""

    over = True

    def reset(self, **options):
        return self.env.reset(**options) if self.over else (self.unwrapped.show(), {})

    def step(self, action):
        observation, reward, self.over, truncated, info = self.env.step(action)
        return observation, np.sign(reward), self.over or self.unwrapped.time % 2 == 0, truncated, info


class PaysFive(Echo):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, 5.0, *rest


@pytest.mark.parametrize("wrapper", [wrappers.NormalizeReward, partial(wrappers.ClipReward, max_reward=1), Lives])
@pytest.mark.parametrize("inside", [False, True])
def test_returns_are_the_environments_own(wrapper, inside):
    model = (
        ppo(lambda: wrapper(PaysFive()), total_timesteps=256)
        if inside
        else ppo(PaysFive, env_wrappers=[wrapper], total_timesteps=256)
    )
    assert score(model) == model.rows.latest["train/return"] == 20
    assert model.rows.latest["train/length"] == 4


class Shrink(BaseParallelWrapper):
    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        return observations, {agent: reward / 10 for agent, reward in rewards.items()}, *rest


def test_returns_of_several_agents_are_their_own_too():
    plain, shrunk = (ppo("tests.toys.Relay", env_wrappers=given) for given in ([], [Shrink]))
    shrunk.load_state_dict(plain.state_dict())
    assert plain.results()["metrics"] == shrunk.results()["metrics"]


@pytest.mark.parametrize(
    "options",
    [
        [
            "env=CartPole-v1",
            "env_wrappers=[gymnasium.wrappers.NormalizeObservation,gymnasium.wrappers.NormalizeReward]",
        ],
        ["env=CartPole-v1", "env_wrappers=[gymnasium.wrappers.NormalizeObservation]", "n_workers=2"],
        [f"env={__name__}.Echo", "env_kwargs.length=14", f"env_wrappers=[{__name__}.Lives]", "n_steps=5"],
        ["env=Taxi-v4"],
        [f"env={__name__}.Bonus", "n_steps=2"],
        [f"env={__name__}.Speaks"],
    ],
    ids=["normalisers", "in workers", "lives", "masks", "late rewards", "nested actions"],
)
def test_resuming_is_exact(options):
    assert resumes_exactly(*SHORT, *(f"--model.{option}" for option in options))


class Speaks(Echo):
    action_space = NESTED

    def heard(self, action):
        return action["say"]


class Far(Echo):
    observation_space = spaces.Box(0, 2000, (1,))

    def show(self):
        return 1000 + 100 * super().show()


def test_a_wrappers_statistics_are_saved_and_frozen():
    options = [
        "--model.env_wrappers=[gymnasium.wrappers.NormalizeObservation]",
        "--model.policy.normalize_observations=false",
    ]
    options += ["--model.total_timesteps=6000", "--model.gamma=0", "--model.learning_rate=0.01"]
    agent = lightning_rl.load(fit("run", *SHORT, f"--model.env={__name__}.Far", *options), trust=True)
    assert results("run")["metrics"]["test/return"] == agent.model.results()["metrics"]["test/return"] == 4
    env = agent.make_env()
    seen = {round(float(env.reset(seed=seed)[0][0]), 4) for seed in range(30)}
    assert sorted(seen) == pytest.approx([-1.22, 0, 1.22], abs=0.1)


# Masks


class Guarded(Echo):
    """The sign's successor is illegal, and would pay more."""

    def legal(self):
        return np.arange(3) != (self.sign + 1) % 3

    def heard(self, action):
        assert self.legal()[action], "an illegal action"
        return action


class MaskInInfo(Guarded):
    def info(self):
        return {"action_mask": self.legal().astype(np.int8)}


class MaskByMethod(Guarded):
    def action_masks(self):
        return self.legal().tolist()


@pytest.mark.parametrize("env", [MaskInInfo, MaskByMethod])
@pytest.mark.parametrize(
    "algorithm", [PPO, partial(DQN, learning_starts=100), QLearning, partial(MADDPG, learning_starts=100)]
)
def test_a_mask_beside_the_observation_holds_in_training_evaluation_and_predict(env, algorithm, capsys):
    evaluation = Evaluation(episodes=32, deterministic=False)
    model = train(
        algorithm(env, total_timesteps=512, evaluation=evaluation, env_wrappers=[wrappers.RecordEpisodeStatistics])
    )
    assert model.results()["metrics"]["test/length"] == 4
    agent = Agent(model)
    assert [agent.predict([0.0], action_masks=np.eye(3)[only])[0] for only in range(3)] == [0, 1, 2]
    agent.predict([0.0])
    assert "Give predict its action_masks" in capsys.readouterr().err


def test_a_q_target_maximises_over_the_next_masks_actions():
    class Toll(Echo):
        observation_space = spaces.Discrete(3)

        def show(self):
            return self.time

        def info(self):
            return {"action_mask": [[1, 0, 0], [0, 1, 1], [1, 1, 1]][self.time]}

        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, -1.0 - action, *rest

    options = {"n_steps": 1, "gamma": 1, "exploration_final_eps": 1, "target_update_interval": 64, "learning_starts": 0}
    model = train(DQN(partial(Toll, length=2), **options, **QUICK))
    assert model.networks[0].action_values(torch.tensor([0])).q[0, 0].item() == pytest.approx(-3, abs=0.05)


# Several agents


class Bonus(ParallelEnv):
    """The sower acts once and leaves. Three steps on, it is paid 1 if it chose 2. Its mask forbids 0."""

    possible_agents = ("sower", "reaper")

    def observation_space(self, agent):
        return spaces.Discrete(5)

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return dict.fromkeys(self.agents, 0), {"sower": {"action_mask": np.array([0, 1, 1])}, "reaper": {}}

    def step(self, actions):
        assert actions.get("sower") != 0
        self.sown, self.time = actions.get("sower", getattr(self, "sown", None)), self.time + 1
        self.agents = ["reaper"] * (self.time < 4)
        rewards = {"sower": float(self.time == 4 and self.sown == 2), "reaper": 0.0}
        return dict.fromkeys(actions, self.time), rewards, {name: name not in self.agents for name in actions}, {}, {}


@pytest.mark.parametrize(
    "algorithm",
    [
        PPO,
        partial(A2C, n_steps=3, learning_rate=0.01),
        partial(DQN, train_freq=1, gradient_steps=1, learning_starts=64),
    ],
)
def test_a_late_reward_is_credited_to_the_agents_last_step(algorithm):
    model = algorithm(Bonus, **QUICK)
    assert score(model) == 0.5
    if isinstance(policy := model.policies["sower"], QNetwork):
        assert policy.action_values(torch.tensor([0])).q[0, 1:].tolist() == pytest.approx([0, 1], abs=0.05)


# Batched tasks and texts


class Careless(SingleAgentBatch):
    state_names, copies = ("signs",), False

    def __init__(self, n_envs):
        super().__init__(n_envs, spaces.Discrete(3), spaces.Discrete(3))
        self.signs, self.paid = np.zeros(n_envs, np.int64), np.zeros(n_envs)

    def begin(self, rows):
        return self.signs[rows]

    def advance(self, actions):
        self.paid[:], self.signs[:] = actions == self.signs, self.rng.integers(3, size=self.n_envs)
        if self.copies:
            return self.signs.copy(), self.paid.copy(), self.signs == 0, self.signs < 0, {}
        actions[:] = 0
        return self.signs, self.paid, self.signs == 0, self.signs < 0, {}


class Careful(Careless):
    copies = True


def test_a_batch_may_go_on_changing_its_arrays():
    assert same_weights(*(fit(name, *SHORT, f"--model.env={__name__}.{name}") for name in ("Careless", "Careful")))


class Ticker(gymnasium.Env):
    observation_space, action_space = choice_game_space(), spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        return {"text": f"ticket {seed}", "choices": ("on",)}, {}

    def step(self, action):
        return {"text": "over", "choices": ()}, 0.0, True, False, {}


def test_a_checkpoint_holds_only_the_texts_that_its_arrays_name():
    args = ["--model=DRRN", f"--model.env={__name__}.Ticker", "--model.buffer_size=64", "--model.learning_starts=64"]
    assert resumes_exactly(*args, *SHORT[1:], "--model.gradient_steps=1")
    (rank,) = get_state(read_checkpoint(LAST))["ranks"]
    assert 64 <= len(rank["texts"]) <= 64 + 8 + 3


# Environments as objects


@pytest.mark.parametrize("given", [lambda: gymnasium.make("Chain-v0"), lambda: lambda: Echo(2), lambda: echo()])
def test_an_object_trains_and_is_asked_for_again_by_load(given):
    model = train(ppo(env := given(), gamma=0.9), callbacks=RunRecorder("run"), enable_checkpointing=True)
    with pytest.raises(InputError, match=r"load\(path, env=\.\.\.\)"):
        lightning_rl.load(LAST)
    agent = lightning_rl.load(LAST, env=env)
    assert agent.model.results() == model.results()
    assert agent.predict(agent.make_env().reset(seed=0)[0])[0] in agent.make_env().action_space
    assert not hasattr(getattr(env, "unwrapped", None), "state")  # the caller's was never reset
    train(resumed := ppo(env, gamma=0.9, total_timesteps=3328), callbacks=RunRecorder(), enable_checkpointing=True)
    assert resumed.clock.env_steps == 3328


def test_a_lambda_reaches_the_workers():
    assert same_weights(
        *(train((torch.manual_seed(0), ppo(lambda: Echo(3), n_workers=n, total_timesteps=256))[1]) for n in (0, 2))
    )


def test_a_vector_env_and_sb3s_way_to_train_get_advice():
    with pytest.raises(InputError, match="n_envs"):
        PPO(gymnasium.make_vec("CartPole-v1", 2))
    for algorithm in (PPO, DQN, QLearning):
        with pytest.raises(InputError, match=r"Trainer\(\)\.fit"):
            algorithm("CartPole-v1").learn(total_timesteps=1000)


def test_an_agent_leaves_a_model_in_training_as_it_was():
    class Peek(Callback):
        def on_after_backward(self, trainer, model):
            Agent(model, seed=0).predict(np.zeros(4), deterministic=False)

    def run(*callbacks):
        torch.manual_seed(0)
        options = {"policy": partial(QNetwork, encoder=Noisy), "learning_starts": 32, "gradient_steps": 1}
        return train(DQN("CartPole-v1", **options, **QUICK | {"total_timesteps": 256}), callbacks=list(callbacks))

    assert same_weights(run(Peek()), run())


def test_sb3s_settings_mean_what_they_do_there():
    assert PPO("CartPole-v1", n_steps=4, batch_size=64).minibatch_size == 32
    assert DQN("CartPole-v1", n_envs=3, train_freq=5, gradient_steps=-1).updates_per_round == 15


# Curricula


class Corridor(Echo):
    def info(self):
        return {"success": self.length <= 6}


def staged(trigger):
    return [
        *SHORT,
        f"--model.env={__name__}.Corridor",
        f"--model.env_kwargs.length={{curriculum: [2, 4, 8, 16], {trigger}}}",
    ]


def test_a_curriculum_by_steps_is_logged_and_resumed_and_evaluation_keeps_the_last_stage():
    assert resumes_exactly(*staged("steps: [256, 512, 1024]"))
    columns = [
        [float(row[name]) for name in ("curriculum/length", "train/length", "val/length")] for row in rows("run")
    ]
    assert columns == [[1, 2, 16], [2, 4, 16], [2, 8, 16], [3, 8, 16]]
    assert results("run")["metrics"]["test/length"] == 16


def test_a_curriculum_by_success_stays_where_the_agent_fails():
    assert resumes_exactly(*staged("success: 0.9, episodes: 60"))
    assert [row["curriculum/length"] for row in rows("run")] == ["1", "2", "2", "2"]


def test_a_curriculum_that_cannot_work_is_refused():
    with pytest.raises(RunError, match="needs info"):
        train(ppo(Echo, env_kwargs={"length": {"curriculum": [1, 2], "success": 0.5}}))
    with pytest.raises(InputError, match="does not fit the spaces of stage 0"):
        ppo("Masked-v0", env_kwargs={"n": {"curriculum": [8, 9], "steps": 5}})
    with pytest.raises(InputError, match="either steps"):
        ppo(Echo, env_kwargs={"length": {"curriculum": [1, 2]}})


# Files


STORY = ":: Start\n[[Left]]\n[[Right]]\n\n:: Left [reward:1]\nYes.\n\n:: Right\nNo.\n"
TELL = [*SHORT, "--model.env=lightning_rl/Story-v0", "--model.env_kwargs.path=tale.twee"]


def test_a_run_finds_its_file_from_anywhere_and_refuses_a_changed_one(capsys):
    (story := Path("tale.twee").absolute()).write_text(STORY)
    last = fit("run", *TELL).absolute()
    Path("elsewhere").mkdir()
    os.chdir("elsewhere")
    assert main(["fit", f"--ckpt_path={last}", "--model.total_timesteps=1088"]) == 0
    story.write_text(STORY.replace("reward:1", "reward:2"))
    assert main(["fit", f"--ckpt_path={last}", "--model.total_timesteps=1152"]) == 2
    assert f"{story} has changed" in capsys.readouterr().err
    Path("moved.twee").write_text(STORY)
    assert (
        main(["fit", f"--ckpt_path={last}", "--model.total_timesteps=1152", "--model.env_kwargs.path=moved.twee"]) == 0
    )


def test_a_sweep_refuses_to_count_runs_on_a_file_that_has_changed(capsys):
    Path("tale.twee").write_text(STORY)
    fit("sweep/seed_0", *TELL)
    sweep = ["sweep", *TELL, "--trainer.accelerator=cpu", "--seeds", "0", "--run_dir=sweep"]
    assert main(sweep) == 0
    Path("tale.twee").write_text(STORY + "More.\n")
    assert main(sweep) == 2
    assert "tale.twee has changed" in capsys.readouterr().err


def test_metrics_that_a_spreadsheet_has_garbled_are_refused_and_kept(capsys):
    fit("run", *SHORT, "--model.env=CartPole-v1")
    saved = Path("run/metrics.csv").read_text().replace(",", ";").replace(".", ",")
    Path("run/metrics.csv").write_text(saved)
    assert main(["fit", f"--ckpt_path={LAST}", "--model.total_timesteps=2048"]) == main(["report", "run"]) == 2
    assert capsys.readouterr().err.count("spreadsheet") == 2
    assert Path("run/metrics.csv").read_text() == saved
    assert Path("run/results.json").exists()


def test_a_run_that_goes_on_keeps_no_stale_report():
    fit("run", *SHORT, "--model.env=CartPole-v1")
    Path("run/report.html").write_text("old")
    assert main(["fit", f"--ckpt_path={LAST}", "--model.total_timesteps=2048"]) == 0
    assert not Path("run/report.html").exists()


def test_without_checkpointing_there_is_no_folder_unless_one_is_named(capsys):
    args = ["fit", *SHORT, "--model.env=CartPole-v1", "--trainer.enable_checkpointing=false"]
    assert main(args) == 0
    assert "test/return" in capsys.readouterr().out
    assert not list(Path().iterdir())
    assert main([*args, "--run_dir=run"]) == 0
    assert (len(rows("run")), Path("run/checkpoints").exists()) == (4, False)
