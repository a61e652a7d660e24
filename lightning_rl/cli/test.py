"""`test`: score a checkpoint."""

from lightning_rl.cli.experiment import ExperimentCLI
from lightning_rl.errors import InputError
from lightning_rl.reports.tables import print_results
from lightning_rl.runs.devices import device_name
from lightning_rl.runs.folder import RunFolder
from lightning_rl.runs.loading import load_weights


def run(args: list[str]) -> int:
    cli = ExperimentCLI("test", args)
    model = cli.model
    if cli.trainer.world_size > 1:
        raise InputError("test runs on one device. Leave trainer.devices at 1.")
    folder = None if cli.config.run_dir is None else RunFolder(cli.config.run_dir)
    if folder:
        folder.check_unused()
    load_weights(model, cli.checkpoint)
    model.seed = cli.config.seed_everything
    cli.trainer.test(model, verbose=False)
    model.test_results["device"] = device_name(cli.trainer)
    print_results(model.test_results)
    if folder:
        folder.write_config(model.config())
        folder.write_results(model.test_results)
        print(f"Results: {folder.results}")
    return 0
