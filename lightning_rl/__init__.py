"""Reinforcement learning on PyTorch Lightning, for agents that use language and memory."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lightning_rl import tasks as tasks  # registers the environments

if TYPE_CHECKING:
    from lightning_rl.agent import Agent, load
    from lightning_rl.algorithms import A2C, BC, DQN, DRRN, MADDPG, PPO, SAC, TD3, QLearning, Schedule
    from lightning_rl.exporting import export

__all__ = [
    "A2C",
    "BC",
    "DQN",
    "DRRN",
    "MADDPG",
    "PPO",
    "SAC",
    "TD3",
    "Agent",
    "QLearning",
    "Schedule",
    "export",
    "load",
]
_HOMES = {"Agent": "agent", "load": "agent", "export": "exporting"}


def __getattr__(name: str) -> Any:
    # Torch and Lightning take seconds to import, and the environments need neither.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'algorithms')}"), name)
