"""Behaviour cloning (Pomerleau 1991), from a dataset or from a teacher who labels as the agent plays (DAgger)."""

from collections.abc import Callable
from contextlib import closing
from typing import cast, override

import numpy as np
import torch
from gymnasium import Space

from lightning_rl.algorithms.algorithm import MAX_ROUND, Algorithm, only_in_fit
from lightning_rl.algorithms.on_policy import BaseOptions
from lightning_rl.data.rollouts import RolloutDataset, choose_chunk_length, in_chunks
from lightning_rl.data.seeding import isolate_rng
from lightning_rl.data.teachers import EnvTeacher, GuidedCollector, Teacher
from lightning_rl.envs.checks import CheckedEnv
from lightning_rl.envs.datasets import Playback
from lightning_rl.envs.single_agent import SOLE_GROUP
from lightning_rl.envs.trees import map_tree
from lightning_rl.errors import InputError, check_count
from lightning_rl.functional import masked_mean
from lightning_rl.networks import ActorCritic, Batch
from lightning_rl.options import EnvLike, TeacherLike, Unpack
from lightning_rl.runs.sources import ENV_ARGUMENTS, environment_of, make_teacher, with_absolute_path
from lightning_rl.training import Loss
from lightning_rl.training.schedules import Schedule, as_schedule


class BC(Algorithm[ActorCritic, dict[str, Batch], dict[str, Batch]]):
    """Maximises the likelihood of a teacher's actions. PPO can take the policy over, through `initial_weights`.

    Args:
        env: As for the other algorithms. With a dataset it only scores the agent, and by default it is the dataset's.
        dataset: A Minari id or folder. `total_timesteps` then counts the steps drawn from it.
        teacher: In place of a dataset: a checkpoint, the import path of a function from an observation to an action,
            or `env` for the environment's method `teacher_action`. In Python, also that function, or a `Teacher`.
        guidance: The share of steps that the teacher makes, by default all. A number or a schedule. With less, the
            agent learns to recover from its own mistakes. Training returns include the teacher's help.
        policy: By default `ActorCritic`, whose critic is left untrained.
        n_steps: Steps of each copy in a round.
        batch_size: Steps in a minibatch, over all devices.
        gradient_steps: Updates on each round's steps.
        chunk_length: For a policy with memory, the steps that a gradient goes back through. It must divide `n_steps`.
    """

    fixed_on_resume = (*Algorithm.fixed_on_resume, "dataset", "teacher")
    live_arguments = (*Algorithm.live_arguments, "teacher")
    clones = True
    collector: GuidedCollector

    def __init__(
        self,
        env: EnvLike | None = None,
        *,
        dataset: str | None = None,
        teacher: TeacherLike | None = None,
        guidance: float | Schedule | None = None,
        policy: Callable[[Space, Space], ActorCritic] | None = None,
        learning_rate: float | Schedule = Schedule(3e-3, 1e-4),  # noqa: B008 (never changed)
        n_steps: int = 128,
        batch_size: int = 128,
        gradient_steps: int = 32,
        chunk_length: int | None = None,
        **kwargs: Unpack[BaseOptions],
    ) -> None:
        for_playing = {"teacher": teacher, "guidance": guidance, "n_workers": kwargs.get("n_workers") or None}
        if dataset is not None and (given := [name for name, value in for_playing.items() if value is not None]):
            raise InputError(f"With a dataset nothing is played in training, so leave {given[0]} out.")
        if env is None:
            if dataset is None or any(kwargs.get(name) for name in ENV_ARGUMENTS):
                raise InputError("BC needs model.env, unless it takes its whole environment from a dataset.")
            env = (named := environment_of(dataset)).pop("env")
            kwargs |= named  # type: ignore[typeddict-item]
        super().__init__(env, policy=policy or ActorCritic, learning_rate=learning_rate, **kwargs)
        self.dataset, self.teacher = with_absolute_path(dataset), with_absolute_path(teacher)
        self._init_args |= {"dataset": self.dataset, "teacher": self.teacher}
        if dataset is not None and (self.environments.curriculum.entries or list(self.groups) != [SOLE_GROUP]):
            raise InputError("A dataset holds the episodes of one agent, and cannot follow a curriculum.")
        if any(policy.central_critic for policy in self.policies.values()):
            raise InputError("BC trains no critic. Leave central_critic out.")
        self.schedules["guidance"] = as_schedule("guidance", 1.0 if guidance is None else guidance, high=1)
        self.steps_per_round = check_count("n_steps", n_steps, high=MAX_ROUND // self.n_envs)
        self.minibatch_size = size = check_count("batch_size", batch_size, high=MAX_ROUND)
        self.updates_per_round = check_count("gradient_steps", gradient_steps, high=MAX_ROUND)
        self.chunk_length = choose_chunk_length(chunk_length, self.has_memory, self.steps_per_round, size, False)

    @override
    def prepare_to_fit(self) -> None:
        super().prepare_to_fit()
        if self.dataset is not None:
            n_envs, self._teacher = self.ranks.share_size(self.n_envs), cast(Teacher, EnvTeacher())
            self._playback = Playback(n_envs, self.dataset, self.groups[SOLE_GROUP], whole_episodes=self.has_memory)
            return
        if self.teacher is None:
            raise InputError("BC needs model.dataset or model.teacher.")
        self._teacher = make_teacher(self.teacher, self.other_policies)
        with isolate_rng(), closing(self.recipe.probe()) as env:
            env.reset(np.arange(1))
            self._teacher.check(env)

    @override
    def make_collector(self, seed: np.random.SeedSequence) -> GuidedCollector:
        env = self.training_env() if self.dataset is None else CheckedEnv(self._playback, self.dataset)
        collector = GuidedCollector(env, self.policies, seed, self.device)
        collector.teacher = self._teacher
        return collector

    @override
    def prepare_to_act(self, testing: bool) -> None:
        if not testing:
            self.collector.guidance = self.scheduled("guidance")

    @override
    def train_dataloader(self) -> RolloutDataset:
        return RolloutDataset(self.collector, self.pacing())

    @override
    @only_in_fit
    def learn(self, experience: dict[str, Batch]) -> None:
        self.update_observers(experience)
        chunks, weights = self.examples(experience)
        size = max(self.ranks.share_size(int(self.minibatch_size) // self.chunk_length), 1)
        # Without replacement, by weight (Efraimidis and Spirakis 2006). The order is gone through again if need be.
        rng = self.collector.rng
        order = np.resize((rng.exponential(size=len(weights)) / weights).argsort(), self.updates_per_round * size)
        for picked in torch.from_numpy(rng.permutation(order)).to(self.device).split(size):
            if not self.update(map_tree(lambda leaf, picked=picked: leaf.index_select(1, picked), chunks)):
                return

    def examples(self, experience: dict[str, Batch]) -> tuple[dict[str, Batch], np.ndarray]:
        """A round as [step, chunk, ...] batches, and each chunk's weight in the draw. Override it to augment them."""
        chunks = {name: in_chunks(batch, self.chunk_length) for name, batch in experience.items()}
        return chunks, np.ones(next(iter(chunks.values())).start.shape[1])

    @override
    def minibatch_losses(self, minibatch: dict[str, Batch]) -> list[Loss]:
        return [self.loss(name, batch) for name, batch in minibatch.items()]

    def loss(self, group: str, batch: Batch) -> Loss:
        """`batch.action` is the teacher's."""
        distribution, _, network_losses = self.policies[group].decide(batch)
        surprise = -masked_mean(distribution.log_prob(batch.action), batch.valid)
        return Loss(surprise, {"policy": surprise}).plus(self.weighted(network_losses))
