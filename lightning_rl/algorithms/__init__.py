"""The algorithms, each a LightningModule, and the two bases that new ones build on."""

from lightning_rl.algorithms.a2c import A2C
from lightning_rl.algorithms.algorithm import Algorithm
from lightning_rl.algorithms.bc import BC
from lightning_rl.algorithms.dqn import DQN
from lightning_rl.algorithms.drrn import DRRN
from lightning_rl.algorithms.maddpg import MADDPG
from lightning_rl.algorithms.off_policy import OffPolicyAlgorithm
from lightning_rl.algorithms.on_policy import OnPolicyAlgorithm, Targets
from lightning_rl.algorithms.ppo import PPO
from lightning_rl.algorithms.q_learning import QLearning
from lightning_rl.algorithms.sac import SAC
from lightning_rl.algorithms.td3 import TD3
from lightning_rl.training import Loss
from lightning_rl.training.schedules import Schedule

__all__ = [
    "A2C",
    "BC",
    "DQN",
    "DRRN",
    "MADDPG",
    "PPO",
    "SAC",
    "TD3",
    "Algorithm",
    "Loss",
    "OffPolicyAlgorithm",
    "OnPolicyAlgorithm",
    "QLearning",
    "Schedule",
    "Targets",
]
