"""An exported agent acts as `predict` does."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector.utils import iterate

from lightning_rl import PPO, Agent, export, load
from lightning_rl.cli.main import main
from lightning_rl.envs.trees import leaves, map_tree
from lightning_rl.envs.words import words_of
from lightning_rl.errors import InputError
from lightning_rl.networks import ActorCritic, Encoder
from tests.helpers import ROOT, fit

QUICK = "--model.total_timesteps=512 --model.evaluation.episodes=1 --model.evaluation.validations=0"
POLE, SWING = "--model.env=CartPole-v1", "--model.env=Pendulum-v1 --model.learning_starts=480"
STORY = "--config=story_drrn --model.learning_starts=256"
CASES = {
    **{name: f"--model=PPO {POLE} --model.policy.memory={name}" for name in ("gru", "lstm", "lru", "transformer")},
    "ppo": "--model=PPO --model.env=Pendulum-v1",
    "a2c": "--model=A2C --model.env=tests.test_export.Mixed",
    "dqn": f"--model=DQN {POLE} --model.policy.memory=gru --model.policy.dueling=true",
    "sac": f"--model=SAC {SWING}",
    "td3": f"--model=TD3 {SWING}",
    "q_learning": "--model=QLearning --model.env=FrozenLake-v1",
    "bc": "--model=BC --model.env=tests.toys.Cue --model.teacher=env",
    "side_mask": "--model=PPO --model.env=Taxi-v4",
    "drrn": STORY,
    "drrn_gru": f"{STORY} --model.policy.text.encoder=gru --model.policy.text.interaction=mlp",
    "babyai": "--config=babyai_goto_local --model.n_envs=4 --model.batch_size=64",
}
N_ROWS, N_STEPS = 100, 10


class Mixed(gymnasium.Env):
    observation_space = spaces.Dict(
        image=spaces.Box(0, 255, (12, 12, 3), np.uint8),
        parts=spaces.Tuple((spaces.Discrete(3, start=-1), spaces.MultiBinary(2))),
    )
    action_space = spaces.Dict(
        push=spaces.Box(np.float32([2, -9]), np.float32([3, 0])),
        keys=spaces.Tuple((spaces.Discrete(3, start=5), spaces.MultiDiscrete([2, 4]))),
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), float(action["push"][0]), self.np_random.random() < 0.1, False, {}


def trained(options):
    """With weights shaken, so that the actions vary."""
    agent = load(fit("run", *options.split(), *QUICK.split()), trust=True)
    with torch.no_grad():
        for weight in agent.model.networks.parameters():
            weight += 0.1 * torch.randn_like(weight)
    return agent


def random_play(env, n_steps):
    seen, info = env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(n_steps):
        yield seen, info.get("action_mask")
        seen, _, *ends, info = env.step(env.action_space.sample())
        seen, info = env.reset() if any(ends) else (seen, info)


def padded(rows):
    width = max(1, *map(len, rows))
    return np.array([[*row, *[-1] * (width - len(row))] for row in rows])


def as_inputs(about, seen, masks):
    inputs = {} if masks[0] is None else {"action_mask": np.array(masks, bool)}
    for name, entry in about["inputs"].items():
        values = seen
        for key in name.split(".")[1:]:
            values = [value[int(key) if key.isdigit() else key] for value in values]
        if (known := about["vocabulary"].get(name)) is not None:
            most = max(map(len, values))
            texts = (
                [text for own in values for text in (*own, *[""] * (most - len(own)))] if "choices" in name else values
            )
            inputs[name] = padded([[known[word] for word in words_of(text) if word in known] for text in texts])
            if "choices" in name:
                inputs[name] = inputs[name].reshape(len(values), most, -1)
                inputs["action_mask"] = np.arange(most) < np.array([[len(own)] for own in values])
        elif name.startswith("observation"):
            inputs[name] = np.array(values, entry["dtype"])
    return inputs


def runner(path, about):
    if path.endswith(".onnx"):
        return partial(onnxruntime.InferenceSession(path).run, None)
    program = torch.export.load(path).module()
    return lambda inputs: [x.numpy() for x in program(*(torch.tensor(inputs[name]) for name in about["inputs"]))]


@pytest.mark.parametrize(
    ("name", "path"),
    [*((name, "agent.onnx") for name in CASES), *((name, "agent.pt2") for name in ("a2c", "lstm", "drrn"))],
)
@pytest.mark.usual("ppo-*onnx", "gru-*onnx", "sac-*onnx", "drrn-*pt2")
def test_it_gives_predict_s_actions_on_a_thousand_observations(name, path):
    agent = trained(CASES[name])
    assert export(agent, path) == [Path(path)]
    about = json.loads(Path(f"{path}.json").read_text())
    run, play, states, distinct = (
        runner(path, about),
        random_play(agent.make_env(), N_ROWS * N_STEPS),
        [None] * N_ROWS,
        set(),
    )
    memory = (
        {"memory": np.zeros((N_ROWS, about["inputs"]["memory"]["shape"][1]), np.float32)}
        if "memory" in about["inputs"]
        else {}
    )
    for _ in range(N_STEPS):
        seen, masks = zip(*(next(play) for _ in range(N_ROWS)), strict=True)
        outputs = run(as_inputs(about, seen, masks) | memory)
        memory = memory and {"memory": outputs.pop()}
        for row in range(N_ROWS):
            action, states[row] = agent.predict(seen[row], states[row], action_masks=masks[row])
            for own, theirs in zip(leaves(action), outputs, strict=True):
                np.testing.assert_allclose(theirs[row], own, atol=1e-4, strict=True)
                distinct.add(own.tobytes())
    assert len(distinct) > 1


def test_each_kind_of_agent_gets_a_file_that_needs_no_torch():
    last = fit("run", "--config=mpe_speaker_listener", *QUICK.split())
    assert main(["export", f"--ckpt_path={last}", "--out=team.onnx"]) == 0
    agent = load(last)
    seen = {
        name: np.random.default_rng(0).normal(size=(1000, *group.observation_space.shape)).astype(np.float32)
        for group in agent.model.groups.values()
        for name in group.agents
    }
    np.savez("seen.npz", **seen)
    script = """
