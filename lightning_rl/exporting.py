"""An agent as an ONNX model or a `torch.export` program, which runs without this library."""

import io
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO, cast, override

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

from lightning_rl.agent import Agent
from lightning_rl.commands import check_output
from lightning_rl.data.seeding import CPU
from lightning_rl.envs import Group
from lightning_rl.envs.spaces import ACTION_MASK, blank_value, choice_sizes, parts_of, space_tree, stack_leaf
from lightning_rl.envs.text import CHOICES, is_text
from lightning_rl.envs.trees import Tree, leaves, map_tree
from lightning_rl.errors import InputError, check_count, missing_extra
from lightning_rl.files import as_file_name, replacing, write_text
from lightning_rl.networks import Policy
from lightning_rl.networks.choices import NO_CHOICE
from lightning_rl.networks.matching import MatchScorer
from lightning_rl.networks.text import PretrainedEncoder, TextEncoder, WordEncoder
from lightning_rl.networks.vocabulary import Vocabulary

EXAMPLE_ROWS, EXAMPLE_WORDS, EXAMPLE_CHOICES = 3, 5, 7
"""Tracing takes a size of 1 for fixed, and equal sizes for one."""


def export(agent: Agent, path: str | Path, batch_size: int | None = None) -> list[Path]:
    """Write the agent's greedy policy, and beside it a JSON file that describes it. Returns the programs' paths.

    Args:
        path: Ends in `.onnx` or `.pt2`. With several kinds of agent, each gets a file with its name before that.
        batch_size: The rows of every call. By default any number will do.
    """
    path, model = check_output(Path(path), ".onnx", ".pt2"), agent.model
    if (onnx := path.suffix.lower() == ".onnx") and not find_spec("onnxscript"):
        raise missing_extra("onnx")
    if any(estimate["mean"].ndim for estimate in model.environments.statistics):
        raise InputError(
            "Cannot export the statistics of a wrapper such as NormalizeObservation, which lie outside the network. "
            "Train with policy.normalize_observations in its place."
        )
    rows = batch_size if batch_size is None else check_count("batch_size", batch_size, high=2**16)
    actors = {name: Actor(model.policies[name], group, model.side_masked) for name, group in model.groups.items()}
    programs = {name: actor.as_onnx(rows) if onnx else actor.traced(rows) for name, actor in actors.items()}
    written = []
    for name, program in programs.items():
        written.append(path if len(programs) == 1 else path.with_suffix(f".{as_file_name(name)}{path.suffix}"))
        with replacing(written[-1]) as file:
            _save(program, file)
        description = actors[name].description() | {"env_wrappers": model.description["init_args"]["env_wrappers"]}
        write_text(Path(f"{written[-1]}.json"), json.dumps(description, indent=2) + "\n")
    return written


def _save(program: ExportedProgram | bytes, file: BinaryIO) -> None:
    if isinstance(program, bytes):
        file.write(program)
    else:
        torch.export.save(program, file)


