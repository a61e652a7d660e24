"""`tune`: search for the best settings, and score them again on seeds that the search never saw."""

from importlib.util import find_spec

import yaml

from lightning_rl.cli.campaign import MAX_RUNS, Campaign, campaign_parser
from lightning_rl.errors import InputError, RunError, check_count, missing_extra
from lightning_rl.files import write_text
from lightning_rl.runs.folder import RunFolder

AT_A_TIME_ON_SLURM = 4
"""A trial learns only from those that ended before it began."""


def run(args: list[str]) -> int:
    parser = campaign_parser("tune", seeds="The winner is scored again on these.")
    parser.add_argument(
        "--search",
        action="append",
        required=True,
        metavar="KEY=RANGE",
        help="LOW:HIGH, log:LOW:HIGH, int:LOW:HIGH, int:log:LOW:HIGH or A,B,C. Give it again for more keys.",
    )
    parser.add_argument("--trials", type=int, default=20, help="Raise it to search on. (default: 20)")
    options, fit_args = parser.parse_known_args(args)
    if not find_spec("optuna"):
        raise missing_extra("optuna")
    from lightning_rl.cli.ranges import extremes, parse_ranges
    from lightning_rl.cli.search import FIRST_SEED, Search, as_options

    n_trials, ranges = check_count("--trials", options.trials, high=MAX_RUNS), parse_ranges(options.search)
    if any(0 <= seed - FIRST_SEED < MAX_RUNS for seed in options.seeds):
        raise InputError(f"The trials use the seeds from {FIRST_SEED} on. Give other --seeds.")
    campaign = Campaign("tune", options, fit_args, options.search, [], AT_A_TIME_ON_SLURM)
    if not campaign.first.model.evaluation.validations:
        raise InputError("tune compares validation returns. Set model.evaluation.validations, as to 10.")
    for key, within in ranges.items():  # a bad key or bound is refused now, and not in some late trial
        for value in extremes(within):
            campaign.resolve(as_options({key: value}), 0)

    with RunFolder(campaign.root).lock():
        search = Search(campaign, options.search, ranges)
        print(f"Search in {campaign.root}: {n_trials} trials, {campaign.runner.at_a_time} at a time.", flush=True)
        search.run(n_trials)
        if (best := search.record.best) is None:
            raise RunError("No trial has finished, so there is no winner.")
        jobs = campaign.seeds_of(f"winner_{best.number}", as_options(best.setting))
        write_text(path := campaign.root / "best.yaml", yaml.safe_dump(jobs[0].config, sort_keys=False))
        print(f"Trial {best.number} wins, and its config is {path}. Scoring it on fresh seeds.", flush=True)
        return campaign.conclude(jobs)
