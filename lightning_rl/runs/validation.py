"""Scoring a run on the way."""

from contextlib import suppress

from lightning_rl.data.evaluation import CannotOpen, Evaluator, Interrupted
from lightning_rl.runs.run import Run


def validate(run: Run, evaluator: Evaluator, fitting: bool) -> dict[str, float]:
    """No scores if a signal comes first. An environment that allows few copies gets those of training."""
    evaluator.interrupted = lambda: fitting and run.stop_requested
    lengths = run.collector.episodes.means() if fitting else {}
    usual_length = lengths.get("length", run.rows.latest.get("train/length", 0))
    with suppress(Interrupted):
        try:
            return evaluator.validate(usual_length)
        except CannotOpen:
            if not fitting:
                raise
            with run.environments.lending(run.collector, run.on_new_episodes):
                return evaluator.validate(usual_length)
    return {}
