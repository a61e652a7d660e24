"""The algorithms, each a LightningModule, and the two bases that new ones build on."""

from lightning_rl.algorithms.a2c import A2C
from lightning_rl.algorithms.base import Algorithm, Loss
from lightning_rl.algorithms.dqn import DQN
from lightning_rl.algorithms.drrn import DRRN
from lightning_rl.algorithms.maddpg import MADDPG
from lightning_rl.algorithms.off_policy import OffPolicyAlgorithm
from lightning_rl.algorithms.on_policy import OnPolicyAlgorithm, Targets
from lightning_rl.algorithms.ppo import PPO
from lightning_rl.algorithms.q_learning import QLearning
from lightning_rl.algorithms.schedules import Schedule

__all__ = [
    "A2C",
    "DQN",
    "DRRN",
    "MADDPG",
    "PPO",
    "Algorithm",
    "Loss",
    "OffPolicyAlgorithm",
    "OnPolicyAlgorithm",
    "QLearning",
    "Schedule",
    "Targets",
]
