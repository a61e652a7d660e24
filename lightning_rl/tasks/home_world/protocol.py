"""Q-learning under the published protocol, which counts episodes and not steps."""

import math
from typing import Any, override

import numpy as np

from lightning_rl.algorithms import QLearning
from lightning_rl.data.evaluation import Results
from lightning_rl.data.seeding import Purpose, seed_sequence
from lightning_rl.data.transfer import to_device
from lightning_rl.envs.protocol import Figures, State
from lightning_rl.envs.text import text_id
from lightning_rl.errors import check_count
from lightning_rl.networks import Batch
from lightning_rl.networks.policy import acting
from lightning_rl.runs.checkpoint_file import Checkpoint, get_state
from lightning_rl.tasks.home_world.rules import DISCOUNT, SITUATIONS
from lightning_rl.tasks.home_world.values import exact_score, optimal_commands, sampled_score

TRAINING_EPISODES, TEST_EPISODES = 25, 50
USUAL_LENGTH = 5
"""Steps of a training episode, over a whole run."""
PLATEAU_EPOCHS = 50
CONVERGED_WITHIN = 0.01


class HomeWorldQLearning(QLearning):
    """An epoch is 25 training episodes, and then a score: exact, and also as the mean of 50 test episodes.

    Args:
        env: Home World.
        epochs: The length of the run.
        gamma: The discount.
        total_timesteps: Ends the run sooner, if it is reached first.
    """

    def __init__(
        self,
        env: str = "lightning_rl/HomeWorld-v0",
        *,
        epochs: int = 200,
        gamma: float = DISCOUNT,
        total_timesteps: int | float = 1_000_000,
        **kwargs: Any,
    ) -> None:
        super().__init__(env, gamma=gamma, total_timesteps=total_timesteps, **kwargs)
        self.epochs, self.max_steps = check_count("epochs", epochs), self.clock.budget
        self.n_episodes, self.scores = 0, dict[str, list[float]](exact=[], sampled=[])

    @override
    def start_training(self) -> None:
        self._estimate_budget(self.clock.env_steps)  # which decides whether compiling pays
        super().start_training()

    @override
    def learn(self, experience: dict[str, Batch]) -> None:
        super().learn(experience)
        (step,) = experience.values()
        self.n_episodes += int(self.ranks.sum((step.terminated | step.truncated).sum()))
        while (epoch := len(self.scores["exact"])) < min(self.n_episodes // TRAINING_EPISODES, self.epochs):
            commands = self.greedy_commands()
            rng = np.random.default_rng(seed_sequence(self.seed, Purpose.VALIDATION, epoch))
            self.scores["exact"].append(exact_score(commands, self.test_epsilon))
            self.scores["sampled"].append(sampled_score(commands, self.test_epsilon, TEST_EPISODES, rng))
        self._estimate_budget(self.clock.env_steps + self.n_envs)

    def _estimate_budget(self, env_steps: int) -> None:
        """The steps that all epochs will take at the pace so far. The clock reaches them with the last episode."""
        episodes_left = max(self.epochs * TRAINING_EPISODES - self.n_episodes, 0)
        pace = env_steps / self.n_episodes if self.n_episodes else USUAL_LENGTH
        self.clock.budget, self.clock.anchor = (
            min(env_steps + math.ceil(pace * episodes_left), self.max_steps),
            (0, 0.0),
        )

    def greedy_commands(self) -> np.ndarray:
        (policy,) = self.policies.values()
        quests, _, descriptions = zip(*SITUATIONS, strict=True)
        observation = {
            "description": np.array([*map(text_id, descriptions)]),
            "quest": np.array([*map(text_id, quests)]),
        }
        with acting([policy]):
            return policy.action_values(to_device(observation, self.device)).mode().cpu().numpy()

    @override
    def results(self) -> Results:
        results, best = super().results(), optimal_commands()
        figures: Figures = {"exact_score": exact_score(self.greedy_commands(), self.test_epsilon)}
        if exact := self.scores["exact"]:
            figures |= {
                f"plateau/{kind}_score": np.mean(scores[-PLATEAU_EPOCHS:]) for kind, scores in self.scores.items()
            }
            near_plateau = np.array(exact) >= figures["plateau/exact_score"] - CONVERGED_WITHIN
            figures["convergence_epoch"] = near_plateau.argmax() + 1
            results["curves"] |= {f"test/{kind}_score_at_epoch": list(scores) for kind, scores in self.scores.items()}
        for name, epsilon in {"optimum": 0.0, "optimum_at_test_epsilon": self.test_epsilon, "random": 1.0}.items():
            figures[f"baseline/{name}/score"] = exact_score(best, epsilon)
        results["metrics"] |= {f"test/{name}": float(value) for name, value in figures.items()}
        return results

    @override
    def rank_state(self) -> State:
        return super().rank_state() | {"n_episodes": self.n_episodes, "scores": self.scores}

    @override
    def on_load_checkpoint(self, checkpoint: Checkpoint) -> None:
        super().on_load_checkpoint(checkpoint)
        for state in get_state(checkpoint)["ranks"][:1]:
            self.n_episodes, self.scores = state["n_episodes"], state["scores"]
