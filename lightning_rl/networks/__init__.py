"""Encoders, memory, action heads, normalisers, and the policies that are built from them."""

from lightning_rl.networks.actor_critic import ActorCritic, Prediction
from lightning_rl.networks.batch import Batch
from lightning_rl.networks.encoders import Encoder, SpaceEncoder
from lightning_rl.networks.policy import Policy
from lightning_rl.networks.q_network import LinearQNetwork, QNetwork
from lightning_rl.networks.signalling import Signaller
from lightning_rl.networks.text import TextOptions

__all__ = [
    "ActorCritic",
    "Batch",
    "Encoder",
    "LinearQNetwork",
    "Policy",
    "Prediction",
    "QNetwork",
    "Signaller",
    "SpaceEncoder",
    "TextOptions",
]
