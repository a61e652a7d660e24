"""Iterated learning (Kirby 2001): a language is handed down from teacher to pupil, over generations."""

from collections.abc import Iterator
from typing import Any, cast, override

import numpy as np
from torch.optim import Optimizer

from lightning_rl.algorithms.on_policy import RolloutMinibatch
from lightning_rl.data.evaluation import Results
from lightning_rl.data.seeding import Purpose, isolate_rng, seed_global_generators, seed_sequence
from lightning_rl.envs.checks import CheckedEnv
from lightning_rl.envs.protocol import State
from lightning_rl.errors import InputError, check_count, check_number
from lightning_rl.networks import Batch
from lightning_rl.networks.distributions import MultiCategorical
from lightning_rl.networks.policy import acting
from lightning_rl.runs.checkpoint_file import Checkpoint, get_state
from lightning_rl.tasks.particles.corpus import Corpus, mean_return
from lightning_rl.tasks.particles.informative import InformativePPO
from lightning_rl.training import Loss


class IteratedLearning(InformativePPO):
    """Two agents with separate networks. After each generation the pupil becomes the teacher, of a new agent.

    Each generation is scored on the kinds of landmark that it trained on, on the others, and on all. The scores are
    only recorded. `learning_rate` and `ent_coef` run through their schedules once in each generation.

    Args:
        generation_steps: The environment steps of a generation. In the first, both agents are pupils.
        teacher_rate: The teacher's learning rate, as a share of the pupil's.
        replace: False is the control, in which the two swap roles but neither is ever replaced.
        kinds_per_generation: Each generation draws so many kinds to train on. Otherwise all have the same.
        imitation_steps: A new agent spends so many of its first steps only on imitating the teacher's symbols
            (Ren et al. 2020).
    """

    fixed_on_resume = (*InformativePPO.fixed_on_resume, "generation_steps", "kinds_per_generation")

    def __init__(
        self,
        env: str,
        *,
        generation_steps: int | float = 320_000,
        teacher_rate: float = 0.02,
        replace: bool = True,
        kinds_per_generation: int | None = None,
        imitation_steps: int | float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(env, share_weights=False, **kwargs)
        if len(self.groups) != 2 or self.recipe.kwargs.get("split") != "train":
            raise InputError("IteratedLearning needs env_kwargs with n_agents 2 and split train.")
        self.generation_steps = check_count("generation_steps", generation_steps, self.steps_per_round * self.n_envs)
        self.teacher_rate, self.replace = check_number("teacher_rate", teacher_rate, 0, 1), replace
        self.imitation_steps = check_count("imitation_steps", imitation_steps or 0, 0, self.generation_steps - 1)
        if self.imitation_steps and not replace:
            raise InputError("imitation_steps is for new agents, and with replace off there are none. Set it to 0.")
        world = self.recipe.probe().unwrapped
        self.n_kinds, self.kinds_per_generation = len(world.radii), kinds_per_generation
        if kinds_per_generation is not None:
            check_count("kinds_per_generation", kinds_per_generation, world.n_landmarks, self.n_kinds - 1)
            if self.recipe.n_workers or "held_out" in self.recipe.kwargs:
                raise InputError("kinds_per_generation takes neither n_workers nor env_kwargs.held_out.")
        self.scores: list[dict[str, float]] = []
        """Of the generations that are over."""

    @property
    def generation(self) -> int:
        return self.clock.env_steps // self.generation_steps

    def left_out(self, generation: int) -> list[int] | None:
        """The kinds that a generation does not train on, if it draws its own."""
        if self.kinds_per_generation is None:
            return None
        rng = np.random.default_rng(seed_sequence(self.seed, Purpose.STUDY, generation, 0))
        return rng.permutation(self.n_kinds)[self.kinds_per_generation :].tolist()

    def _deal_for(self, env: CheckedEnv, env_steps: int) -> CheckedEnv:
        if (kinds := self.left_out(env_steps // self.generation_steps)) is not None:
            env.unwrapped.held_out = np.isin(np.arange(self.n_kinds), kinds)
        return env

    @override
    def training_env(self) -> CheckedEnv:
        return self._deal_for(super().training_env(), self.clock.env_steps)

    @override
    def update(self, minibatch: RolloutMinibatch) -> bool:
        if self.generation and self.clock.env_steps % self.generation_steps < self.imitation_steps:
            return self.updater.step(self._imitation(minibatch)) is not None
        return super().update(minibatch)

    def _imitation(self, minibatch: RolloutMinibatch) -> Loss:
        """The cross-entropy from what the teacher would say in the pupil's place to what the pupil says."""
        pupil, teacher = (list(self.policies)[(self.generation + place) % 2] for place in range(2))
        batch = minibatch[pupil][0]
        with acting([self.policies[teacher]]):
            taught = cast(MultiCategorical, self.policies[teacher].decide(batch)[0])
        own, _, only_logged = self.policies[pupil].decide(batch)
        surprise = -(taught.log_probs.exp() * cast(MultiCategorical, own).log_probs)[..., -1, :].sum(-1).mean()
        return Loss(surprise, {"imitation": surprise} | only_logged)

    @override
    def progress_of(self, schedule: str) -> float:
        if schedule not in ("learning_rate", "ent_coef"):
            return super().progress_of(schedule)
        return self.clock.env_steps % self.generation_steps / self.generation_steps

    @override
    def configure_optimizers(self) -> Optimizer:
        groups = [network.parameters() for network in self.networks]
        return self.optimization.make_optimizer(groups, self.scheduled("learning_rate"))

    @override
    def learn(self, experience: dict[str, Batch]) -> None:
        generation = self.generation
        for place, group in enumerate(self.trainer.optimizers[0].param_groups):
            teaches = generation and place != generation % 2
            group["lr"] = self.scheduled("learning_rate") * (self.teacher_rate if teaches else 1)
        super().learn(experience)
        if (self.clock.env_steps + self.steps_per_round * self.n_envs) // self.generation_steps > generation:
            self.scores.append(self._score())

    @override
    def training_step(self, rounds: Iterator[dict[str, Batch]], batch_idx: int = 0) -> None:
        super().training_step(self._with_newcomers(rounds))

    def _with_newcomers(self, rounds: Iterator[dict[str, Batch]]) -> Iterator[dict[str, Batch]]:
        """An agent is replaced only once its generation's first round is asked for, so a run ends on a trained pair."""
        while self.epoch_goes_on():
            generation, into_it = divmod(self.clock.env_steps, self.generation_steps)
            if self.replace and generation and into_it < self.steps_per_round * self.n_envs:
                self._renew(generation)  # doing it twice changes nothing
            # The episodes of a round are dealt at the end of the one before.
            self._deal_for(self.collector.env, self.clock.env_steps + self.steps_per_round * self.n_envs)
            if (experience := next(rounds, None)) is None:
                return
            yield experience

    def _renew(self, generation: int) -> None:
        pupil = self.networks[generation % 2]
        with isolate_rng():
            seed_global_generators(seed_sequence(self.seed, Purpose.STUDY, generation))  # the same on every rank
            newborn = self.new_policies(self.recipe)[1][generation % 2]
        pupil.load_state_dict(newborn.state_dict())
        for parameter in pupil.parameters():
            for moment in self.trainer.optimizers[0].state[parameter].values():
                moment.zero_()

    def _score(self) -> dict[str, float]:
        evaluator = self.evaluator()
        drawn = {} if (kinds := self.left_out(self.generation)) is None else {"held_out": kinds}
        recipes = {split: self.recipe.with_kwargs({"split": split} | drawn) for split in ("train", "held_out")}
        recipes["all"] = self.recipe.with_kwargs({"split": "all", "held_out": None})
        scores = {f"{split}/return": mean_return(evaluator, recipe) for split, recipe in recipes.items()}
        evaluator.recipe = recipes["all"]
        return scores | Corpus(evaluator).speaking()

    @override
    def results(self) -> Results:
        results = super().results()
        for name in self.scores[0] if self.scores else ():
            by_generation = [scores[name] for scores in self.scores]
            results["curves"][f"test/generations/{name}"] = by_generation
        return results

    @override
    def rank_state(self) -> State:
        return super().rank_state() | {"generations": self.scores}

    @override
    def on_load_checkpoint(self, checkpoint: Checkpoint) -> None:
        super().on_load_checkpoint(checkpoint)
        for state in get_state(checkpoint)["ranks"][:1]:
            self.scores = state["generations"]
