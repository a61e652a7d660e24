"""Runs that are played from tapes, against the same runs in plain PyTorch."""

import pickle
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from pytorch_lightning.callbacks import LambdaCallback

from lightning_rl import A2C, DQN, PPO, Schedule
from lightning_rl.data.evaluation import Evaluation
from lightning_rl.envs.single_agent import SingleAgentBatch
from lightning_rl.networks import ActorCritic, QNetwork
from lightning_rl.tapes import Tape
from tests.helpers import Noisy, same_weights, train, weights
from tests.toys import ACTIONS, OBSERVATIONS

# Adam would blow a rounding error in a gradient near zero up to a whole step.
SHARED = {"optimizer_class": torch.optim.SGD, "learning_rate": 0.05, "n_envs": 4, "total_timesteps": 128}
SHARED |= {"env": "CartPole-v1", "log_interval": 32, "evaluation": Evaluation(episodes=1, validations=0)}
ppo = partial(PPO, n_steps=8, batch_size=16, n_epochs=2, **SHARED)
a2c = partial(A2C, **SHARED)
dqn = partial(DQN, learning_starts=16, batch_size=8, target_update_interval=32, exploration_fraction=1.0, **SHARED)
PARTICLES = {"env": "lightning_rl.tasks.particles.parallel_env", "n_steps": 25, "batch_size": 50}
RUNS = {
    "schedules": partial(ppo, clip_range=Schedule(0.01, 0.0), ent_coef=Schedule(0.0, 1.0)),
    "uneven_minibatches": partial(ppo, batch_size=12, target_kl=1e-4),
    "absent_agents": partial(ppo, vectorized=True, total_timesteps=256),
    "masks": partial(ppo, env="Masked-v0"),
    "gru": partial(ppo, policy=partial(ActorCritic, memory="gru"), total_timesteps=256),
    "lstm": partial(ppo, policy=partial(ActorCritic, memory="lstm"), total_timesteps=256),
    "central_critic": partial(ppo, policy=partial(ActorCritic, memory="gru", central_critic="state"), **PARTICLES),
    "factors": partial(ppo, policy=partial(ActorCritic, action_factors=(5, 10), activation="silu"), **PARTICLES),
    "a2c": partial(a2c, env="Counter-v0"),
    "one_step": partial(a2c, n_steps=1),
    "time_limits": partial(a2c, env_kwargs={"max_episode_steps": 7}),
    "a2c_gru": partial(a2c, policy=partial(ActorCritic, memory="gru")),
    "dqn": dqn,
    "dueling": partial(dqn, env="Masked-v0", policy=partial(QNetwork, dueling=True), normalize_rewards=True),
    **{f"{kind}_actions": partial(a2c, env="Match-v0", env_kwargs={"action": kind}) for kind in ACTIONS},
    **{
        f"{kind}_observations": partial(a2c, env="Match-v0", env_kwargs={"observation": kind})
        for kind in OBSERVATIONS
        if not kind.startswith("channels")
    },
}


@pytest.fixture
def plays(monkeypatch):
    """How often a tape has been played for acting, and for an update."""
    counts, play = {"acting": 0, "update": 0}, Tape.play

    def counting(tape):
        counts["update" if torch.is_grad_enabled() else "acting"] += 1
        play(tape)

    monkeypatch.setattr(Tape, "play", counting)
    return counts


def taped_and_plain(make, **trainer_options):
    models = []
    for compile in (None, False):
        torch.manual_seed(0)
        models.append(train(make(compile=compile), **trainer_options))
    return models


@pytest.mark.parametrize("name", RUNS)
def test_a_taped_run_ends_with_the_plain_ones_weights_and_losses(name, plays):
    taped, plain = taped_and_plain(RUNS[name])
    assert plays["acting"] == taped.clock.env_steps // taped.n_envs
    assert plays["update"] > 0
    torch.testing.assert_close(weights(taped), weights(plain), atol=1e-5, rtol=1e-4)
    losses = [{name: x for name, x in run.rows.latest.items() if name.startswith("loss/")} for run in (taped, plain)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3, abs=1e-5)


