"""The agent that changes rules, and how it learns from the planner."""

from lightning_rl.tasks.baba.imitation.algorithm import PlannerImitation
from lightning_rl.tasks.baba.imitation.policy import RulePolicy

__all__ = ["PlannerImitation", "RulePolicy"]
