"""Recurrent MAPPO in the particle world, here and in BenchMARL: `python -m benchmarks.marl LIBRARY SEED`.

Both step the same batched world. The actor is a GRU of 64 and two layers of 64, and the critic sees all observations.
"""

import sys
import tempfile
from typing import Any

import numpy as np
import torch

from benchmarks.contestants import time_fit
from benchmarks.rows import BUDGET
from benchmarks.stopwatch import Stopwatch, report
from lightning_rl.tasks.particles.world import EPISODE_STEPS, GROUP, ParticleWorld

N_ENVS, N_EPOCHS, N_MINIBATCHES, N_ROUNDS, RATE, GAMMA, LAMBDA = 128, 4, 2, 10, 3e-3, 0.9, 0.7
ROUND = N_ENVS * EPISODE_STEPS


def ours(seed: int, watch: Stopwatch) -> None:
    options = {
        "env": "lightning_rl.tasks.particles.parallel_env",
        "n_envs": N_ENVS,
        "total_timesteps": BUDGET,
    }
    options |= {"n_steps": EPISODE_STEPS, "chunk_length": EPISODE_STEPS, "batch_size": ROUND // N_MINIBATCHES}
    options |= {"n_epochs": N_EPOCHS, "learning_rate": RATE, "gamma": GAMMA, "gae_lambda": LAMBDA}
    options |= {"policy.memory": "gru", "policy.central_critic": "observations", "policy.normalize_observations": False}
    options |= {"env_kwargs.credit": "mover", "normalize_rewards": False, "max_grad_norm": 5}
    args = [f"--model.{name}={value}" for name, value in options.items()]
    time_fit(["--model=PPO", f"--seed_everything={seed}", "--trainer.accelerator=cpu", *args], watch)


def _torchrl_world(n_envs: int, seed: int) -> Any:
    from tensordict import TensorDict
    from torchrl.data import Categorical, Composite, Unbounded
    from torchrl.envs import EnvBase

    world = ParticleWorld(n_envs, credit="mover")
    world.seed(np.array([seed]))
    seats = (n_envs, world.n_agents)

    def spec(**leaves: Any) -> Any:
        return Composite(agents=Composite(leaves, shape=seats), shape=(n_envs,))

    def data(done: np.ndarray, **leaves: np.ndarray) -> Any:
        agents = TensorDict({name: torch.from_numpy(leaf).float() for name, leaf in leaves.items()}, seats)
        done_column = torch.from_numpy(done[:, None])
        flags = {"done": done_column, "truncated": done_column, "terminated": torch.zeros_like(done_column)}
        return TensorDict({"agents": agents, **flags}, (n_envs,))

    class Env(EnvBase):
        def __init__(self) -> None:
            super().__init__(batch_size=(n_envs,))
            self.observation_spec = spec(observation=Unbounded((*seats, *world.sight.shape)))
            self.full_action_spec = spec(action=Categorical(world.groups[GROUP].action_space.n, seats))
            self.full_reward_spec = spec(reward=Unbounded((*seats, 1)))
            flags = {
                name: Categorical(2, (n_envs, 1), dtype=torch.bool) for name in ("done", "terminated", "truncated")
            }
            self.full_done_spec = Composite(flags, shape=(n_envs,))

        def _reset(self, tensordict: Any) -> Any:  # all episodes end together
            return data(np.zeros(n_envs, bool), observation=world.reset(np.arange(n_envs))[GROUP].observation)

        def _step(self, tensordict: Any) -> Any:
            step = world.step({GROUP: tensordict["agents", "action"].numpy()})
            view, reward, *_ = step.outcomes[GROUP]
            return data(step.done, observation=view.observation, reward=reward[..., None])

        def _set_seed(self, seed: int | None) -> None:
            pass

    return Env()


def theirs(seed: int, watch: Stopwatch) -> None:
    from benchmarl.algorithms import MappoConfig
    from benchmarl.environments.common import TaskClass
    from benchmarl.experiment import Experiment, ExperimentConfig
    from benchmarl.experiment.callback import Callback
    from benchmarl.models import GruConfig, MlpConfig

    answers = {
        "get_env_fun": lambda self, num_envs, **_: lambda: _torchrl_world(num_envs, seed),
        "supports_continuous_actions": lambda self: False,
        "supports_discrete_actions": lambda self: True,
        "max_steps": lambda self, env: EPISODE_STEPS,
        "has_render": lambda self, env: False,
        "group_map": lambda self, env: {"agents": ["0", "1", "2"]},
        "observation_spec": lambda self, env: env.full_observation_spec_unbatched,
        "action_spec": lambda self, env: env.full_action_spec_unbatched,
        **dict.fromkeys(("info_spec", "state_spec", "action_mask_spec"), lambda self, env: None),
        "env_name": staticmethod(lambda: "particles"),
    }
    returns, updates = [], []
    global Particles, Timed  # BenchMARL pickles them, and only its own environment can import their bases
    Particles = type("Particles", (TaskClass,), answers | {"__module__": __name__})

    class Timed(Callback):
        def on_batch_collected(self, batch: Any) -> None:
            returns.append(batch["next", "agents", "reward"].mean().item() * EPISODE_STEPS)

        def on_train_step(self, batch: Any, group: str) -> None:
            updates.append(1)

        def on_train_end(self, *_: Any) -> None:
            watch.tick(len(returns) * ROUND)

    torch.set_num_threads(1)
    config, algorithm = ExperimentConfig.get_from_yaml(), MappoConfig.get_from_yaml()
    actor, critic = GruConfig.get_from_yaml(), MlpConfig.get_from_yaml()
    actor.hidden_size, actor.mlp_num_cells, critic.num_cells, algorithm.lmbda = 64, [64, 64], [64, 64], LAMBDA
    with tempfile.TemporaryDirectory() as folder:
        vars(config).update(
            {
                "on_policy_collected_frames_per_batch": ROUND,
                "on_policy_n_envs_per_worker": N_ENVS,
                "max_n_frames": N_ROUNDS * ROUND,
            },
            on_policy_n_minibatch_iters=N_EPOCHS,
            on_policy_minibatch_size=ROUND // N_MINIBATCHES,
            lr=RATE,
            gamma=GAMMA,
            evaluation=False,
            loggers=[],
            create_json=False,
            save_folder=folder,
        )
        task = Particles("particles", {})
        Experiment(task, algorithm, actor, seed, config, critic, [Timed()]).run()
        watch.stop(N_ROUNDS * ROUND)
    watch.figures |= {"return": float(np.mean(returns)), "updates": len(updates)}


if __name__ == "__main__":
    stopwatch = Stopwatch(2 * ROUND, N_ROUNDS * ROUND)
    (theirs if sys.argv[1] == "benchmarl" else ours)(int(sys.argv[2]), stopwatch)
    report(stopwatch.figures)