def test_unlike_groups_act_from_tapes(plays):
    taped, plain = taped_and_plain(partial(ppo, env="tests.toys.Relay", policy=partial(ActorCritic, memory="gru")))
    assert plays == {"acting": 2 * 32, "update": 0}
    torch.testing.assert_close(weights(taped), weights(plain), atol=1e-5, rtol=1e-4)


CHANGES = {
    "coefficient": lambda model: setattr(model, "vf_coef", 0.0),
    "replaced_method": lambda model: setattr(model, "loss", lambda *args: A2C.loss(model, *args)),
    "schedule": lambda model: model.schedules.update(ent_coef=Schedule(5.0, 5.0)),
    "new_memory": lambda model: setattr(bias := model.networks[0].actor[-1].bias, "data", bias + torch.tensor([3, 0])),
    "new_layer": lambda model: model.networks[0].actor.__setitem__(1, torch.nn.ReLU()),
    "forward_hook": lambda model: model.networks[0].actor.register_forward_hook(lambda _, __, output: 3 * output),
    "gradient_hook": lambda model: model.networks[0].critic[0].weight.register_hook(torch.neg),
}


@pytest.mark.parametrize("name", CHANGES)
def test_what_a_callback_changes_midway_takes_effect(name):
    def change(trainer, model, *_):
        if model.clock.env_steps == 64:
            CHANGES[name](model)

    taped, plain = taped_and_plain(ppo, callbacks=[LambdaCallback(on_train_batch_start=change)])
    torch.testing.assert_close(weights(taped), weights(plain), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("kind", [np.float64, torch.tensor])
def test_a_setting_that_a_callback_anneals_may_be_of_any_type(kind):
    anneal = LambdaCallback(
        on_train_batch_start=lambda _, model, *__: setattr(model, "vf_coef", kind(1 - model.clock.progress))
    )
    taped, plain = taped_and_plain(ppo, callbacks=[anneal])
    torch.testing.assert_close(weights(taped), weights(plain), atol=1e-5, rtol=1e-4)


class Careless(SingleAgentBatch):
    """Its steps give their keys in another order than its resets, and other dtypes."""

    state_names = ()

    def __init__(self, n_envs):
        parts = {"a": spaces.Box(-9, 9, (1,)), "b": spaces.Box(-9, 9, (1,)), "c": spaces.Box(0, 1, (1,), bool)}
        super().__init__(n_envs, spaces.Dict(parts), spaces.Discrete(2))

    def begin(self, rows):
        zeros = np.zeros((len(rows), 1), int)
        return {"a": zeros, "b": zeros, "c": zeros > 0}

    def advance(self, actions):
        a, b = self.rng.random((2, self.n_envs, 1), np.float32)
        parts = [("a", a), ("b", -b), ("c", a > b)][:: self.rng.choice([1, -1])]
        return dict(parts), actions * 1.0, a[:, 0] > 0.7, np.zeros(self.n_envs, bool), {}


def test_a_batch_may_change_the_order_of_its_keys_and_its_dtypes():
    taped, plain = taped_and_plain(partial(ppo, env=f"{__name__}.Careless"))
    torch.testing.assert_close(weights(taped), weights(plain), atol=1e-5, rtol=1e-4)


def test_a_fitted_model_can_be_pickled():
    model = train(dqn())
    assert same_weights(model, pickle.loads(pickle.dumps(model)))


class Subclass(A2C):
    pass


class OwnOptimizer(torch.optim.SGD):
    pass


@pytest.mark.parametrize(
    "make",
    [
        partial(Subclass, **SHARED),
        partial(a2c, optimizer_class=OwnOptimizer),
        partial(a2c, policy=partial(ActorCritic, encoder=Noisy)),
    ],
)
def test_a_users_own_code_is_never_taped(make, plays):
    assert same_weights(*taped_and_plain(make))
    assert plays == {"acting": 0, "update": 0}
