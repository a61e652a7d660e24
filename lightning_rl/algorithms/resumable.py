"""What goes into a checkpoint beside the weights, and how a run comes back from it."""

from copy import deepcopy
from dataclasses import asdict
from typing import Any

from lightning_rl.algorithms.experiment import Experiment
from lightning_rl.algorithms.overrides import check_overrides
from lightning_rl.data.seeding import (
    global_generator_states,
    restore_global_generators,
)
from lightning_rl.data.tally import Tally
from lightning_rl.envs.protocol import CannotRestore
from lightning_rl.envs.text import text_id, texts_of
from lightning_rl.runs.checkpoint_file import get_state, put_state
from lightning_rl.runs.run import Clock, Rows


class Resumable(Experiment):
    """An experiment that continues from a checkpoint exactly as if it had never stopped."""

    fixed_on_resume: tuple[str, ...] = (
        "env",
        "env_kwargs",
        "env_wrappers",
        "n_envs",
        "n_workers",
        "share_weights",
        "vectorized",
    )
    """Arguments that the saved state depends on."""

    _saved: dict[str, Any] | None = None
    """Held from loading until the ranks have their devices and environments."""

    def on_fit_start(self) -> None:
        super().on_fit_start()
        if self._saved is not None:
            self.load_rank_states(self._saved["ranks"])
            self._saved = None

    def rank_state(self) -> dict[str, Any]:
        """The state that differs between the ranks."""
        return {
            "collector": self.collector.state_dict(),
            "texts": texts_of(sorted(self.collector.env.text_ids)),
            "losses": self.losses.sums,
            "generators": global_generator_states(self.device),
        }

    def load_rank_states(self, states: list[dict[str, Any]]) -> bool:
        """Take this rank's part of the saved states. Says whether its episodes go on where they were."""
        # All ranks' texts, since a replay buffer may be shared out anew.
        self.collector.env.text_ids.update(text_id(text) for state in states for text in state["texts"])
        if len(states) != self.ranks.size:
            self.notify(
                f"The run was saved on {len(states)} device(s). It goes on with new episodes on {self.ranks.size}."
            )
            return False
        state, obstacle = states[self.ranks.rank], None
        self.losses = Tally(state["losses"])
        try:
            self.collector.load_state_dict(state["collector"])
        except CannotRestore as error:
            obstacle = str(error)
            self.collector.restart()
        if reason := next(filter(None, self.ranks.gather(obstacle)), None):
            self.notify(f"{self.recipe.name} cannot be restored: {reason}. The run goes on with new episodes.")
        restore_global_generators(state["generators"], self.device)  # last, since replaying may have drawn from them
        return obstacle is None

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        ranks = self.ranks.gather(self.rank_state(), everywhere=False) if hasattr(self, "collector") else []
        schedules = {name: asdict(schedule) for name, schedule in self.schedules.items()}
        run = {"config": self.config(), "clock": asdict(self.clock), "schedules": schedules, "latest": self.rows.latest}
        put_state(checkpoint, run | {"ranks": ranks})
        # In the form that `load_from_checkpoint` reads, and with no live object.
        checkpoint[self.CHECKPOINT_HYPER_PARAMS_KEY] = deepcopy(self.description["init_args"]) | {
            "_class_path": self.description["class_path"],
            "_instantiator": "pytorch_lightning.cli.instantiate_module",
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saved = get_state(checkpoint)
        if self._trainer is not None and self.trainer.state.fn == "fit":
            self.check_resumable(saved)
            self._saved = saved
        budget, self.clock = self.clock.budget, Clock(**saved["clock"])
        self.clock.change_budget(budget)
        self.seed, self.rows = saved["config"]["seed_everything"], Rows(latest=saved["latest"])
        self.prepare_to_act(testing=True)

    def check_resumable(self, saved: dict[str, Any]) -> None:
        check_overrides(saved, self.description, self.fixed_on_resume, self.schedules)
