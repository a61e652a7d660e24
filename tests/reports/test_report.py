import io
import json
import os
import re
import shutil
from base64 import b64decode
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.stats import trim_mean

from lightning_rl.cli.main import main
from lightning_rl.reports.statistics import band, bootstrap_interval, interquartile_mean
from tests.helpers import QUICK_TEST, ROOT, SignalAt, callback, fit

CARTPOLE = ["--model=A2C", "--model.env=CartPole-v1", "--model.total_timesteps=640", *QUICK_TEST]


def titles(page):
    return [unescape(title) for title in re.findall(r"<h3>(.*?)</h3>", Path(page).read_text())]


def test_the_statistics():
    for count in range(1, 12):
        values = np.random.default_rng(count).random(count)
        assert interquartile_mean(values) == pytest.approx(trim_mean(values, 0.25))
    assert bootstrap_interval(np.array([0.0, 1.0])) == (0, 1)
    curves = [np.array([[0, 0], [2, 2], [4, 4.0]]), np.array([[0, 2], [3, 8.0]])]
    assert [part.tolist() for part in band(curves)] == [[0, 2, 4], [1, 4, 4], [0, 2, 4], [2, 6, 4]]


@pytest.mark.parametrize(
    ("config", "steps", "wanted"),
    [
        ("baba_internal", 2048, ["Attention from objects to names", "Success in validation"]),
        ("bandit_cups", 2048, ["Reward at each step of a trial"]),
        ("home_tabular", 1500, ["The policy", "Score at each epoch"]),
        ("particles_gru", 3200, ["The lexicon", "Symbols in context", "Symbols over an episode, early in training"]),
    ],
)
def test_each_task_adds_its_figures_also_to_an_unfinished_run(config, steps, wanted, monkeypatch):
    monkeypatch.setattr("lightning_rl.tasks.bandits.bandit.BASELINE_EPISODES", 100)
    monkeypatch.setattr("lightning_rl.reports.sections.loss_curves", lambda _: [])
    small = {"baba_internal": ["--model.n_envs=32", "--model.batch_size=512"], "home_tabular": []}
    small |= {"bandit_cups": ["--model.n_envs=16"], "particles_gru": ["--model.n_envs=32"]}
    fit("run", f"--config={config}", f"--model.total_timesteps={steps}", *small[config], *QUICK_TEST)
    Path("run/results.json").unlink()
    with Path("run/metrics.csv").open("a") as file:
        file.write("99999,1.")
    assert main(["report", "run"]) == 0
    assert set(titles("run/report.html")) >= {*wanted, "Return in training", "Midway", "At the latest checkpoint"}
    assert "Not shown" not in titles("run/report.html")
    assert "run is unfinished" in Path("run/report.html").read_text()


def test_settings_stand_side_by_side_with_what_differs():
    fit("sweep/a/seed_0", *CARTPOLE)
    fit("sweep/b/seed_0", *CARTPOLE, "--model.gamma=0.5")
    for seed, value in enumerate([100, 1, 2, 3]):
        folder = Path(f"sweep/a/seed_{seed}")
        if seed:
            shutil.copytree("sweep/a/seed_0", folder)
            config = (folder / "config.yaml").read_text()
            (folder / "config.yaml").write_text(config.replace("seed_everything: 0", f"seed_everything: {seed}"))
        results = json.loads((folder / "results.json").read_text())
        (folder / "results.json").write_text(json.dumps(results | {"metrics": {"test/return": value}}))
    shutil.rmtree("sweep/b/seed_0/checkpoints")
    assert main(["report", "sweep", "--out=both.html"]) == 0
    page = Path("both.html").read_text()
    assert re.search(r"<td>return</td><td>2.5 \[1, 100\]</td>", page)
    assert re.findall(r"<tr><td>(.*?)</td>", page.partition("Settings that differ")[2]) == ["gamma"]
    assert "There is no checkpoint file" in page
    gif = Image.open(io.BytesIO(b64decode(re.search(r'image/gif;base64,([^"]+)', page)[1])))
    assert gif.n_frames > 3


def test_a_run_folder_of_format_1_has_a_report_and_foreign_code_is_not_run():
    shutil.copytree(ROOT / "tests/fixtures/format_1/replay", "old")
    fit("own", *CARTPOLE, "--model.policy.encoder=tests.helpers.Noisy")
    assert main(["report", "old", "own"]) == 0
    assert {"At the end", "Not shown"} <= set(titles("report.html"))
    assert "add --trust" in Path("report.html").read_text()