import glob, json, sys, numpy, onnxruntime
sys.modules["torch"] = None
from lightning_rl.envs.words import words_of
for path in glob.glob("team.*.onnx"):
    (name,) = json.load(open(path + ".json"))["agents"]
    numpy.save(name, onnxruntime.InferenceSession(path).run(None, {"observation": numpy.load("seen.npz")[name]})[0])
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    for name, actions in agent.predict_batch(seen)[0].items():
        np.testing.assert_allclose(np.load(f"{name}.npy"), actions, atol=1e-4)


class Counting(Encoder):
    def __init__(self, space):
        super().__init__()
        self.n_features = space.shape[0]

    def forward(self, observation):
        return observation.reshape(len(observation), -1)


class Branching(Counting):
    def forward(self, observation):
        return observation if observation.sum() > 0 else -observation


def with_encoder(encoder):
    return Agent(PPO("CartPole-v1", policy=lambda *both: ActorCritic(*both, encoder=encoder)))


def test_a_network_that_fixes_the_rows_needs_a_batch_size():
    with pytest.raises(InputError, match="give a batch_size"):
        export(agent := with_encoder(Counting), "agent.pt2")
    export(agent, "agent.pt2", batch_size=1)
    assert torch.export.load("agent.pt2").module()(torch.ones(1, 4))[0] == agent.predict(np.ones(4))[0]


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: with_encoder(Branching), "Branching"),
        (
            lambda: trained("--model=PPO --model.env=lightning_rl/Story-v0 --model.policy.text.interaction=match"),
            "match",
        ),
        (lambda: trained(f"{STORY} --model.policy.text.vocabulary_size=8"), "full vocabulary"),
        (
            lambda: trained(f"--model=PPO {POLE} --model.env_wrappers=[gymnasium.wrappers.NormalizeObservation]"),
            "NormalizeObs",
        ),
        (lambda: load(ROOT / "tests/fixtures/format_1/home_dqn/checkpoints/last.ckpt"), "as text"),
    ],
)
def test_what_cannot_be_exported_is_named(make, named):
    with pytest.raises(InputError, match=named):
        export(make(), "agent.onnx")
    assert not list(Path().glob("*agent*"))


@pytest.mark.parametrize("name", ["gru", "a2c", "side_mask", "drrn"])
def test_predict_batch_acts_as_predict_does_in_each_copy(name):
    agent = trained(CASES[name])
    envs, alone = gymnasium.vector.SyncVectorEnv([agent.make_env] * 3), [None] * 3
    (seen, infos), state = envs.reset(seed=0), None
    starts = ended = np.zeros(3, bool)
    for _ in range(60):
        actions, state = agent.predict_batch(seen, state, starts, action_masks=(masks := infos.get("action_mask")))
        each = zip(iterate(envs.observation_space, seen), iterate(envs.action_space, actions), strict=True)
        for row, (own, action) in enumerate(each):
            if not ended[row]:
                mask = None if masks is None else masks[row]
                expected, alone[row] = agent.predict(own, None if starts[row] else alone[row], action_masks=mask)
                map_tree(partial(np.testing.assert_allclose, atol=1e-5), action, expected)
        seen, _, terminated, truncated, infos = envs.step(actions)
        starts, ended = ended, terminated | truncated


def test_predict_batch_names_what_is_wrong():
    agent = Agent(PPO("CartPole-v1", policy=lambda *both: ActorCritic(*both, memory="gru")))
    _, state = agent.predict_batch(np.zeros((3, 4)))
    for args, named in [
        ((np.zeros(4),), "no axis for the batch"),
        ((np.zeros((3, 4)), state), "Give predict_batch episode_start"),
        ((np.zeros((3, 4)), state, [True]), "episode_start has the shape"),
        ((np.zeros((2, 4)), state, [True, False]), "state has the shape"),
    ]:
        with pytest.raises(InputError, match=named):
            agent.predict_batch(*args)
