"""The one loop in which policies meet an environment, for training and for evaluation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_rl.data.averages import Averages
from lightning_rl.data.credit import LateCredit, TurnCredit
from lightning_rl.data.transfer import to_device
from lightning_rl.envs import Step
from lightning_rl.envs.checks import CheckedEnv
from lightning_rl.envs.protocol import CannotRestore, State
from lightning_rl.envs.trees import Tree, map_tree
from lightning_rl.networks import Batch, Policy
from lightning_rl.networks.batch import merge_agents
from lightning_rl.networks.noise import Noise
from lightning_rl.networks.policy import acting


@dataclass
class AgentStates:
    """Where a group stands in its episodes. The arrays are [env, agent, ...]; the memory is [env * agent, n]."""

    observation: Tree
    active: np.ndarray
    start: np.ndarray
    took_part: np.ndarray
    returns: np.ndarray
    memory: Tensor | None
    action_mask: np.ndarray | None = None


class Collector:
    """Steps an environment with a policy for each group, resets it, and averages the figures of finished episodes.

    Attributes:
        episodes: The figures of finished episodes. A return is the mean over the agents that took part.
        quota: How many more episodes of each copy are to be counted.
        episode_limit: Ends episodes from outside. For evaluation only, as no step is marked truncated.
        successes: With `counts_successes`, how many episodes have said whether they succeeded, and how many have.
        n_silent: How many in a row have not said.
        keeps_states: Whether steps also hold the environment's states.
        reordered: The groups whose steps the last `collect` has moved, to give them rewards that came late.
    """

    def __init__(
        self, env: CheckedEnv, policies: Mapping[str, Policy], seed: np.random.SeedSequence, device: torch.device
    ) -> None:
        self.env, self.policies, self.device = env, policies, device
        self.episodes, self._on_cpu = Averages(), device.type == "cpu"
        self.quota = np.full(env.n_envs, np.inf)
        self.episode_limit: int | None = None
        self.n_cut_short = 0
        self.keeps_states = any(policy.central_critic == "state" for policy in policies.values())
        self.rng = np.random.default_rng(seed)
        self._generator = torch.Generator(device)
        self._for_env = {name: policy.head.for_env for name, policy in policies.items()}
        self._credit = {name: TurnCredit() if env.turn_based else LateCredit() for name in policies}
        self._alone = sum(len(group.agents) for group in env.groups.values()) == 1
        self._done: list[np.ndarray] = []
        self.reordered: set[str] = set()
        self.counts_successes, self.successes, self.n_silent = False, np.zeros(2), 0
        self._states: dict[str, np.ndarray] | None = None
        self.restart()

    def restart(self) -> None:
        """Drop the episodes under way, and start new ones."""
        self.env.seed(self.rng.integers(2**63, size=self.env.n_envs))
        self._reseed_noise()
        self._lengths = np.zeros(self.env.n_envs, np.int64)
        self.groups, self._states = {}, None
        for name, (observation, active, mask) in self.env.reset(np.arange(self.env.n_envs)).items():
            memory, returns = self.policies[name].blank_memory(active.size, self.device), np.zeros(active.shape)
            self.groups[name] = AgentStates(observation, active, active, active.copy(), returns, memory, mask)
            self._credit[name].forget()

    def _reseed_noise(self, n_steps: int = 1) -> None:
        # A torch generator's state fits only its own kind of device, so the NumPy one is the one that is saved.
        self._generator.manual_seed(int(self.rng.integers(2**63)))
        shapes_vary = any(policy.chooses for policy in self.policies.values())
        self.noise = Noise(self._generator, ahead=1 if shapes_vary else n_steps)

    def collect(self, n_steps: int) -> dict[str, Batch]:
        """The next steps of each group. The leaves are still NumPy arrays, except for the memory."""
        self._reseed_noise(n_steps)
        self._done = []
        with acting(self.policies.values()):
            steps = [self.step() for _ in range(n_steps)]
        batches = {name: _stack([step[name] for step in steps]) for name in self.groups}
        if self._alone:
            return batches
        done = np.array(self._done)
        settled = {name: self._credit[name].settle(batches[name], done, self.groups[name].active) for name in batches}
        self.reordered = {name for name in batches if settled[name] is not batches[name]}
        return settled

    def step(self, deterministic: bool = False) -> dict[str, Batch]:
        """Act once, inside `acting`. Returns each group's step as arrays without a time axis."""
        decisions, actions, records = {}, {}, {}
        for name, agents in self.groups.items():
            sample, actions[name], memory = self.act(name, agents, deterministic)
            decisions[name] = sample, memory
        states = self.states() if self.keeps_states else None
        step, self._states = self.env.step(actions), None
        for name, agents in self.groups.items():
            (observation, active, mask), reward, terminated, truncated = step.outcomes[name]
            sample, memory = decisions[name]
            central = (states[name], self.states()[name]) if states else (None, None)
            flow = (agents.observation, sample, reward, terminated, truncated, observation, agents.start, agents.active)
            records[name] = Batch._make((*flow, agents.memory, memory, *central, agents.action_mask, mask, None))
            agents.returns += reward
            agents.took_part |= agents.active
            agents.start = active > (agents.took_part if self.env.turn_based else agents.active)
            agents.observation, agents.active, agents.memory, agents.action_mask = observation, active, memory, mask
        self._lengths += 1
        done = step.done if self.episode_limit is None else step.done | (self._lengths >= self.episode_limit)
        if self.episode_limit is None:
            self._done.append(done)
        if len(rows := done.nonzero()[0]):
            self._count_episodes(rows[self.quota[rows] > 0], step)
            self.reset(rows)
        return records

    def states(self) -> Any:
        """The environment's, now."""
        self._states = self._states or self.env.states()
        return self._states

    def act(self, name: str, agents: AgentStates, deterministic: bool) -> tuple[np.ndarray, Tree, Tensor | None]:
        """The policy's sample, the action that the environment takes for it, and the next memory."""
        sample, memory = self.choose(self.policies[name], agents, agents.memory, deterministic)
        return sample, self._for_env[name](sample), memory

    def choose(
        self, policy: Policy, agents: AgentStates, memory: Tensor | None, deterministic: bool
    ) -> tuple[np.ndarray, Tensor | None]:
        seen = (agents.observation, agents.start, agents.action_mask)
        observation, start, mask = (
            map_tree(_as_rows, seen) if self._on_cpu else to_device(map_tree(merge_agents, seen), self.device)
        )
        choice, next_memory = policy(observation, memory, start)
        choice = choice if mask is None else policy.restrict(choice, mask)
        if self.env.turn_based and memory is not None:  # a player's memory waits for their next turn
            next_memory = next_memory.where(to_device(agents.active.reshape(-1, 1), self.device), memory)
        sample = (choice.mode() if deterministic else choice.sample(self.noise)).cpu().numpy()
        return sample.reshape(agents.start.shape + sample.shape[1:]), next_memory

    def returns_of(self, rows: np.ndarray, step: Step) -> np.ndarray:
        if "return" in step.metrics:
            return step.metrics["return"][rows]
        returns = np.concatenate([agents.returns[rows] for agents in self.groups.values()], axis=1)
        took_part = np.concatenate([agents.took_part[rows] for agents in self.groups.values()], axis=1)
        return returns.sum(1) / (returns.shape[1] if self.env.turn_based else took_part.sum(1))

    def _count_episodes(self, rows: np.ndarray, step: Step) -> None:
        if "return" in step.metrics:
            rows = rows[~np.isnan(step.metrics["return"][rows])]
        self.quota[rows] -= 1
        self.episodes.add("return", self.returns_of(rows, step))
        self.episodes.add("length", step.metrics.get("length", self._lengths)[rows])
        if self.episode_limit is not None:
            self.episodes.add("cut_short", cut := ~step.done[rows])
            self.n_cut_short += cut.sum()
        ended = rows[step.done[rows]]
        for name, values in step.metrics.items():
            if name not in ("return", "length"):
                self.episodes.add(name, values[ended])
        if self.counts_successes:
            said = step.metrics["success"][ended].astype(float) if "success" in step.metrics else np.zeros(0)
            self.successes += (n_said := np.count_nonzero(~np.isnan(said))), np.nansum(said)
            self.n_silent = 0 if n_said else self.n_silent + len(ended)

    def reset(self, rows: np.ndarray) -> None:
        def with_rows(old: np.ndarray, new: np.ndarray) -> np.ndarray:
            merged = old.copy()  # the old one is in a record, as the true last observation
            merged[rows] = new
            return merged

        self._lengths[rows], self._states = 0, None
        for name, (observation, active, mask) in self.env.reset(rows).items():
            agents = self.groups[name]
            agents.observation = map_tree(with_rows, agents.observation, observation)
            agents.action_mask = map_tree(with_rows, agents.action_mask, mask)
            agents.active = with_rows(agents.active, active)
            agents.start[rows], agents.took_part[rows], agents.returns[rows] = active, active, 0.0

    def state_dict(self) -> State:
        """The state between two calls of `collect`."""
        return {
            "rng": self.rng.bit_generator.state,
            "episodes": self.episodes.state_dict(),
            "env": self.env.state_dict(),
            "lengths": self._lengths.copy(),
            "groups": {name: map_tree(_copy_to_host, vars(agents)) for name, agents in self.groups.items()},
            "credit": {name: credit.state_dict() for name, credit in self._credit.items()},
        }

    def load_state_dict(self, state: State) -> None:
        """After `CannotRestore`, the generator and the averages are back, and `restart` makes the collector usable."""
        self.rng.bit_generator.state = state["rng"]
        self.episodes = Averages(state["episodes"])
        if any(
            agents.action_mask is not None and "action_mask" not in state["groups"][name]
            for name, agents in self.groups.items()
        ):
            raise CannotRestore("the checkpoint holds no action masks")
        self.env.load_state_dict(state["env"])
        for name, held in state.get("credit", {}).items():
            self._credit[name].load_state_dict(held, self.device)
        self._lengths, self._states = state["lengths"].copy(), None
        for name, saved in state["groups"].items():
            self.groups[name] = agents = AgentStates(**map_tree(np.copy, saved))
            agents.memory = to_device(agents.memory, self.device)


def _as_rows(leaf: np.ndarray) -> Tensor:
    return torch.from_numpy(merge_agents(leaf))


def _copy_to_host(leaf: np.ndarray | Tensor) -> np.ndarray:
    return (leaf.cpu().numpy() if isinstance(leaf, Tensor) else leaf).copy()


def _stack(records: list[Any]) -> Batch:
    columns: Any = Batch._make(zip(*records, strict=True))
    steps = {
        field: map_tree(lambda *arrays: np.array(arrays), *column)
        for field, column in zip(Batch._fields, columns, strict=True)
        if column[0] is not None and not field.endswith("memory")
    }
    steps["reward"], steps["valid"] = (
        steps["reward"].astype(np.float32),
        None if steps["valid"].all() else steps["valid"],
    )
    if columns.memory[0] is not None:
        memory = torch.stack([*columns.memory, columns.next_memory[-1]]).unflatten(1, steps["start"].shape[1:])
        steps |= {"memory": memory[:-1], "next_memory": memory[1:]}
    return Batch(**steps)
