"""`list`: the shipped experiments."""

from lightning_rl.cli.configs import shipped_configs
from lightning_rl.commands import PlainParser


def run(args: list[str]) -> int:
    PlainParser("list").parse_args(args)
    configs = shipped_configs()
    width = max(map(len, configs))
    for name, path in configs.items():
        summary = path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
        print(f"{name:<{width}}  {summary}")
    return 0
