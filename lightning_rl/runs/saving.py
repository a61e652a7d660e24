"""What a checkpoint holds of a run beside its weights and optimisers, and how that is taken back."""

from copy import deepcopy
from dataclasses import asdict

from pytorch_lightning import LightningModule, Trainer

from lightning_rl.data.averages import Averages
from lightning_rl.data.seeding import (
    global_generator_states,
    restore_global_generators,
)
from lightning_rl.envs.input_files import changed_file
from lightning_rl.envs.protocol import CannotRestore, State
from lightning_rl.envs.text import ids_in, remember, text_id, texts_of
from lightning_rl.errors import InputError
from lightning_rl.networks.vocabulary import words_in
from lightning_rl.runs import slurm
from lightning_rl.runs.checkpoint_file import Checkpoint, get_state, put_state
from lightning_rl.runs.migrations import conventions_of
from lightning_rl.runs.overrides import changed_options, check_files, check_overrides
from lightning_rl.runs.run import Run
from lightning_rl.training.clock import Clock
from lightning_rl.training.optimization import scheduled_groups
from lightning_rl.training.rows import LoggedValues


def rank_state(run: Run) -> State:
    return {
        "collector": run.collector.state_dict(),
        "losses": run.rows.losses.state_dict(),
        "logged": run.rows.training.state_dict(),
        "optimization": run.optimization.state_dict(),
        "generators": global_generator_states(run.device),
        "discounted_sums": [scaler.running_sum for scaler in run.reward_scalers],
    }


def load_rank_states(run: Run, states: list[State]) -> bool:
    # All ranks' texts, since a replay buffer may be shared out anew.
    run.collector.env.text_ids.update(text_id(text) for state in states for text in state["texts"])
    if len(states) != run.ranks.size:
        run.notify(f"The run was saved on {len(states)} device(s). It goes on with new episodes on {run.ranks.size}.")
        return False
    state, obstacle = states[run.ranks.rank], None
    run.rows.losses, run.rows.training = Averages(state["losses"]), LoggedValues(state["logged"])
    try:
        run.collector.load_state_dict(state["collector"])
        for scaler, sums in zip(run.reward_scalers, state["discounted_sums"], strict=True):
            scaler.running_sum = sums
    except CannotRestore as error:
        obstacle = str(error)
        run.collector.restart()
    if reason := next(filter(None, run.ranks.gather(obstacle)), None):
        run.notify(f"{run.environments.final.name} cannot be restored: {reason}. The run goes on with new episodes.")
    restore_global_generators(state["generators"], run.device)  # last, since replaying may have drawn from them
    return obstacle is None


def save_run(run: Run, checkpoint: Checkpoint) -> None:
    state = {
        "config": run.config(),
        "conventions": run.conventions.record,
        "side_masked": run.side_masked,
        "clones": run.clones,
        "slurm_job": slurm.job_id(),
        "words": words_in(*run.policies.values()),
        "files": run.environments.files,
        "statistics": run.environments.statistics,
        "curriculum": run.environments.curriculum.state_dict(),
        "clock": asdict(run.clock),
        "schedules": {name: asdict(schedule) for name, schedule in run.schedules.items()},
        "latest": run.rows.latest,
        "ranks": run.ranks.gather(_with_texts(run, run.rank_state()), everywhere=False)
        if hasattr(run, "collector")
        else [],
    }
    put_state(checkpoint, state)
    # In the form that `load_from_checkpoint` reads, and with no live object.
    checkpoint[LightningModule.CHECKPOINT_HYPER_PARAMS_KEY] = deepcopy(run.description["init_args"]) | {
        "_class_path": run.description["class_path"],
        "_instantiator": "pytorch_lightning.cli.instantiate_module",
    }


def _with_texts(run: Run, state: State) -> State:
    """Arrays hold only the ids of texts. Those that no array holds any more are left out."""
    return state | {"texts": texts_of(ids_in(state, run.collector.env.text_ids))}


def restore_run(run: Run, checkpoint: Checkpoint) -> None:
    """All but the weights, which come next. Doing it again changes nothing."""
    saved = get_state(checkpoint)
    if run.is_fitting:
        check_overrides(saved, run.description, run.fixed_on_resume, run.schedules)
        check_files(saved, run.environments.files)
        run.resumed = saved
    elif path := changed_file(
        saved["files"], {name: x for name, x in run.environments.files.items() if name in (saved["files"] or ())}
    ):
        run.notify(f"{path} has changed since this agent was trained on it.", once=True)
    remember(saved["words"])
    run.side_masked, run.environments.statistics = saved["side_masked"], saved["statistics"]
    run.environments.curriculum.load_state_dict(saved["curriculum"])
    run.adopt(conventions_of(saved["conventions"]))
    budget, run.clock = run.clock.budget, Clock(**saved["clock"])
    run.clock.change_budget(budget)
    run.seed, run.rows.latest = saved["config"]["seed_everything"], saved["latest"]
    run.prepare_to_act(testing=True)


def go_on(trainer: Trainer, run: Run) -> None:
    """What a resumed run takes back only once it has its device, its optimisers and its environments."""
    if (saved := run.resumed) is None:
        return
    changed = set(changed_options(saved, run.description))
    if not scheduled_groups(trainer) and "learning_rate" in changed:
        raise InputError("model.learning_rate cannot change on resume: configure_optimizers has its own rates.")
    if not run.clock.spent and scheduled_groups(trainer) and run.schedules.value("learning_rate") == 0:
        run.notify("learning_rate is at 0, so nothing more is learned. Set --model.learning_rate.")
    run.load_rank_states(saved["ranks"])
    for state in saved["ranks"][run.ranks.rank :][:1] or saved["ranks"][:1]:
        run.optimization.load_state_dict(state["optimization"], not {"compile", "total_timesteps"} & changed)
    run.resumed = None
