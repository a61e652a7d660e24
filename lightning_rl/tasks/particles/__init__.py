"""Emergent language: each agent knows where another must go, and has only symbols to say it with."""

from lightning_rl.tasks.particles.env import parallel_env

__all__ = ["parallel_env"]
