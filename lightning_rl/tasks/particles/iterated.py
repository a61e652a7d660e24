"""Iterated learning (Kirby 2001): a language is handed down from teacher to pupil, over generations."""

from collections.abc import Iterator
from typing import Any, override

from torch.optim import Optimizer

from lightning_rl.data.evaluation import Results
from lightning_rl.data.seeding import Purpose, isolate_rng, seed_global_generators, seed_sequence
from lightning_rl.envs.protocol import State
from lightning_rl.errors import InputError, check_count, check_number
from lightning_rl.networks import Batch
from lightning_rl.runs.checkpoint_file import Checkpoint, get_state
from lightning_rl.tasks.particles.corpus import Corpus, mean_return
from lightning_rl.tasks.particles.informative import InformativePPO

SPLITS = ("train", "held_out", "all")


class IteratedLearning(InformativePPO):
    """Two agents with separate networks. After each generation the pupil becomes the teacher, of a new agent.

    Each generation is scored on the kinds of landmark that it trained on, on the others, and on all. The scores are
    only recorded. `learning_rate` and `ent_coef` run through their schedules once in each generation.

    Args:
        generation_steps: The environment steps of a generation. In the first, both agents are pupils.
        teacher_rate: The teacher's learning rate, as a share of the pupil's.
        replace: False is the control, in which the two swap roles but neither is ever replaced.
    """

    fixed_on_resume = (*InformativePPO.fixed_on_resume, "generation_steps")

    def __init__(
        self,
        env: str,
        *,
        generation_steps: int | float = 320_000,
        teacher_rate: float = 0.02,
        replace: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(env, share_weights=False, **kwargs)
        if len(self.groups) != 2 or self.recipe.kwargs.get("split") != "train":
            raise InputError("IteratedLearning needs env_kwargs with n_agents 2 and split train.")
        self.generation_steps = check_count("generation_steps", generation_steps, self.steps_per_round * self.n_envs)
        self.teacher_rate, self.replace = check_number("teacher_rate", teacher_rate, 0, 1), replace
        self.scores: list[dict[str, float]] = []
        """Of the generations that are over."""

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
        generation = self.clock.env_steps // self.generation_steps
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
        recipes = {split: self.recipe.with_kwargs({"split": split}) for split in SPLITS}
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
