"""`fit`: train and test, or resume."""

import shlex
import shutil
import signal
import sys
from contextlib import ExitStack
from itertools import product
from pathlib import Path

from lightning_fabric.utilities.exceptions import MisconfigurationException

from lightning_rl.cli.experiment import ExperimentCLI
from lightning_rl.cli.report import FILE_NAME, write_report
from lightning_rl.errors import InputError, RunError, Stopped
from lightning_rl.reports.items import Picture
from lightning_rl.reports.tables import print_results
from lightning_rl.runs import RunRecorder
from lightning_rl.runs.checkpoint_file import get_state
from lightning_rl.runs.devices import results_on_device
from lightning_rl.runs.outputs import writes_files
from lightning_rl.runs.overrides import check_files, check_overrides
from lightning_rl.runs.run import is_dev_run
from lightning_rl.runs.tracking import trackers_of
from lightning_rl.runs.trust import needs_trust


def run(args: list[str]) -> int:
    cli = ExperimentCLI("fit", args)
    with ExitStack() as stack:
        for tracker in trackers_of(cli.trainer):
            stack.callback(tracker.close)
        return _fit(cli)


def _fit(cli: ExperimentCLI) -> int:
    model, trainer, recorder = cli.model, cli.trainer, cli.recorder
    # These are refused here, before other ranks are started.
    requeued = recorder.left_by_this_job(trainer.default_root_dir, model)
    recorder.check_folder(requeued or cli.ckpt_path)
    if cli.ckpt_path is not None:
        _check_overrides(cli)
        del cli.checkpoint  # it may hold a large replay buffer, and Lightning reads its own copy
    for note in cli.notes:
        model.notify(note)
    # As in Python, a Trainer without checkpoints gets a run folder only if one is named.
    if recording := recorder.checkpoints or recorder.run_dir is not None or cli.ckpt_path is not None:
        trainer.callbacks.append(recorder)  # type: ignore[attr-defined]
    elif trackers_of(trainer):
        raise InputError("This logger writes into the run folder. With enable_checkpointing off, give a --run_dir.")
    try:
        trainer.fit(model, ckpt_path=requeued or cli.ckpt_path, weights_only=True)
    except SystemExit as stop:  # from a signal during training, or from Lightning, after Ctrl-C during the test
        if hasattr(recorder, "folder") and recorder.folder.last.exists():
            model.notify(f"Stopped at step {model.clock.env_steps:,}. To resume:\n{_resume_command(cli, recorder)}")
        return int(stop.code or 0) if isinstance(stop, Stopped) else 128 + signal.SIGINT
    except MisconfigurationException as error:
        raise InputError(str(error)) from error
    except RuntimeError as error:
        if str(error).startswith("Early stopping conditioned on"):
            raise RunError(str(error)) from error
        if trainer.world_size > 1 and "by peer" in str(error):
            raise RunError(f"Rank {trainer.global_rank} stops, because another rank has failed.") from error
        raise
    if is_dev_run(trainer):
        model.notify(f"The fast_dev_run went through {model.clock.env_steps:,} steps. Nothing was written.")
    elif trainer.is_global_zero and not recording:
        print_results(results_on_device(trainer))
    elif trainer.is_global_zero:
        if not hasattr(recorder, "folder"):
            raise InputError(
                "The Trainer's limits allow no more training. Raise its max_epochs, max_steps or max_time."
            )
        if model.clock.env_steps < model.clock.budget:
            model.notify(f"A Trainer limit or a callback ended the run before its {model.clock.budget:,} steps.")
        print_results(recorder.folder.read_results())
        print(f"Run folder: {recorder.folder.path}", flush=True)
        if cli.config.report:
            _report(cli, recorder.folder.path)
    return 0


def _report(cli: ExperimentCLI, folder: Path) -> None:
    for section in write_report([folder], folder / FILE_NAME, needs_trust(cli.model.config()), nested=False):
        for item, tracker in product(section.items, trackers_of(cli.trainer)):
            if isinstance(item, Picture):
                tracker.log_picture(f"{section.title}/{item.title}", item.data, item.format, cli.model.clock.env_steps)


def _check_overrides(cli: ExperimentCLI) -> None:
    saved = get_state(cli.checkpoint)
    check_overrides(saved, cli.model.description, cli.model.fixed_on_resume, cli.model.schedules)
    check_files(saved, cli.model.environments.files)
    if cli.model.seed != saved["config"]["seed_everything"]:
        raise InputError("seed_everything cannot change on resume: the generators are restored. Start a new run.")


def _resume_command(cli: ExperimentCLI, recorder: RunRecorder) -> str:
    python = "python" if shutil.which("python") == sys.executable else sys.executable
    config = cli.model.config()
    command = [python, "-m", "lightning_rl", "fit", "--ckpt_path", recorder.last_model_path]
    return shlex.join(command + ["--trust"] * (cli.trusted or needs_trust(config) or writes_files(config)))
