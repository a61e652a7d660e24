"""Encoders, memory, action heads, normalisers, and the policies that are built from them."""

from lightning_rl.networks.actor_critic import ActorCritic, Prediction
from lightning_rl.networks.batch import Batch
from lightning_rl.networks.encoders import Encoder, SpaceEncoder
from lightning_rl.networks.entities import EntityEncoder
from lightning_rl.networks.heads import BoxHead, Head
from lightning_rl.networks.lru import LRUMemory
from lightning_rl.networks.memory import Memory
from lightning_rl.networks.policy import Policy
from lightning_rl.networks.q_network import LinearQNetwork, QNetwork
from lightning_rl.networks.signalling import Signaller
from lightning_rl.networks.text import TextEncoder, TextOptions
from lightning_rl.networks.transformer import TransformerMemory
from lightning_rl.networks.twin_critics import SACPolicy, TD3Policy

__all__ = [
    "ActorCritic",
    "Batch",
    "BoxHead",
    "Encoder",
    "EntityEncoder",
    "Head",
    "LRUMemory",
    "LinearQNetwork",
    "Memory",
    "Policy",
    "Prediction",
    "QNetwork",
    "SACPolicy",
    "Signaller",
    "SpaceEncoder",
    "TD3Policy",
    "TextEncoder",
    "TextOptions",
    "TransformerMemory",
]
