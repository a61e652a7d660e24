"""Teachers, which say what to do in each position that an agent reaches."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import cast, override

import numpy as np
from torch import Tensor

from lightning_rl.data.collector import AgentStates, Collector
from lightning_rl.data.transfer import to_device
from lightning_rl.envs.checks import CheckedEnv
from lightning_rl.envs.protocol import State
from lightning_rl.envs.spaces import blank_value, space_tree, stack_observations, value_at
from lightning_rl.envs.trees import Tree, map_tree
from lightning_rl.errors import InputError, RunError
from lightning_rl.networks import Batch, Policy


class Teacher:
    """Advises all copies of an environment at once. It draws any chance from `collector.rng`, so that runs resume."""

    reads_states = False
    """Whether batches should also hold the environment's `states`."""

    def advise(self, collector: GuidedCollector, group: str) -> Tree:
        """[env, agent, ...] members of the action space, for the agents in `collector.groups[group]`."""
        raise NotImplementedError

    def check(self, env: CheckedEnv) -> None:
        """Refuse an environment that it cannot teach. This is one copy, which has just been reset."""

    def hopeless(self, collector: Collector) -> np.ndarray:
        """The copies in which it has no more advice. Their episodes are given up, as failures."""
        return np.zeros(0, np.int64)

    def state_dict(self) -> State:
        return {}

    def load_state_dict(self, state: State) -> None:
        pass


class EnvTeacher(Teacher):
    """The environment's own advice."""

    @override
    def advise(self, collector: GuidedCollector, group: str) -> Tree:
        return cast(dict[str, Tree], collector.env.teacher_actions())[group]

    @override
    def check(self, env: CheckedEnv) -> None:
        if env.teacher_actions() is None:
            raise InputError(f"teacher is env, but {env.name} has no method teacher_action.")


class FunctionTeacher(Teacher):
    """A function from one agent's observation to its action."""

    def __init__(self, function: Callable[[Tree], Tree]) -> None:
        self.function = function

    @override
    def advise(self, collector: GuidedCollector, group: str) -> Tree:
        agents, (_, observation_space, action_space) = collector.groups[group], collector.env.groups[group]
        seen, done = space_tree(observation_space), space_tree(action_space)
        actions = [
            self.function(map_tree(partial(value_at, place), seen, agents.observation))
            if active
            else map_tree(blank_value, done)
            for place, active in np.ndenumerate(agents.active)
        ]
        try:
            stacked = stack_observations(done, actions)
            return map_tree(lambda space, leaf: leaf.reshape(agents.active.shape + space.shape), done, stacked)
        except (RunError, ValueError, TypeError, LookupError) as error:
            raise RunError(f"The teacher gives {actions[0]!r:.60}, which is no action of {action_space}.") from error


class PolicyTeacher(Teacher):
    """The likeliest actions of trained policies."""

    def __init__(self, policies: Mapping[str, Policy]) -> None:
        self.policies, self._memory = policies, dict[str, Tensor | None]()

    @override
    def advise(self, collector: GuidedCollector, group: str) -> Tree:
        policy, agents = self.policies[group].to(collector.device), collector.groups[group]
        if (memory := to_device(self._memory.get(group), collector.device)) is None:
            memory = policy.blank_memory(agents.active.size, collector.device)
        sample, self._memory[group] = collector.choose(policy, agents, memory, deterministic=True)
        return policy.head.for_env(sample)

    @override
    def state_dict(self) -> State:
        return map_tree(lambda memory: memory.cpu().numpy() if isinstance(memory, Tensor) else memory, self._memory)

    @override
    def load_state_dict(self, state: State) -> None:
        self._memory = dict(state)


class GuidedCollector(Collector):
    """Its batches hold the teacher's actions, whoever has made the step.

    Attributes:
        guidance: The share of steps that the teacher makes.
        teacher_leads: Whether it makes the step under way.
    """

    teacher: Teacher
    guidance, teacher_leads = 1.0, True

    @override
    def act(self, name: str, agents: AgentStates, deterministic: bool) -> tuple[np.ndarray, Tree, Tensor | None]:
        self.teacher_leads, head = self.rng.random() < self.guidance, self.policies[name].head
        label = head.from_env(self.teacher.advise(self, name))
        if self.teacher_leads and agents.memory is None:
            return label, head.for_env(label), None
        _, own, memory = super().act(name, agents, deterministic)
        return label, head.for_env(label) if self.teacher_leads else own, memory

    @override
    def step(self, deterministic: bool = False) -> dict[str, Batch]:
        self.keeps_states |= self.teacher.reads_states
        records = super().step(deterministic)
        if len(hopeless := self.teacher.hopeless(self)):
            for name in ("return", "success"):
                self.episodes.add(name, np.zeros(len(hopeless)))
            self.reset(hopeless)
        return records

    @override
    def state_dict(self) -> State:
        return super().state_dict() | {"teacher": self.teacher.state_dict()}

    @override
    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self.teacher.load_state_dict(state["teacher"])
