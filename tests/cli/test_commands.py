import json
import os
import pty
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

import lightning_rl
from lightning_rl.cli.configs import shipped_configs
from lightning_rl.cli.experiment import ExperimentCLI
from lightning_rl.cli.main import main
from lightning_rl.reports.tables import summarize
from tests.helpers import COMMAND, QUICK_TEST, ROOT, Diary, callback, fit, results, rows, same_weights, weights

BABA = [
    "--config=baba_internal",
    "--model.n_envs=64",
    "--model.batch_size=512",
    "--model.total_timesteps=2048",
    *QUICK_TEST,
]
CARTPOLE = ["--model=A2C", "--model.env=CartPole-v1", "--model.total_timesteps=640", *QUICK_TEST]


def test_a_piped_run_prints_plain_lines_and_a_table_and_fills_its_folder():
    run = subprocess.run([*COMMAND, "fit", *BABA, "--report=true"], capture_output=True, text=True, check=True)
    (folder,) = Path("logs/baba_internal").iterdir()
    assert run.stderr == f"Training in {folder}, on CPU\n"
    assert re.search(r"^2,048/2,048  [\d,]+ steps/s  return \S+  success \S+%  0:00:00 left$", run.stdout, re.MULTILINE)
    assert re.search(r"test/held_out/success +[\d.]+", run.stdout)
    assert not re.search("[\x1b\r]", run.stdout)
    files = {str(path.relative_to(folder)) for path in folder.rglob("*.*")}
    assert files >= {
        "config.yaml",
        "report.html",
        "metrics.csv",
        "results.json",
        "checkpoints/last.ckpt",
        "checkpoints/best.ckpt",
    }
    result = results(folder)
    assert (result["env_steps"], result["seed"]) == (2048, 0)
    assert result["train_seconds"] > 0
    assert all(isinstance(value, float) for value in result["metrics"].values())


def test_a_terminal_gets_a_live_bar():
    ours, theirs = pty.openpty()
    terminal = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    process = subprocess.Popen([*COMMAND, "fit", *CARTPOLE], stdout=theirs, stderr=theirs, env=terminal)
    os.close(theirs)
    shown = b""
    while b"Run folder" not in shown:
        shown += os.read(ours, 4096)
    assert process.wait(timeout=60) == 0
    os.close(ours)
    assert re.search(r"\x1b\[2K640/640 .* steps/s .* left .*━", shown.decode(errors="replace"))


def test_help_and_list_import_no_torch():
    code = (
        "import sys; from lightning_rl.cli.main import main; main([]); main(['list']); sys.exit('torch' in sys.modules)"
    )
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "sweep" in shown
    assert all(re.search(rf"^{name} +[A-Z].*\.$", shown, re.MULTILINE) for name in shipped_configs())


def test_the_saved_config_reruns_the_run_and_the_seed_matters():
    first = fit("first", *BABA, "--seed_everything=3", "--model.total_timesteps=2e3")
    assert same_weights(first, fit("again", "--config=first/config.yaml"))
    assert not same_weights(first, fit("other", "--config=first/config.yaml", "--seed_everything=4"))
    assert results("again")["seed"] == 3


