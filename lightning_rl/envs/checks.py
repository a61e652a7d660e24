"""Stop a run at the first bad output of its environment, before that reaches a loss or a checkpoint."""

import math
import re
import traceback
from pathlib import Path
from typing import override

import numpy as np
from gymnasium import Space, spaces

from lightning_rl.envs.infos import OLD_GYM
from lightning_rl.envs.protocol import BatchedEnv, BatchWrapper, State, Step, View
from lightning_rl.envs.spaces import ACTION_MASK, choice_sizes, has_action_mask, leaf_shape, space_tree
from lightning_rl.envs.text import CHOICES, has_choices, is_text, text_id
from lightning_rl.envs.trees import leaves, map_tree
from lightning_rl.errors import InputError, RunError


def explain(error: Exception) -> str:
    """An exception in one line, with the place that raised it, since no traceback is shown."""
    if isinstance(error, InputError | RunError | ImportError):
        return str(error)
    if re.search(r"expected 5, got 4|reset\(\) got an unexpected keyword argument '(seed|options)'", str(error)):
        return OLD_GYM
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})"


def _check_array(what: str, array: np.ndarray, leading: tuple[int, ...], shape: tuple[int, ...] = ()) -> None:
    if array.shape != leading + shape:
        raise RunError(f"its {what} has shape {array.shape[len(leading) :]}, but should have shape {shape}")
    # The sum of squares is the quickest test, but it can also overflow.
    if array.dtype.kind == "f" and not math.isfinite(np.vdot(array, array)) and not np.isfinite(array).all():
        raise RunError(f"its {what} holds NaN or infinity")


def legal_flags(view: View) -> np.ndarray | None:
    """[env, agent, flag]: what the mask in the observation and the one beside it both allow."""
    if not isinstance(view.observation, dict) or ACTION_MASK not in view.observation:
        return view.action_mask
    parts = [leaf.reshape(*view.active.shape, -1) for leaf in leaves(view.observation[ACTION_MASK])]
    flags = np.concatenate(parts, -1) != 0
    return flags if view.action_mask is None else flags & view.action_mask


def check_legal_action(action_space: Space, view: View) -> None:
    """Refuse a view in which an agent must act, but its mask forbids everything or it is offered no choice."""
    if (flags := legal_flags(view)) is None:
        if (view.observation[CHOICES].reshape(view.active.shape)[view.active] == text_id(())).any():
            raise RunError(f"its {CHOICES} are empty before the episode's end")
        return
    sizes = choice_sizes(action_space)
    if not np.logical_or.reduceat(flags[view.active], sizes.cumsum() - sizes, axis=-1).all():
        raise RunError(f"its {ACTION_MASK} allows no action")


def _copied[T](tree: T) -> T:
    return map_tree(np.array, tree)


class CheckedEnv(BatchWrapper):
    """Turns exceptions, NaNs and wrong shapes into a `RunError` that names the environment and the step."""

    def __init__(self, env: BatchedEnv, name: str) -> None:
        super().__init__(env)
        self.name, self.steps, self._open = name, 0, True
        self._layouts = {name: space_tree(group.observation_space) for name, group in env.groups.items()}
        self._masked = {
            name for name, (_, seen, done) in env.groups.items() if has_action_mask(seen, done) or has_choices(seen)
        }
        self.text_ids: set[int] = set()
        """Of all that it has shown. A checkpoint must hold these texts, since its arrays hold only their ids."""

    @override
    def reset(self, rows: np.ndarray) -> dict[str, View]:
        try:
            views = self.env.reset(rows)
            views = views if self.fresh_arrays else _copied(views)
            for name, view in views.items():
                self._check_view(name, view, len(rows), ended=False)
        except Exception as error:
            raise self._fault(f"in a reset after step {self.steps:,}", error) from error
        return views

    @override
    def step(self, actions: dict[str, np.ndarray]) -> Step:
        self.steps += self.n_envs
        try:
            step = self.env.step(actions) if self.fresh_arrays else _copied(self.env.step(_copied(actions)))
            for name, (view, reward, terminated, truncated) in step.outcomes.items():
                _check_array("reward", reward, leading := view.active.shape)
                if not terminated.shape == truncated.shape == leading:
                    _check_array("terminated", terminated, leading)
                    _check_array("truncated", truncated, leading)
                self._check_view(name, view, self.n_envs, step.done)
        except Exception as error:
            if not all(np.isfinite(action).all() for action in leaves(actions)):
                raise RunError("The agent's actions hold NaN: training diverged. Lower learning_rate.") from error
            raise self._fault(f"at step {self.steps:,}", error) from error
        return step

    @override
    def states(self) -> dict[str, np.ndarray] | None:
        try:
            states = self.env.states() if self.fresh_arrays else _copied(self.env.states())
            for name, state in (states or {}).items():
                _check_array("state", state, (self.n_envs, len(self.groups[name].agents)), state.shape[-1:])
        except Exception as error:
            raise self._fault(f"at step {self.steps:,}", error) from error
        return states

    def _check_view(self, name: str, view: View, n_rows: int, ended: np.ndarray | bool) -> None:
        leading = (n_rows, len(self.groups[name].agents))
        if type(layout := self._layouts[name]) is spaces.Box:
            _check_array("observation", view.observation, leading, layout.shape)
        else:
            map_tree(lambda space, array: self._check_leaf(space, array, leading), layout, view.observation)
        if name in self._masked or view.action_mask is not None:
            must_act = view.active & ~np.reshape(ended, (-1, 1))
            check_legal_action(self.groups[name].action_space, view._replace(active=must_act))

    def _check_leaf(self, space: Space, array: np.ndarray, leading: tuple[int, ...]) -> None:
        _check_array("observation", array, leading, leaf_shape(space))
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            index = (array - space.start).reshape(*leading, -1)
            if ((index < 0) | (index >= choice_sizes(space))).any():
                raise RunError(f"its observation lies outside {space}")
        elif space.shape is None and is_text(space):
            self.text_ids.update(array.ravel().tolist())

    @override
    def close(self) -> None:
        if self._open:
            self._open = False
            self.env.close()

    def _fault(self, when: str, error: Exception) -> RunError:
        return RunError(f"The environment {self.name} failed {when}: {explain(error)}")

    @override
    def state_dict(self) -> State:
        return {"steps": self.steps, "env": self.env.state_dict()}

    @override
    def load_state_dict(self, state: State) -> None:
        self.steps = state["steps"]
        self.env.load_state_dict(state["env"])
