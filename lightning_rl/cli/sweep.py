"""`sweep`: one run for each seed and setting, and a table that compares them."""

from itertools import product

from lightning_rl.cli.campaign import MAX_RUNS, Campaign, campaign_parser, listed
from lightning_rl.errors import InputError, check_count
from lightning_rl.files import as_file_name


def run(args: list[str]) -> int:
    parser = campaign_parser("sweep", seeds="Each setting runs on these.")
    parser.add_argument("--vary", action="append", default=[], metavar="KEY=A,B", help="Give it again for a grid.")
    options, fit_args = parser.parse_known_args(args)
    settings = _settings(options.vary)
    check_count("The number of runs", len(settings) * len(set(options.seeds)), high=MAX_RUNS)
    campaign = Campaign("sweep", options, fit_args, options.vary, next(iter(settings.values())), MAX_RUNS)
    jobs = [job for name, setting in settings.items() for job in campaign.seeds_of(name, setting)]
    done, at_a_time = sum(job.finished for job in jobs), min(campaign.runner.at_a_time, len(jobs))
    print(f"Sweep in {campaign.root}: {len(jobs)} runs, {done} already finished, {at_a_time} at a time.", flush=True)
    return campaign.conclude(jobs)


def _settings(varied: list[str]) -> dict[str, list[str]]:
    """For each point of the grid, its folder's name and its options."""
    axes = []
    for axis in varied:
        key, _, values = axis.partition("=")
        if not key or not values:
            raise InputError(f"--vary takes KEY=A,B, as in model.gamma=0.9,0.99, not {axis}.")
        axes.append([f"{key.lstrip('-')}={value}" for value in listed(values)])
    points = list(product(*axes))
    settings = {
        ",".join(as_file_name(option.removeprefix("model.")) for option in point): [f"--{option}" for option in point]
        for point in points
    }
    if len(settings) < len(points):
        raise InputError("Two values of --vary are the same, or differ only in punctuation.")
    return settings
