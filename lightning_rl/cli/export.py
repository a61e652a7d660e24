"""`export`: an agent that runs without this library."""

from pathlib import Path

from lightning_rl.commands import PlainParser, check_output


def run(args: list[str]) -> int:
    parser = PlainParser("export")
    parser.add_argument("--ckpt_path", required=True, help="The agent.")
    parser.add_argument("--out", type=Path, required=True, help="Ends in .onnx, or in .pt2 for torch.export.")
    parser.add_argument("--batch_size", type=int, help="The rows of every call. By default any number will do.")
    parser.add_argument("--trust", action="store_true", help="Let the checkpoint name, and so run, your own code.")
    options = parser.parse_args(args)
    check_output(options.out, ".onnx", ".pt2")

    from lightning_rl.agent import load  # after the arguments, which need no torch
    from lightning_rl.exporting import export

    for path in export(load(options.ckpt_path, options.trust), options.out, options.batch_size):
        print(f"Exported: {path}, described in {path}.json")
    return 0
