from functools import partial

import pytest
import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import EarlyStopping
from pytorch_lightning.loggers import CSVLogger
from torch.utils.data import IterableDataset

import lightning_rl
from lightning_rl import A2C, DQN, DRRN, MADDPG, PPO, SAC, TD3, QLearning, Schedule
from lightning_rl.data.evaluation import Evaluation
from lightning_rl.errors import InputError, RunError
from lightning_rl.networks import ActorCritic, QNetwork, SACPolicy, TD3Policy
from tests.helpers import Noisy, quiet_trainer, same_weights, train, weights

NO_VALIDATION = Evaluation(episodes=2, validations=0)
SMALL = {"env": "CartPole-v1", "n_envs": 2, "total_timesteps": 128, "evaluation": NO_VALIDATION}
ROBOT = {"env": "Pendulum-v1", "learning_starts": 16, "batch_size": 8, "total_timesteps": 96}
BASES = {
    SAC: ROBOT | {"policy": partial(SACPolicy, net_arch=(8,))},
    TD3: ROBOT | {"policy": partial(TD3Policy, net_arch=(8,))},
    QLearning: {"policy": partial(QNetwork, net_arch=(8,)), "optimizer_class": torch.optim.Adam},
    PPO: {
        "n_steps": 16,
        "batch_size": 16,
        "n_epochs": 2,
        "learning_rate": 0.01,
        "policy": partial(ActorCritic, memory="gru"),
    },
    A2C: {"policy": partial(ActorCritic, memory="gru")},
    DRRN: {"learning_rate": 0.02, "learning_starts": 16, "batch_size": 8, "target_update_interval": 32},
    MADDPG: {"policy": ActorCritic, "learning_rate": 0.02, "learning_starts": 16, "batch_size": 8},
    DQN: {
        "learning_rate": 0.02,
        "learning_starts": 16,
        "batch_size": 8,
        "target_update_interval": 32,
        "exploration_fraction": 0.8,
    },
}
CHANGES = {
    "env": "Acrobot-v1",
    "env_kwargs": {"sutton_barto_reward": True},
    "env_wrappers": [{"class_path": "gymnasium.wrappers.TimeLimit", "init_args": {"max_episode_steps": 3}}],
    "n_envs": 4,
    "total_timesteps": 256,
    "learning_rate": Schedule(0.01, 0.001),
    "gamma": 0.5,
    "max_grad_norm": 1e-6,
    "optimizer_class": torch.optim.RMSprop,
    "optimizer_kwargs": {"eps": 0.1},
    "n_steps": 32,
    "batch_size": 32,
    "n_epochs": 3,
    "gae_lambda": 0.1,
    "chunk_length": 2,
    "clip_range": 0.001,
    "ent_coef": 0.5,
    "vf_coef": 0.01,
    "target_kl": 1e-7,
    "buffer_size": 16,
    "learning_starts": 64,
    "train_freq": 2,
    "gradient_steps": 1,
    "target_update_interval": 24,
    "tau": 0.1,
    "temperature": 0.001,
    "epsilon": 0.9,
    "exploration_initial_eps": 0.2,
    "exploration_final_eps": 0.9,
    "exploration_fraction": 0.2,
    "target_entropy": 5.0,
    "action_noise": 0.5,
    "policy_delay": 3,
    "target_policy_noise": 0.01,
    "target_noise_clip": 0.01,
    "last_action_and_reward": True,
}
ROBOT_CHANGES = {"env": "MountainCarContinuous-v0", "env_kwargs": {"g": 5.0}, "gradient_steps": 2}
NOT_ABOUT_WEIGHTS = {"log_interval", "evaluation", "n_threads", "n_workers", "share_weights", "info_keywords"}
NOT_ABOUT_WEIGHTS |= {"test_temperature", "test_epsilon", "buffer_on_device"}
NOT_ABOUT_WEIGHTS |= {"compile", "vectorized", "loss_weights", "initial_weights", "sequence_length", "burn_in"}
"""Each has a test of its own."""


def small(algorithm, **changes):
    torch.manual_seed(0)
    return algorithm(**(SMALL | BASES[algorithm] | changes))


@pytest.mark.parametrize("algorithm", BASES)
@pytest.mark.usual("PPO", "DQN")
def test_every_hyperparameter_changes_the_result(algorithm):
    reference = train(small(algorithm))
    assert same_weights(reference, train(small(algorithm)))
    settings = reference.description["init_args"]
    policy = partial(BASES[algorithm].get("policy", QNetwork), activation="elu")
    changes = CHANGES | {"policy": policy} | (ROBOT_CHANGES if algorithm in (SAC, TD3) else {})
    for name in settings.keys() - NOT_ABOUT_WEIGHTS:
        value = not settings[name] if isinstance(settings[name], bool) else changes[name]
        assert not same_weights(reference, train(small(algorithm, **{name: value}))), name


@pytest.mark.parametrize("option", ["sequence_length", "burn_in"])
def test_the_shape_of_replayed_sequences_changes_the_result(option):
    recurrent = partial(small, DQN, policy=partial(QNetwork, memory="gru"))
    assert not same_weights(train(recurrent()), train(recurrent(**{option: 2})))


@pytest.mark.parametrize(("algorithm", "option"), [(DRRN, "test_temperature"), (QLearning, "test_epsilon")])
def test_the_tests_own_exploration_changes_its_actions_and_not_the_weights(algorithm, option):
    greedy, exploring = (train(small(algorithm, **{option: value})) for value in (0, 1))
    assert same_weights(greedy, exploring)

    def actions(model):
        agent = lightning_rl.Agent(model, seed=0)
        return {int(agent.predict([0.0, 0, 0, 0], deterministic=False)[0]) for _ in range(100)}

    assert (len(actions(greedy)), len(actions(exploring))) == (1, 2)


