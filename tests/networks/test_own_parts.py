"""A user's memory, text encoder and head, given by `class_path`."""

import torch
from torch import nn

import lightning_rl
from lightning_rl.cli.main import main
from lightning_rl.networks import Head, Memory, TextEncoder
from lightning_rl.networks.distributions import Categorical
from tests.helpers import QUICK_TEST, SignalAt, callback, fit, results, same_weights


class Trace(Memory):
    def __init__(self, n_inputs, size, decay: float = 0.5):
        super().__init__(n_inputs, size)
        self.decay, self.layer = decay, nn.Linear(n_inputs, size)

    def step(self, inputs, state):
        state = self.decay * state + self.layer(inputs).tanh()
        return state, state


class Letters(TextEncoder):
    def __init__(self, width, letters: str = "abc"):
        super().__init__()
        self.letters, self.layer = letters, nn.Linear(len(letters), width)

    def forward(self, sentences):
        return self.layer(torch.tensor([[text.count(letter) for letter in self.letters] for text in sentences]).float())


class Reversed(Head):
    def __init__(self, action_space, sharpness: float = 1.0):
        super().__init__()
        self.n_outputs, self.sharpness = int(action_space.n), sharpness

    def forward(self, outputs, legal):
        return Categorical(self.sharpness * outputs)

    def for_env(self, action):
        return self.n_outputs - 1 - action


def trains_resumes_and_loads(*options):
    args = ["--model=PPO", "--model.n_steps=16", "--model.n_epochs=4", "--model.total_timesteps=4096", *QUICK_TEST]
    args += ["--model.learning_rate=0.01", *(f"--model.{option}" for option in options)]
    assert main(["fit", *args, "--run_dir=run", callback(SignalAt, step=3000)]) == 143
    assert main(["fit", "--ckpt_path=run/checkpoints/last.ckpt", "--trust"]) == 0
    last = fit("unbroken", *args)
    assert same_weights("run/checkpoints/last.ckpt", last)
    return lightning_rl.load(last, trust=True).model.networks[0], results("run")["metrics"]["test/return"]


def test_a_memory():
    options = (f"policy.memory={__name__}.Trace", "policy.memory.decay=0.9", "policy.memory_size=8")
    policy, score = trains_resumes_and_loads("env=tests.toys.Relay", *options)
    assert (policy.memory.decay, policy.memory.size, score) == (0.9, 8, 1)


def test_a_text_encoder():
    options = (f"policy.text.encoder={__name__}.Letters", "policy.text.encoder.letters=rbn", "policy.text.width=8")
    policy, score = trains_resumes_and_loads("env=tests.toys.Doors", *options)
    assert (policy.scorer.encoder.letters, score) == ("rbn", -2)


def test_a_head():
    policy, score = trains_resumes_and_loads(
        "env=Chain-v0", f"policy.head={__name__}.Reversed", "policy.head.sharpness=2"
    )
    assert (policy.head.sharpness, score) == (2, 1)
