"""Annotations that tell an editor more than they tell the command line, which reads constructors too.

With the real `Unpack` it would take a base's options from the TypedDict, which has no defaults. And a config can only
name an environment or a teacher, while Python may also give one.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Unpack

    from gymnasium import Env
    from pettingzoo import AECEnv, ParallelEnv

    from lightning_rl.data.teachers import Teacher

    type EnvLike = str | Env | ParallelEnv | AECEnv | Callable[..., Env | ParallelEnv | AECEnv]
    type TeacherLike = str | Teacher | Callable[..., object]
else:
    type Unpack[Options] = Options
    EnvLike = TeacherLike = str

__all__ = ["EnvLike", "TeacherLike", "Unpack"]
