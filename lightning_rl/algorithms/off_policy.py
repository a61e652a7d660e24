"""The base of algorithms that learn from a replay buffer, towards a target network."""

import math
from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import override

from gymnasium import Space
from numpy.random import SeedSequence
from torch.optim import Optimizer

from lightning_rl.algorithms.algorithm import MAX_ROUND, Algorithm, RunOptions, only_in_fit
from lightning_rl.data.collector import Collector
from lightning_rl.data.replay import NStepTarget, ReplayBuffer, Sequences
from lightning_rl.data.replaying import ReplayDataset, ReplayRound, Sampling
from lightning_rl.data.seeding import CPU
from lightning_rl.envs import Group
from lightning_rl.envs.protocol import State
from lightning_rl.envs.spaces import leaf_shape, space_tree
from lightning_rl.envs.trees import map_tree
from lightning_rl.errors import InputError, check_count, check_number
from lightning_rl.networks import Batch, Policy
from lightning_rl.options import EnvLike, Unpack
from lightning_rl.runs.replay_files import FOLDER, ReplayFiles, files_in
from lightning_rl.training import Loss, Schedule
from lightning_rl.training.targets import TargetNetworks

MAX_BUFFER, MAX_N_STEPS = 2**30, 1_000
USUAL_SEQUENCE = 8

type ReplayMinibatch = dict[str, tuple[Batch, NStepTarget]]


class BaseOptions(RunOptions, total=False):
    optimizer_class: type[Optimizer]


class ReplayOptions(BaseOptions, total=False):
    """The arguments of `OffPolicyAlgorithm` that all its methods pass on as they are."""

    buffer_on_device: bool | None


class SamplingOptions(ReplayOptions, total=False):
    """Also those for which only SAC and TD3 have other defaults."""

    n_envs: int
    buffer_size: int | float
    learning_starts: int | float
    batch_size: int
    train_freq: int
    gradient_steps: int
    max_grad_norm: float | None