@pytest.mark.parametrize("algorithm", [each for each in BASES if each is not QLearning])  # one row is no batch to norm
def test_evaluating_and_logging_do_not_touch_training(algorithm):
    options = {"policy": partial(BASES[algorithm].get("policy", QNetwork), encoder=Noisy, normalize_observations=True)}
    watched = small(algorithm, **options, evaluation=Evaluation(validation_episodes=2, deterministic=False))
    assert same_weights(train(watched), train(small(algorithm, **options, log_interval=1000)))
    assert "val/return" in watched.rows.latest


@pytest.mark.parametrize("memory", [None, "gru", "lstm", "transformer", "lru"])
@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", "tests.toys.Relay"])
def test_before_the_first_update_every_ratio_is_one(env, memory):
    deviations = []

    class Probe(PPO):
        def learn(self, experience):
            self.updates_before = self.trainer.global_step
            super().learn(experience)

        def loss(self, batch, prediction, targets):
            if self.trainer.global_step == self.updates_before:
                deviation = prediction.distribution.log_prob(batch.action) - targets.log_prob
                deviations.append(deviation.abs().max().item())
            return super().loss(batch, prediction, targets)

    policy = partial(ActorCritic, memory=memory, normalize_observations=True)
    train(Probe(**(SMALL | BASES[PPO] | {"env": env, "policy": policy, "total_timesteps": 256})))
    assert len(deviations) >= 8
    assert max(deviations) < 1e-5


def test_each_rollout_is_collected_with_the_latest_weights():
    events = []

    class Probe(A2C):
        def learn(self, experience):
            events.append(self.collector.env.steps - self.clock.env_steps)
            super().learn(experience)

    model = train(Probe(**(SMALL | {"total_timesteps": 1000, "log_interval": 600})))
    assert events == [16] * 63
    assert isinstance(model.train_dataloader(), IterableDataset)


def test_a_target_update_copies_buffers():
    model = train(small(DQN, policy=partial(QNetwork, encoder=Noisy)))
    assert not same_weights(model.networks, model.target_networks)
    model.update_targets()
    assert same_weights(model.networks, model.target_networks)
    assert weights(model.target_networks)["0.encoder.layers.0.running_mean"].any()


def test_epsilon_falls_over_its_fraction_of_the_run():
    seen = {}

    class Watch(Callback):
        def on_train_epoch_start(self, trainer, model):
            model.prepare_to_act(testing=False)
            seen[model.clock.env_steps] = model.networks[0].epsilon

    options = {"total_timesteps": 160, "exploration_fraction": 0.5, "exploration_final_eps": 0.2, "learning_starts": 0}
    train(small(DQN, **options), callbacks=Watch())
    assert [seen[step] for step in (0, 40, 80, 152)] == pytest.approx([1.0, 0.6, 0.2, 0.2])


def test_a_plain_trainer_gets_a_run_folder_and_outlasts_1000_epochs(tmp_path, recwarn):
    trainer = Trainer(accelerator="cpu", devices=1, logger=CSVLogger("csv"))
    model = A2C("Forever-v0", n_envs=1, n_steps=1, total_timesteps=1005, log_interval=1, evaluation=NO_VALIDATION)
    trainer.fit(model)
    assert model.clock.env_steps == trainer.global_step == 1005
    assert same_weights(model, lightning_rl.load(trainer.checkpoint_callback.last_model_path).model)
    assert trainer.test(model, verbose=False) == [{"test/return": 8, "test/length": 8}]
    assert (tmp_path / "csv/lightning_logs/version_0/metrics.csv").read_text().count("\n") > 1005
    assert len(list(tmp_path.glob("logs/forever-v0_a2c/*/results.json"))) == 1
    assert not [warning for warning in recwarn if "max_epochs" in str(warning.message)]


def test_early_stopping_counts_validations():
    model = small(PPO, total_timesteps=3200, log_interval=32, evaluation=Evaluation(validation_episodes=2))
    train(model, callbacks=EarlyStopping("val/return", mode="max", min_delta=1e9, patience=2))
    assert model.clock.env_steps == 640


def test_the_thread_count_holds_only_while_training():
    during = []

    class Watch(Callback):
        def on_train_start(self, *_):
            during.append(torch.get_num_threads())

    train(small(A2C, n_threads=2), callbacks=Watch())
    assert (during, torch.get_num_threads()) == ([2], 1)


@pytest.mark.parametrize("algorithm", BASES)
def test_bf16_mixed_trains(algorithm):
    model = train(small(algorithm), precision="bf16-mixed")
    assert all(tensor.isfinite().all() for tensor in weights(model).values())
    assert not same_weights(model, train(small(algorithm)))


def test_divergence_stops_the_run():
    with pytest.raises(RunError, match="diverged"):
        train(small(A2C, learning_rate=1e30, optimizer_class=torch.optim.SGD, max_grad_norm=None))


def test_a_pairing_that_cannot_work_is_refused_before_training():
    with pytest.raises(InputError, match="DQN needs Discrete actions, not Box"):
        DQN("Pendulum-v1")
    with pytest.raises(InputError, match=r"precision cannot be 64-true"):
        quiet_trainer(precision="64-true").fit(small(PPO))