class Actor(nn.Module):
    """One step of a policy, from and to flat lists of tensors."""

    def __init__(self, policy: Policy, group: Group, side_masked: bool) -> None:
        super().__init__()
        self.policy, self.group = deepcopy(policy).to(CPU).requires_grad_(False), group
        self.eval()
        layout = space_tree(group.observation_space)
        self.names = _named(layout, "observation")
        self.spaces: dict[str, Space] = dict(zip(leaves(self.names), leaves(layout), strict=True))
        self.vocabularies = self._vocabularies()
        self.takes_mask = policy.chooses or side_masked

    def _vocabularies(self) -> dict[str, dict[str, int]]:
        found = {}
        for part in self.policy.modules():
            if isinstance(part, MatchScorer):
                raise InputError("Cannot export text.interaction match, which compares the letters of words.")
            if isinstance(part, TextEncoder) and not isinstance(part, WordEncoder):
                what = "text.pretrained" if isinstance(part, PretrainedEncoder) else type(part).__name__
                raise InputError(f"Cannot export {what}, which reads sentences and not word indices.")
            if isinstance(part, Vocabulary):
                found[cast(str, part.pick(self.names))] = words = part.spelled()
                if len(part) == len(part.digests):
                    raise InputError("Cannot export a full vocabulary. Train with a larger text.vocabulary_size.")
                if len(words) < len(part):
                    raise InputError("Cannot export this vocabulary, which 0.2.0 saved without its words' letters.")
        for name, space in self.spaces.items():
            if is_text(space) and name not in found:
                raise InputError(f"Cannot export {type(self.policy.encoder).__name__}, which reads {name} as text.")
        return found

    def example(self, rows: int) -> dict[str, Tensor]:
        inputs, n_actions = {}, EXAMPLE_CHOICES
        for name, space in self.spaces.items():
            if is_text(space):
                lists = (EXAMPLE_CHOICES,) * (self.policy.chooses and name == self.names[CHOICES])
                inputs[name] = torch.zeros(rows, *lists, EXAMPLE_WORDS, dtype=torch.int64)
            else:
                inputs[name] = torch.from_numpy(stack_leaf(space, [blank_value(space)] * rows))
        if self.takes_mask:
            n_actions = n_actions if self.policy.chooses else int(choice_sizes(self.group.action_space).sum())
            inputs[ACTION_MASK] = torch.ones(rows, n_actions, dtype=torch.bool)
        memory = self.policy.blank_memory(rows, CPU)
        return inputs if memory is None else inputs | {"memory": memory}

    def _free_axes(self, name: str, ndim: int, rows: int | None) -> dict[int, str]:
        axes = {0: "batch"} if rows is None else {}
        if self.policy.chooses and name in (ACTION_MASK, self.names[CHOICES]):
            axes[1] = "choice"
        return axes | {ndim - 1: f"{name}.word"} if name in self.vocabularies else axes

    @property
    def inputs(self) -> list[str]:
        return [*self.spaces, *[ACTION_MASK] * self.takes_mask, *["memory"] * (self.policy.memory is not None)]

    @property
    def outputs(self) -> list[str]:
        return [*_action_names(self.group.action_space), *["next_memory"] * (self.policy.memory is not None)]

    @override
    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        given = dict(zip(self.inputs, tensors, strict=True))
        observation, mask = map_tree(given.get, self.names), given.get(ACTION_MASK)
        if self.policy.chooses:
            observation[CHOICES] = observation[CHOICES].where(given[ACTION_MASK][..., None], NO_CHOICE)
        start = torch.zeros(tensors[0].shape[0], dtype=torch.bool)  # a memory of zeros is the start
        choice, memory = self.policy(observation, given.get("memory"), start)
        return tuple(leaves((self.policy.head.for_env(self.policy.restrict(choice, mask).mode()), memory)))

    def _tracing_inputs(self, rows: int | None) -> tuple[tuple[Tensor, ...], tuple[dict[int, object], ...]]:
        example = self.example(rows or EXAMPLE_ROWS)
        free = (dict.fromkeys(self._free_axes(name, x.ndim, rows), Dim.DYNAMIC) for name, x in example.items())
        return tuple(example.values()), tuple(free)

    def traced(self, rows: int | None) -> ExportedProgram:
        if self._reads_in_order:
            raise InputError("Cannot export a gru or lstm text.encoder to .pt2, which would fix the length. Use .onnx.")
        inputs, free = self._tracing_inputs(rows)
        with self._refusing(rows):
            return torch.export.export(self, inputs, dynamic_shapes=(free,))

    @property
    def _reads_in_order(self) -> bool:
        return any(isinstance(part, WordEncoder) and part.rnn is not None for part in self.modules())

    def as_onnx(self, rows: int | None) -> bytes:
        # Its own tracing keeps a recurrence of any length, but quietly fixes any other axis that it cannot keep free.
        source, (inputs, free) = self if self._reads_in_order else self.traced(rows), self._tracing_inputs(rows)
        with self._refusing(rows):
            names = {"input_names": self.inputs, "output_names": self.outputs}
            program = torch.onnx.export(source, inputs, dynamic_shapes=(free,), verbose=False, **names)  # type: ignore[arg-type]
            assert program is not None
            for axes, given in zip(free, program.model.graph.inputs, strict=True):
                if given.shape and any(given.shape.is_static(axis) for axis in axes):
                    raise ValueError(f"{given.name} has a free axis, but the network specialized it")
        return program.model_proto.SerializeToString()

    @contextmanager
    def _refusing(self, rows: int | None) -> Iterator[None]:
        logging.disable(logging.ERROR)
        try:
            with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):  # torch prints half a graph
                yield
        except Exception as error:  # a user's network can fail in any way
            raise InputError(self._reason(error, rows)) from error
        finally:
            logging.disable(logging.NOTSET)

    def _reason(self, error: BaseException, rows: int | None) -> str:
        culprit, trace = type(self.policy).__name__, error.__traceback__
        while trace is not None:
            part, trace = trace.tb_frame.f_locals.get("self"), trace.tb_next
            culprit = type(part).__name__ if any(part is own for own in self.policy.modules()) else culprit
        if rows is None and "specialized it" in str(error):
            return (
                f"Cannot export {culprit} for any number of rows: its code fixes that number, as len(tensor) does. "
                "Use tensor.shape[0] there, or give a batch_size."
            )
        while error.__cause__ is not None:
            error = error.__cause__
        return f"Cannot export {culprit}: {str(error).strip().partition('\n')[0][:200]}"

    def description(self) -> dict[str, object]:
        inputs = {
            name: {
                "dtype": str(np.asarray(x).dtype),
                "shape": [self._free_axes(name, x.ndim, None).get(axis, size) for axis, size in enumerate(x.shape)],
            }
            for name, x in self.example(1).items()
        }
        agents = list(map(str, self.group.agents))
        return {"agents": agents, "inputs": inputs, "outputs": self.outputs, "vocabulary": self.vocabularies}


def _named(tree: Tree, name: str) -> Tree:
    if isinstance(tree, dict):
        return {key: _named(branch, f"{name}.{key}") for key, branch in tree.items()}
    if isinstance(tree, tuple):
        return tuple(_named(branch, f"{name}.{place}") for place, branch in enumerate(tree))
    return None if tree is None else name


def _action_names(space: Space) -> Iterator[str]:
    return leaves(_named(parts_of(space), "action"))
