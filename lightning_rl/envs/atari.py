"""The Arcade Learning Environment, with the preprocessing of Mnih et al. (2015)."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, SupportsFloat, TypeGuard, cast, override

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

from lightning_rl.envs.lookup import GivenWrapper, Simulator, Source, class_of
from lightning_rl.envs.protocol import State, Step
from lightning_rl.envs.scoring import layers_of
from lightning_rl.envs.single_agent import SOLE_GROUP
from lightning_rl.envs.trees import Tree
from lightning_rl.envs.vector_batch import VectorBatch
from lightning_rl.errors import InputError

if TYPE_CHECKING:
    from ale_py import Action, ALEInterface, AtariEnv

STICKY = "repeat_action_probability"
FIRE = 1


def is_atari(source: object) -> TypeGuard[EnvSpec]:
    return isinstance(source, EnvSpec) and str(source.entry_point).startswith("ale_py.")


def with_raw_frames(source: Source, wrappers: Sequence[GivenWrapper]) -> Source:
    """`StandardAtari` skips frames itself, and has no use for colours."""
    if is_atari(source) and StandardAtari in map(class_of, wrappers):
        return replace(source, kwargs=source.kwargs | {"frameskip": 1, "obs_type": "grayscale"})
    return source


def spare_rom_loads(simulator: Simulator) -> None:
    if type(getattr(simulator.unwrapped, "ale", None)).__name__ == "ALEInterface":
        vars(simulator.unwrapped)["ale"] = Emulator(cast("AtariEnv", simulator.unwrapped))


def play_whole_games(simulator: Simulator) -> None:
    for layer in layers_of(simulator):
        if isinstance(layer, AtariPreprocessing | StandardAtari):
            layer.terminal_on_life_loss = False


def wrappers_of_vector_env(name: str) -> Sequence[GivenWrapper]:
    """Ale-py's vector environment preprocesses, so the separate copies of evaluation must too."""
    return [StandardAtari] if re.match(r"(ale_py:)?ALE/", name) else ()


def vector_batch(
    one: Simulator,
    wrappers: Sequence[GivenWrapper],
    n_envs: int,
    kwargs: Mapping[str, object],
    info_keywords: Sequence[str],
) -> AtariBatch:
    """As many games as `n_envs`, each like `one`."""
    if type(one) is not StandardAtari or len(wrappers) > 1:
        raise InputError("ale-py's vector environment takes no wrapper but StandardAtari.")
    return AtariBatch(one, n_envs, kwargs, info_keywords)


class StandardAtari(gymnasium.Wrapper):
    """Up to 30 idle frames, then an action for each 4 frames, and the last 4 screens in grey, at 84x84.

    Rewards are clipped to [-1, 1]. A game that needs FIRE to start gets it, after a lost life too.

    Args:
        terminal_on_life_loss: End the episode at a lost life. A reset without a seed then goes on with the game.
    """

    def __init__(self, env: gymnasium.Env, terminal_on_life_loss: bool = True) -> None:
        super().__init__(FrameStackObservation(AtariPreprocessing(env), 4))
        self.terminal_on_life_loss, self._fires = terminal_on_life_loss, _needs_fire(env)
        self._lives, self._paused = 0, list[tuple[Tree, dict]]()

    @override
    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Tree, dict]:
        paused, self._paused = self._paused, []
        if paused and seed is None:
            return paused[0]
        observation, info = self.env.reset(seed=seed, options=options)
        if self._fires:
            observation, *_, info = self.env.step(FIRE)
        self._lives, self._must_fire = info["lives"], False
        return observation, info

    @override
    def step(self, action: Tree) -> tuple[Tree, SupportsFloat, bool, bool, dict]:
        observation, reward, over, truncated, info = self.env.step(FIRE if self._must_fire else action)
        died, self._lives = 0 < info["lives"] < self._lives and not (over or truncated), info["lives"]
        self._must_fire = died and self._fires
        self._paused = [(observation, info)] if died and self.terminal_on_life_loss else []
        return observation, min(max(float(reward), -1.0), 1.0), over or bool(self._paused), truncated, info


def _needs_fire(env: gymnasium.Env) -> bool:
    return env.get_wrapper_attr("get_action_meanings")()[FIRE] == "FIRE"


class Emulator:
    """Takes the place of an environment's emulator, so that a seeded reset need not load the ROM again.

    Loading is slow, and is ALE's only way to seed its sticky actions. So those are drawn here.
    """

    def __init__(self, env: AtariEnv) -> None:
        self._ale: ALEInterface = env.ale
        self._stickiness, self._rng = env.ale.getFloat(STICKY), np.random.default_rng()
        self._held: tuple[Action | int, float] = (0, 1.0)
        if self._stickiness:
            env.ale.setFloat(STICKY, 0.0)
            env.load_game()
        self._loaded = env.ale.cloneState(include_rng=True)

    def __getattr__(self, name: str) -> object:
        return getattr(self._ale, name)

    def setInt(self, key: str, value: int) -> None:
        self._ale.setInt(key, value)
        if key == "random_seed":
            self._rng = np.random.default_rng(int(value) % 2**32)

    def loadROM(self, _: object) -> None:
        self._ale.restoreState(self._loaded)

    def reset_game(self) -> None:
        self._ale.reset_game()
        self._held = (0, 1.0)

    def act(self, action: Action | int, strength: float = 1.0) -> int:
        if not self._stickiness or self._rng.random() >= self._stickiness:
            self._held = action, strength
        return self._ale.act(*self._held)  # type: ignore[arg-type]  # its stubs lack the overload for an int


class AtariBatch(VectorBatch):
    """What `StandardAtari` does, on the threads of ale-py's own vector environment."""

    def __init__(
        self, one: StandardAtari, n_envs: int, kwargs: Mapping[str, object], info_keywords: Sequence[str]
    ) -> None:
        assert one.unwrapped.spec is not None
        own = {"frameskip": 4, "reward_clipping": False, "episodic_life": False}
        given = {name: value for name, value in kwargs.items() if name not in ("obs_type", "frameskip")}
        env = gymnasium.make_vec(one.unwrapped.spec.id, n_envs, "vector_entry_point", None, None, **own, **given)
        super().__init__(env, info_keywords)
        self.terminal_on_life_loss, self._fires = one.terminal_on_life_loss, _needs_fire(one)
        self._lives = np.zeros(n_envs, np.int64)

    @override
    def seed(self, seeds: np.ndarray) -> None:
        super().seed(seeds)
        self._died, self._scores = np.zeros(self.n_envs, bool), np.zeros(self.n_envs)
        self._lives[:] = 0

    @override
    def _keep(self, observation: Tree, infos: dict) -> None:
        super()._keep(observation, infos)
        self._died, self._lives = (infos["lives"] > 0) & (infos["lives"] < self._lives), infos["lives"].copy()

    @override
    def step(self, actions: dict[str, np.ndarray]) -> Step:
        step = super().step({SOLE_GROUP: np.where(self._died[:, None] & self._fires, FIRE, actions[SOLE_GROUP])})
        outcome = step.outcomes[SOLE_GROUP]
        step.metrics["return"] = self._scores + outcome.reward[:, 0]
        self._scores = np.where(step.done, 0.0, step.metrics["return"])
        terminated = outcome.terminated | (self._died[:, None] & self.terminal_on_life_loss)
        step.outcomes[SOLE_GROUP] = outcome._replace(reward=outcome.reward.clip(-1, 1), terminated=terminated)
        return step

    @override
    def state_dict(self) -> State:
        return {"whole": False}
