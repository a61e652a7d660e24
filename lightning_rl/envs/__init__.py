"""The batched-environment protocol, and the adapters that bring Gymnasium and PettingZoo to it. No torch here."""

from lightning_rl.envs.many_agents import ParallelBatchOfOne
from lightning_rl.envs.protocol import BatchedEnv, Group, Outcome, Step, View
from lightning_rl.envs.single_agent import BatchOfOne, SingleAgentBatch

__all__ = ["BatchOfOne", "BatchedEnv", "Group", "Outcome", "ParallelBatchOfOne", "SingleAgentBatch", "Step", "View"]