class OffPolicyAlgorithm[PolicyT: Policy](Algorithm[PolicyT, ReplayRound, ReplayMinibatch]):
    """A subclass defines `loss`. The base stores steps, draws minibatches, and keeps a slow copy of each policy.

    Args:
        buffer_size: Steps kept, over all devices.
        learning_starts: Steps collected before the first update.
        batch_size: Steps in a minibatch, over all devices.
        train_freq: Steps of each copy between bursts of updates.
        gradient_steps: Updates in a burst. With -1, as many as it has collected steps.
        n_steps: Rewards summed before the target network takes over. Several are faster and steadier than 1, but count
            the cost of past exploration into the values.
        target_update_interval: Environment steps between updates of the target network. Null leaves them to the method.
        tau: The part of the way that such an update goes. With 1 it is a copy.
        sequence_length: For a policy with memory, the consecutive steps that are learned from together. By default 8.
        burn_in: Steps before those, which bring the stored memory up to date and have no loss. By default 8.
        buffer_on_device: Keep the stored observations on the device that trains, and not in main memory.
    """

    fixed_on_resume = (*Algorithm.fixed_on_resume, "buffer_size", "sequence_length")

    def __init__(
        self,
        env: EnvLike,
        *,
        policy: Callable[[Space, Space], PolicyT],
        learning_rate: float | Schedule,
        n_envs: int = 8,
        buffer_size: int | float = 100_000,
        learning_starts: int | float = 1_000,
        batch_size: int = 128,
        train_freq: int = 4,
        gradient_steps: int = 4,
        n_steps: int = 3,
        target_update_interval: int | float | None = 500,
        tau: float = 1.0,
        max_grad_norm: float | None = 10.0,
        normalize_rewards: bool = False,
        sequence_length: int | None = None,
        burn_in: int | None = None,
        buffer_on_device: bool | None = None,
        **kwargs: Unpack[BaseOptions],
    ) -> None:
        super().__init__(
            env,
            policy=policy,
            learning_rate=learning_rate,
            n_envs=n_envs,
            max_grad_norm=max_grad_norm,
            normalize_rewards=normalize_rewards,
            **kwargs,
        )
        self.steps_per_round = check_count("train_freq", train_freq, high=MAX_ROUND // self.n_envs)
        gradient_steps = self.steps_per_round * self.n_envs if gradient_steps == -1 else gradient_steps
        buffer_size = check_count("buffer_size", buffer_size, self.steps_per_round * self.n_envs, MAX_BUFFER)
        sequences = self._sequences(sequence_length, burn_in, batch_size, buffer_size // self.n_envs)
        self.replay = {name: ReplayBuffer(buffer_size // self.n_envs, sequences) for name in self.groups}
        self._files = {name: ReplayFiles(buffer) for name, buffer in self.replay.items()}
        self.buffer_on_device = buffer_on_device
        self.sampling = Sampling(
            warm_up=math.ceil(check_count("learning_starts", learning_starts, low=0) / self.n_envs),
            minibatches_per_round=check_count("gradient_steps", gradient_steps, high=MAX_ROUND),
            size=check_count("batch_size", batch_size, high=MAX_ROUND),
            n_steps=check_count("n_steps", n_steps, high=MAX_N_STEPS),
            gamma=self.gamma,
        )
        self.updates_per_round, self.minibatch_size = self.sampling.minibatches_per_round, self.sampling.size
        interval = target_update_interval
        self.target_update_interval = None if interval is None else check_count("target_update_interval", interval)
        self.tau = check_number("tau", tau, 0, 1)

    def _sequences(self, length: int | None, burn_in: int | None, batch_size: int, capacity: int) -> Sequences | None:
        if not self.has_memory:
            if length is not None or burn_in is not None:
                raise InputError("sequence_length and burn_in need a policy with memory. Set policy.memory, as to gru.")
            return None
        longest = check_count("batch_size", batch_size)
        length = check_count("sequence_length", min(USUAL_SEQUENCE, longest) if length is None else length, 1, longest)
        burn_in = check_count("burn_in", USUAL_SEQUENCE if burn_in is None else burn_in, low=0)
        if burn_in + length > capacity:
            raise InputError(
                f"buffer_size keeps {capacity} steps of each copy, fewer than burn_in and sequence_length."
            )
        return Sequences(length, burn_in)

    @override
    def build_networks(self) -> None:
        super().build_networks()
        self.target_networks = TargetNetworks(self.networks)
        self.target_policies: dict[str, PolicyT] = dict(zip(self.groups, self.target_networks, strict=True))  # type: ignore[arg-type]

    @override
    def check_stage(self, name: str, groups: dict[str, Group]) -> None:
        super().check_stage(name, groups)
        shapes = [
            map_tree(leaf_shape, {key: space_tree(group.observation_space) for key, group in each.items()})
            for each in (groups, self.groups)
        ]
        if shapes[0] != shapes[1]:
            raise InputError(f"One replay buffer cannot hold the observations of {name} and those of the last stage.")

    @override
    def on_new_episodes(self) -> None:
        for buffer in self.replay.values():
            buffer.cut_episodes()

    @override
    def check_ranks(self) -> None:
        super().check_ranks()
        if self.sampling.size < self.ranks.size:
            raise InputError(f"batch_size is too small to give each of {self.ranks.size} devices a part. Raise it.")

    @abstractmethod
    def loss(self, group: str, batch: Batch, lookahead: NStepTarget) -> Loss:
        """The loss of one group's minibatch."""

    @property
    def warming_up(self) -> bool:
        return any(buffer.n_added < self.sampling.warm_up for buffer in self.replay.values())

    @override
    def train_dataloader(self) -> ReplayDataset:
        if self.sampling.warm_up * self.n_envs > self.clock.budget:
            self.notify("learning_starts is beyond total_timesteps, so nothing is learned.")
        sampling = self.sampling._replace(size=self.ranks.share_size(self.sampling.size))
        return ReplayDataset(self.collector, self.pacing(), self.replay, sampling)

    @override
    @only_in_fit
    def learn(self, experience: ReplayRound) -> None:
        self.update_reward_scalers(experience.fresh)
        self.update_observers(experience.fresh)
        interval = self.target_update_interval
        if interval and self.clock.env_steps % interval + self.steps_per_round * self.n_envs >= interval:
            self.update_targets()
        for minibatch in experience.minibatches:
            if not self.update(minibatch):
                return

    @override
    def minibatch_losses(self, minibatch: ReplayMinibatch) -> list[Loss]:
        return [
            self.loss(name, batch, ahead._replace(reward=self.scale_rewards(name, ahead.reward)))
            for name, (batch, ahead) in minibatch.items()
        ]

    @override
    def start_from(self, path: str) -> None:
        super().start_from(path)
        self.target_networks.load_state_dict(self.networks.state_dict())

    def update_targets(self) -> None:
        self.target_networks.follow(self.tau)

    @override
    def rank_state(self) -> State:
        texts, folder = self.collector.env.text_ids, self.replay_folder
        replay = {name: files.save(folder, texts) for name, files in self._files.items()} if self.saves_replay else None
        return super().rank_state() | {"replay": replay}

    @override
    def make_collector(self, seed: SeedSequence) -> Collector:
        for buffer in self.replay.values():
            buffer.device = self.device if self.buffer_on_device else CPU
        return super().make_collector(seed)

    @override
    def load_rank_states(self, states: list[State]) -> bool:
        exact, folder = super().load_rank_states(states), Path(self.trainer.ckpt_path or "").resolve().parent / FOLDER
        for name, buffer in self.replay.items():
            buffer.clear()
            self._files[name].written = []
        if not states or states[0]["replay"] is None:
            self.notify("This checkpoint holds no replay buffer, so the run warms up again.")
        elif any(self.ranks.gather(not all((folder / name).is_file() for name in files_in(states)))):
            self.notify(f"This checkpoint's replay buffer is not in {folder}, so the run warms up again.")
        else:
            alike = len(states) == self.ranks.size
            for name, files in self._files.items():
                saved = [state["replay"][name] for state in ([states[self.ranks.rank]] if alike else states)]
                copies = slice(None) if alike else self.ranks.share(self.n_envs)
                files.load(saved, copies, folder, self.collector.env.text_ids)
                files.written = [entry for entry in saved[0] if "file" in entry and alike]
            if not exact:
                self.on_new_episodes()
        return exact