@pytest.mark.parametrize(
    ("args", "message"),
    [(["nowhere"], "not a folder"), (["."], "holds no run"), ([".", "--out=a.ckpt"], "ends in .html")],
)
def test_bad_input_is_refused(args, message, capsys):
    assert main(["report", *args]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.reports
def test_the_report_that_ends_a_fit_trusts_no_more_than_the_fit_did():
    foreign = fit("run/nested", *CARTPOLE, "--model.policy.encoder=tests.helpers.Noisy")
    last = fit("run", *CARTPOLE, "--model.env=Blackjack-v1")
    for snapshot in last.parent.glob("step_*"):
        shutil.copy(foreign, snapshot)
    assert main(["fit", f"--ckpt_path={last}", "--report=true"]) == 0
    assert "add --trust" in (page := Path("run/report.html").read_text())
    assert "nested" not in page


def hostile_story():
    small = ["--model.total_timesteps=1280", "--model.learning_starts=128", *QUICK_TEST]
    return ["--config=story_drrn", "--model.env=tests.toys.Graffiti", *small]


@pytest.mark.reports
def test_in_a_browser_a_storys_text_stays_text_and_nothing_is_fetched_or_overflows(capsys):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        assert not os.environ.get("REQUIRE_BROWSER")
        pytest.skip("needs Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    folder = Path("é <b>$_$ run")
    fit(folder, *hostile_story(), "--report=true")
    assert f"Report: {folder}/report.html" in capsys.readouterr().out
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := (folder / "report.html").resolve().as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [address]
        assert page.title() == folder.name
        assert "<script>document.title='taken'</script>" in page.inner_text("body")
        assert page.locator("script, b, img:not([src^='data:'])").count() == 0
        assert {"Q for each choice", "Embeddings of states and choices"} <= set(page.locator("h3").all_inner_texts())
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.evaluate("[...document.images].every(image => image.naturalWidth && image.width > 300)")


def test_watch_gives_a_transcript_with_q_values_and_no_control_characters(capsys):
    checkpoint = fit("run", *hostile_story())
    capsys.readouterr()
    assert main(["watch", f"--ckpt_path={checkpoint}", "--episodes=2", "--trust"]) == 0
    shown = capsys.readouterr().out
    assert len(re.findall(r"^> Q +-?\d\.\d{3}  Go on$", shown, re.MULTILINE)) == shown.count("Return 1 after 2") == 2
    assert "\x1b" not in shown


@pytest.mark.parametrize(
    ("training", "watching", "n_frames"),
    [
        (["--config=particles_ppo"], ["--episodes=1"], 26),
        (
            ["--config=baba_rules", "--model.n_envs=2", "--model.gradient_steps=1", "--model.evaluation.variants={}"],
            ["--level=one.txt", "--max_steps=4"],
            15,
        ),
        (["--model=PPO", "--model.env=Pendulum-v1", "--model.n_epochs=1"], ["--max_steps=10", "--episodes=1"], 6),
    ],
)
def test_watch_writes_a_gif_with_no_display(training, watching, n_frames, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.setattr("lightning_rl.tasks.baba.envs.baselines.LEVELS", 2)
    Path("one.txt").write_text("______\n_B12._\n_b..f_\n______")
    checkpoint = fit("run", *training, "--model.total_timesteps=1", *QUICK_TEST)
    assert main(["watch", f"--ckpt_path={checkpoint}", *watching]) == 0
    assert Image.open("run/watch.gif").n_frames == n_frames


def test_watch_refuses_an_environment_that_is_observed_in_other_parts(capsys):
    Path("one.txt").write_text("______\n_B12._\n_b..f_\n______")
    checkpoint = fit(
        "run", "--model=A2C", "--model.env=lightning_rl/BabaInternal-v0", "--model.total_timesteps=1", *QUICK_TEST
    )
    assert main(["watch", f"--ckpt_path={checkpoint}", "--level=one.txt"]) == 2
    assert "was trained to observe Dict(" in capsys.readouterr().err


def stopped_and_resumed(*logger):
    args = ["fit", *CARTPOLE, "--model.log_interval=64", "--run_dir=run", *logger, callback(SignalAt, step=256)]
    assert main(args) == 143
    assert main(["fit", "--ckpt_path=run/checkpoints/last.ckpt", "--trust"]) == 0


@pytest.mark.reports
def test_tensorboard_gets_one_curve_over_a_resume_and_the_pictures():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    stopped_and_resumed("--trainer.logger=TensorBoard")
    events = EventAccumulator("run/tensorboard").Reload()
    assert [event.step for event in events.Scalars("loss/entropy")] == list(range(64, 641, 64))
    assert events.Scalars("test/return")[0].step == 640
    assert events.Images("Learning/Return in training")[0].encoded_image_string.startswith(b"\x89PNG")
    assert events.Images("The agent/At the end")[0].encoded_image_string.startswith(b"GIF")


@pytest.mark.reports
def test_wandb_gets_one_run_over_a_resume_and_the_pictures(tmp_path):
    os.environ |= dict.fromkeys(("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"), str(tmp_path))
    os.environ["WANDB_ERROR_REPORTING"] = "false"
    stopped_and_resumed("--trainer.logger=WandB", "--trainer.logger.offline=true")
    logs = sorted(Path("run/wandb").glob("offline-*/*.wandb"))
    assert {log.name for log in logs} == {f"run-{Path('run/wandb/id').read_text()}.wandb"}
    steps = re.findall(rb"\tenv_steps\x82\x01.(\d+)", b"".join(log.read_bytes() for log in logs), re.DOTALL)
    assert {int(step) for step in steps} == set(range(64, 641, 64))
    assert {path.suffix for path in Path("run/wandb").rglob("media/**/*.*")} == {".png", ".gif"}


@pytest.mark.parametrize(("logger", "extra"), [("TensorBoard", "tensorboard"), ("WandB", "wandb")])
def test_a_missing_extra_names_its_install_command(logger, extra, monkeypatch, capsys):
    monkeypatch.setattr("lightning_rl.runs.tracking.find_spec", lambda _: None)
    assert main(["fit", *CARTPOLE, f"--trainer.logger={logger}"]) == 2
    assert f'pip install ".[{extra}]"' in capsys.readouterr().err
    assert not Path("logs").exists()
