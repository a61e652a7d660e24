"""The role-attention network."""

from lightning_rl.tasks.baba.network.role_attention import NameAttention, RoleAttention

__all__ = ["NameAttention", "RoleAttention"]
