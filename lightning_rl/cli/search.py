"""Choosing and pruning trials, with Optuna. Its study lives in memory, and is rebuilt from `trials.json`."""

import json
import signal
import sys
from collections.abc import Iterator, Mapping

import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import TrialState

from lightning_rl.cli.campaign import Campaign
from lightning_rl.cli.jobs import Job
from lightning_rl.errors import InputError
from lightning_rl.runs.trials import Trial, Trials, read_trials

FIRST_SEED = 1_000_000
"""Each trial has a seed of its own, so that the winner does not fit just one."""
RANDOM_TRIALS, TRIALS_BEFORE_PRUNING = 8, 4


def as_options(setting: Mapping[str, object]) -> list[str]:
    return [f"--{key}={value}" for key, value in setting.items()]


class Search:
    def __init__(self, campaign: Campaign, axes: list[str], ranges: dict[str, BaseDistribution]) -> None:
        self.campaign, self.ranges = campaign, ranges
        fresh = Trials(axes, json.loads(json.dumps(campaign.first.model.config())))
        self.record = read_trials(campaign.root) or fresh
        if (self.record.ranges, self.record.config) != (fresh.ranges, fresh.config):
            raise InputError(f"{campaign.root} holds a search with another config or ranges. Choose another --run_dir.")
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        # Slow starters get a third of their budget.
        pruner = optuna.pruners.MedianPruner(TRIALS_BEFORE_PRUNING, campaign.first.model.evaluation.validations // 3)
        self._study = optuna.create_study(direction="maximize", pruner=pruner)
        self._asked: dict[int, optuna.Trial] = {}
        self._trial_of: dict[Job, Trial] = {}
        self._sizes: dict[Job, int] = {}
        for trial in self.record.trials:
            self._study.enqueue_trial(trial.setting)
            self._asked[trial.number] = asked = self._study.ask(ranges)
            for step, value in enumerate(trial.returns):
                asked.report(value, step)
            if trial.state != "running":
                self._tell(trial)

    def run(self, n_trials: int) -> None:
        for job in self.campaign.runner.run(self._jobs(n_trials), self._watch):
            trial = self._trial_of[job]
            self._read(job)
            if trial.state == "running":
                self._end(trial, job.failure() if not (job.finished and trial.returns) else None)

    def _jobs(self, n_trials: int) -> Iterator[Job]:
        for number in range(max(n_trials, len(trials := self.record.trials))):
            if number == len(trials):
                self._study.sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=number)
                self._asked[number] = self._study.ask(self.ranges)
                trials.append(Trial(number, self._asked[number].params))
                self.record.write(self.campaign.root)
            if (trial := trials[number]).state != "running":
                continue
            name, setting = f"trial_{number}", as_options(trial.setting)
            try:
                model = self.campaign.resolve(setting, FIRST_SEED + number).model
            except InputError as error:  # values that are each allowed may not go together
                self._end(trial, str(error))
                continue
            self._trial_of[job := self.campaign.job(name, model, self.campaign.root / "trials" / name)] = trial
            yield job

    def _read(self, job: Job) -> bool:
        """Says whether there was a new validation."""
        trial, metrics = self._trial_of[job], job.folder.metrics
        if not metrics.exists() or self._sizes.get(job) == (size := metrics.stat().st_size):
            return False
        self._sizes[job] = size
        whole = (row for row in job.folder.read_rows() if None not in row.values())
        new = [float(row["val/return"]) for row in whole if row.get("val/return")][len(trial.returns) :]
        for value in new:
            self._asked[trial.number].report(value, len(trial.returns))
            trial.returns.append(value)
        return bool(new)

    def _watch(self, job: Job) -> None:
        trial = self._trial_of[job]
        if trial.state != "running" or not self._read(job):
            return
        at_end = len(trial.returns) >= self.campaign.first.model.evaluation.validations
        if not at_end and self._asked[trial.number].should_prune():
            self.campaign.runner.place.stop(job, signal.SIGTERM)
            trial.state = "pruned"
            self._end(trial, None)

    def _end(self, trial: Trial, failure: str | None) -> None:
        if trial.state == "running":
            trial.state = "failed" if failure else "finished"
        self._tell(trial)
        self.record.write(self.campaign.root)
        setting = ", ".join(f"{key}={x if isinstance(x, str) else f'{x:.4g}'}" for key, x in trial.setting.items())
        print(f"Trial {trial.number} {trial.state}{'' if failure else f' at {trial.score:.4g}'}: {setting}", flush=True)
        if failure:
            print(failure, file=sys.stderr)

    def _tell(self, trial: Trial) -> None:
        # The sampler keeps away from pruned trials, but would learn nothing from one that diverged.
        finished = trial.state == "finished"
        state = TrialState.COMPLETE if finished else TrialState.PRUNED
        self._study.tell(self._asked[trial.number], trial.score if finished else None, state)
