import fcntl
import io
import os
import pty
import select
import subprocess
import sys
import termios
from pathlib import Path

import pytest

from lightning_rl.cli.main import main
from tests.helpers import COMMAND, QUICK_TEST, fit

RIGHT, CTRL_C, CTRL_D = b"\x1b[C", b"\x03", b"\x04"


def read_until(terminal, wanted):
    shown = b""
    while wanted not in shown:
        assert select.select([terminal], [], [], 120)[0], shown
        shown += os.read(terminal, 4096)
    return shown.decode()


@pytest.mark.parametrize(("last_key", "code"), [(b"q", 0), (CTRL_D, 0), (CTRL_C, 130)])
def test_baba_is_played_with_arrow_keys_and_the_terminal_is_left_as_it_was(last_key, code):
    Path("level.txt").write_text("_____\n_B12_\n_F13_\n_b.f_\n_____\n")
    ours, theirs = pty.openpty()
    before = termios.tcgetattr(theirs)
    process = subprocess.Popen(
        [*COMMAND, "play", "--level=level.txt"],
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),  # so that Ctrl-C is a signal
    )
    try:
        assert "BABA    IS    YOU" in read_until(ours, b"q quits")
        assert termios.tcgetattr(theirs) != before
        os.write(ours, RIGHT + b"x" + RIGHT)
        assert "Step 2: reward 1, return 1. You win!" in read_until(ours, b"plays again")
        os.write(ours, last_key)
        assert process.wait(timeout=60) == code
        assert termios.tcgetattr(theirs) == before
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)


def played(monkeypatch, capsys, typed, *args):
    capsys.readouterr()
    monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
    assert main(["play", *args]) == 0
    return capsys.readouterr().out


def test_home_world_takes_typed_commands(monkeypatch, capsys):
    tour = "eat apple\nsleep bed\nwatch tv\nexercise bike\n"
    typed = "  Eat   APLE\n" + tour.join(["", "go north\ngo west\n", "go south\n", "go east\n", "go north\n", ""])
    shown = played(monkeypatch, capsys, typed, "--config=home_tabular", "--seed=3")
    assert "Did you mean eat apple?" in shown
    assert "reward -0.11" in shown


def test_the_cups_are_picked_by_number_with_the_agents_hint(monkeypatch, capsys):
    monkeypatch.setattr("lightning_rl.tasks.bandits.bandit.BASELINE_EPISODES", 100)
    checkpoint = fit("run", "--config=bandit_cups", "--model.total_timesteps=1", *QUICK_TEST)
    options = [f"--ckpt_path={checkpoint}", "--model.env_kwargs.trial_length=2", "--model.env_kwargs.p=1"]
    shown = played(monkeypatch, capsys, "7\n1\n2\n", *options)
    assert shown.count("The agent would choose: cup") == 2
    assert "Type a number from 1 to 2" in shown
    assert "return 1. The end." in shown


def test_any_discrete_environment_is_shown_by_its_own_drawing_or_its_numbers(monkeypatch, capsys):
    assert "\x1b[41mS\x1b[0mFFF" in played(monkeypatch, capsys, "", "--model.env=FrozenLake-v1")
    assert "2. action 1" in played(monkeypatch, capsys, "", "--model.env=Blackjack-v1")


def test_a_story_needs_no_torch_and_its_config_may_come_from_windows():
    config = Path("mon récit/story.yaml")
    config.parent.mkdir()
    config.write_text(
        "# é\nmodel:\n  init_args:\n    env: lightning_rl/Story-v0\n", encoding="utf-8-sig", newline="\r\n"
    )
    code = "import sys; from lightning_rl.cli.main import main; sys.exit(main() or 'torch' in sys.modules)"
    run = subprocess.run([sys.executable, "-c", code, "play", f"--config={config}"], input=b"1\n", capture_output=True)
    assert (run.returncode, run.stderr) == (0, b"")
    assert b"Step 1: reward" in run.stdout


@pytest.mark.parametrize(
    ("args", "message"),
    [([], "Give a --config"), (["--config=pendulum_ppo"], "Discrete"), (["--id=3"], "needs --level")],
)
def test_what_cannot_be_played_is_refused(args, message, capsys):
    assert main(["play", *args]) == 2
    assert message in capsys.readouterr().err
