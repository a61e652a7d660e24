import sys

from lightning_rl.cli.main import program

if __name__ == "__main__":
    sys.exit(program())