@pytest.mark.parametrize("env", ["tests.toys.Relay", "lightning_rl/Story-v0"], ids=["agents", "a vocabulary"])
@pytest.mark.exhaustive
def test_a_run_does_not_depend_on_the_hash_seed(env):
    args = [*COMMAND, "fit", *CARTPOLE, f"--model.env={env}", "--trainer.accelerator=cpu"]
    runs = [subprocess.Popen([*args, f"--run_dir={seed}"], env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12"]
    assert [run.wait(timeout=120) for run in runs] == [0, 0]
    assert same_weights("1/checkpoints/last.ckpt", "2/checkpoints/last.ckpt")
    vocabularies = [held for name, held in weights("1/checkpoints/last.ckpt").items() if name.endswith("digests")]
    assert [(digests >= 0).sum() > 20 for digests in vocabularies] == [True] * 2 * ("Story" in env)


def test_a_policy_class_keeps_its_own_defaults_and_options_beat_files(capsys):
    with pytest.raises(SystemExit):
        main(["fit", "--seed_everything=7", "--config=bandit_independent", "--print_config"])
    config = yaml.safe_load(capsys.readouterr().out)
    assert config["seed_everything"] == 7
    assert config["model"]["init_args"]["policy"]["init_args"]["memory_size"] == 21


def test_interpolation_sees_overrides(capsys):
    config = {"env": "CartPole-v1", "n_steps": 32, "batch_size": "${model.init_args.n_steps}"}
    Path("linked.yaml").write_text(yaml.safe_dump({"model": {"class_path": "PPO", "init_args": config}}))
    fit("run", "--config=linked.yaml", "--model.n_steps=16", "--model.total_timesteps=1", *QUICK_TEST)
    assert yaml.safe_load(Path("run/config.yaml").read_text())["model"]["init_args"]["batch_size"] == 16


def test_environment_arguments_keep_their_types_through_files_options_and_checkpoints():
    given = {"code": "007", "word": "no", "pays": {0: 1.5}, "limit": float("inf"), "nested": {"kept": 1}}
    model = {"class_path": "A2C", "init_args": {"env": "tests.toys.Tolerant", "env_kwargs": given}}
    Path("typed.yaml").write_text(yaml.safe_dump({"model": model}))
    options = [
        "--model.env_kwargs.rate",
        "1e-3",
        "--model.env_kwargs.nested.added=true",
        "--model.env_kwargs.level=a\nb",
    ]
    last = fit(
        "run", "--config=typed.yaml", *options, "--model.evaluation.variants.new.size=5", "--model.total_timesteps=1"
    )
    assert main(["fit", f"--ckpt_path={last}", "--trust", "--model.total_timesteps=128"]) == 0
    model = lightning_rl.load(last, trust=True).model
    assert model.recipe.kwargs == given | {"rate": 0.001, "nested": {"kept": 1, "added": True}, "level": "a\nb"}
    assert model.evaluation.variants == {"new": {"size": 5}}


def test_a_config_as_windows_saves_it_gives_the_same_run():
    saved = Path("mes expériences", "baba.yaml")
    saved.parent.mkdir()
    saved.write_text((ROOT / "configs/baba_internal.yaml").read_text(), encoding="utf-8-sig", newline="\r\n")
    assert same_weights(fit("clean", *BABA), fit(saved.parent / "run [1]", "--config", saved, *BABA[1:]))


def test_test_repeats_the_runs_scores_and_takes_a_changed_environment(capsys):
    last, before = fit("run", *BABA), results("run")
    assert main(["test", f"--ckpt_path={last}", "--run_dir=same", "--trainer.accelerator=cpu"]) == 0
    assert results("same") == before
    assert main(["test", f"--ckpt_path={last}", "--run_dir=large", "--model.env_kwargs.size=20"]) == 0
    assert results("large")["metrics"]["test/length"] != before["metrics"]["test/length"]
    assert results("run") == before
    assert main(["test", f"--ckpt_path={last}", "--model.env=lightning_rl/BabaMixed-v0"]) == 2
    assert "weights do not fit" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fti", "Choose from: fit"),
        ("fit", "Use --config"),
        ("fit --model.env CartPole-v1", "No algorithm is given"),
        ("fit --model PPO", "model.env is needed"),
        ("fit --model PP0 --model.env CartPole-v1", "no known class: PP0"),
        ("fit --model mine.PPO", "No module named 'mine'"),
        ("fit --config baba_intrenal", "Did you mean baba_internal?"),
        ("fit --config nowhere/mine.yaml", "no config file or shipped config nowhere/mine.yaml"),
        ("fit --config broken.yaml", "line 2"),
        ("fit --config misspelt.yaml", "model.n_step. Did you mean n_steps?"),
        ("fit --config dangling.yaml", "nothing"),
        ("fit --config cartpole_ppo --model.learning_rat 1", "Did you mean learning_rate?"),
        ("fit --config cartpole_ppo --model.n_env 4", "Did you mean n_envs?"),
        ("fit --config cartpole_ppo --n_envs 4", "Did you mean --model.n_envs?"),
        ("fit --config cartpole_ppo --trainer.device 2", "Did you mean --trainer.devices?"),
        ("fit --config cartpole_ppo --model.policy.memory rnn", "'transformer' or 'lru', not 'rnn'"),
        ("fit --config cartpole_ppo --model.env Cartpole-v1", "Did you mean CartPole-v1?"),
        ("fit --config cartpole_ppo --model.n_steps many", "n_steps must be a whole number"),
        ("fit --config cartpole_ppo --model.total_timesteps 1.5", "total_timesteps must be a whole number"),
        ("fit --config cartpole_ppo --model.gamma .nan", "gamma must be a number from 0 to 1"),
        ("fit --config cartpole_ppo --model.batch_size 1000000000", "batch_size must be"),
        ("fit --config cartpole_ppo --model.n_steps 1000000000", "n_steps must be"),
        ("fit --config cartpole_ppo --model.n_steps 1e9", "n_steps must be"),
        ("fit --config cartpole_dqn --model.buffer_size 1e20", "buffer_size must be"),
        ("fit --config cartpole_dqn --model.batch_size 1000000000", "batch_size must be"),
        ("fit --config cartpole_ppo --model.evaluation.episodes 1e10", "evaluation.episodes must be"),
        ("fit --config story_drrn --model.env_kwargs.path /dev/zero", "env_kwargs.path"),
        ("fit --config cartpole_ppo --model.n_timesteps 1e5", "write total_timesteps"),
        ("fit --config zoo.yaml", "write total_timesteps"),
        ("fit --config cartpole_ppo --model.normalize true", "normalize_rewards"),
        ("fit --config cartpole_ppo --model.policy MlpPolicy", "Leave policy out"),
        ("fit --config cartpole_ppo --model.learning_rate lin_3e-4", "{start: 3e-4, end: 0}"),
        ("fit --config cartpole_ppo --model.evaluation.opponent random", "turn-based"),
        ("fit --config baba_internal --model.env_kwargs.size {curriculum:[6,10]}", "size"),
        ("fit --config cartpole_ppo --model.n_envs 1 --model.batch_size 8 --trainer.devices 2", "number of devices"),
        ("fit --config cartpole_ppo --trainer.gradient_clip_val 1", "max_grad_norm"),
        ("fit --config cartpole_ppo --run_dir broken.yaml", "is a file"),
        ("fit --config baba_internal --model.env_kwargs.size -3", "size must be a whole number from 5 to 100"),
        ("fit --config baba_internal --model.env_kwargs.sise 7", "Did you mean size?"),
        ("fit --config baba_internal --model.evaluation.variants.x.split heldout", "Did you mean held_out?"),
        ("fit --config baba_internal --model.env CartPole-v1", "RoleAttention reads"),
        ("fit --config cartpole_ppo --trainer.min_steps 9", "Use model.total_timesteps"),
        ("fit --config cartpole_ppo --model.policy.net_arch 32", "A list is written"),
        ("fit --config pendulum_sac --model.policy.memory gru", "has no option memory"),
        ("fit --config cartpole_ppo --model.policy.memory gru --model.n_steps 101 --model.batch_size 64", "divisor"),
        ("sweep --config cartpole_ppo --vary seed_everything=1,2", "Give --seeds"),
        ("test", "needs a checkpoint"),
        ("sweep --config cartpole_ppo --seeds a", "invalid int"),
        ("sweep --config cartpole_ppo --vary model.gamma", "KEY=A,B"),
        ("sweep --config cartpole_ppo --vary model.gamma=0.9,9", "gamma must be"),
    ],
)
def test_bad_input_gets_one_short_message_and_leaves_nothing(command, message, capsys):
    Path("broken.yaml").write_text("model: [PPO\nseed: 1")
    Path("misspelt.yaml").write_text("model: {class_path: PPO, init_args: {env: CartPole-v1, n_step: 3}}")
    Path("zoo.yaml").write_text("model: {class_path: PPO, init_args: {env: CartPole-v1, n_timesteps: 1e5}}")
    Path("dangling.yaml").write_text("model: {class_path: PPO, init_args: {env: '${nothing}'}}")
    assert main(command.replace("--trainer.devices", "--trainer.accelerator cpu --trainer.devices").split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert len(line) < 220
    assert not [path for path in Path().iterdir() if path.is_dir()]


def test_a_run_dir_that_holds_a_run_is_refused(capsys):
    before = fit("run", *CARTPOLE).read_bytes()
    assert main(["fit", *CARTPOLE, "--run_dir=run", "--seed_everything=1"]) == 2
    assert "run already holds a run" in capsys.readouterr().err
    assert Path("run/checkpoints/last.ckpt").read_bytes() == before


def test_a_sweep_runs_each_seed_and_setting_and_summarises_them(capsys):
    args = [
        "sweep",
        *CARTPOLE,
        "--trainer.accelerator=cpu",
        "--seeds",
        "4",
        "5",
        "--vary=model.policy.net_arch=[8,8],[4]",
    ]
    assert main(args) == 0
    assert "95% interval" in capsys.readouterr().out
    (root,) = Path("logs").glob("*/sweep_*")
    alone = fit("alone", *CARTPOLE, "--seed_everything=5", "--model.policy.net_arch=[4]")
    assert same_weights(alone, root / "policy.net_arch=_4/seed_5/checkpoints/last.ckpt")
    returns = [results(root / f"policy.net_arch=_4/seed_{seed}")["metrics"]["test/return"] for seed in (4, 5)]
    summary = json.loads((root / "summary.json").read_text())["policy.net_arch=_4"]["test/return"]
    assert (summary["mean"], summary["ci95"]) == pytest.approx(
        (sum(returns) / 2, 12.706205 * abs(returns[0] - returns[1]) / 2)
    )

    assert main(args) == 0
    assert "4 runs, 4 already finished" in capsys.readouterr().out
    assert main([*args, f"--run_dir={root}", "--model.gamma=0.5"]) == 2
    assert "another config" in capsys.readouterr().err


@pytest.mark.exhaustive
def test_a_stopped_sweep_resumes():
    run = [*CARTPOLE, "--trainer.accelerator=cpu", "--model.total_timesteps=32000"]
    args = ["sweep", *run, "--seeds", "0", "1", "--jobs=1", "--run_dir=sweep"]
    process = subprocess.Popen([*COMMAND, *args])
    while not Path("sweep/seed_0/checkpoints/last.ckpt").exists():
        assert process.poll() is None
        time.sleep(0.02)
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=60) == 130
    assert not Path("sweep/seed_0/results.json").exists()
    assert not Path("sweep/seed_1").exists()
    assert main([*args, "--jobs=2"]) == 0
    assert "Resuming" in Path("sweep/seed_0.log").read_text()
    assert same_weights("sweep/seed_0/checkpoints/last.ckpt", fit("alone", *run))
    assert rows("sweep/seed_0") == rows("alone")


@pytest.mark.exhaustive
def test_a_sweeps_run_takes_two_ranks_and_loses_no_open_file():
    args = [*CARTPOLE, "--trainer.accelerator=cpu", "--trainer.devices=2", callback(Diary)]
    assert main(["sweep", *args, "--seeds", "0", "--run_dir=sweep"]) == 0
    assert results("sweep/seed_0")["device"] == "2 x CPU"
    assert Path("diary_0.txt").read_text() == "done"


def test_a_sweep_reports_a_failed_run(capsys):
    assert main(["sweep", *CARTPOLE, "--model.env=tests.toys.Faulty", "--seeds", "0", "--run_dir=sweep"]) == 1
    assert "the simulator crashed" in capsys.readouterr().err


def test_a_missing_mpe2_names_its_install_command(monkeypatch, capsys):
    for name in [name for name in sys.modules if name.startswith("mpe2")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "mpe2", None)
    assert main(["fit", "--config=mpe_spread"]) == 2
    assert 'pip install ".[mpe2]"' in capsys.readouterr().err


def test_a_sweeps_summary_takes_figures_that_are_whole_numbers():
    runs = [{"metrics": {"test/vocabulary": size}, "train_seconds": 1.0} for size in (4, 6)]
    saved = json.loads(json.dumps(summarize(runs)))["test/vocabulary"]
    assert (saved["min"], saved["mean"], saved["max"]) == (4, 5, 6)


def test_null_unsets_a_nested_option_and_leaves_its_neighbours():
    nulls = ["--model.policy.text.rewording", "null", "--model.init_args.evaluation.opponent=null"]
    given = ExperimentCLI("fit", ["--config=story_drrn", *nulls, "--model.init_args.max_grad_norm=null"]).model
    expected = ExperimentCLI("fit", ["--config=story_drrn"]).model.description["init_args"] | {"max_grad_norm": None}
    expected["policy"]["init_args"]["text"]["rewording"] = None
    assert given.description["init_args"] == expected
