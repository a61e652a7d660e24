import json
from functools import partial
from pathlib import Path

import gymnasium
import minari
import numpy as np
import pytest
import torch
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

from lightning_rl import BC, PPO, load
from lightning_rl.cli.main import main
from lightning_rl.data.evaluation import Evaluation
from lightning_rl.envs.spaces import space_tree, stack_observations
from lightning_rl.envs.trees import leaves, map_tree
from lightning_rl.errors import InputError, RunError
from lightning_rl.networks import ActorCritic
from lightning_rl.networks.heads import make_head
from tests.helpers import QUICK_TEST, SignalAt, callback, fit, quiet_trainer, results, same_weights, train
from tests.toys import ACTIONS

QUIET = {"evaluation": Evaluation(episodes=10, validations=0)}
SHORT = ["--model=BC", "--model.total_timesteps=2048", "--model.n_steps=32", "--model.gradient_steps=8", *QUICK_TEST]


def balance(observation):
    return int(observation @ [0.1, 0.5, 10, 2] > 0)


@pytest.fixture(scope="module")
def expert(tmp_path_factory):
    path = tmp_path_factory.mktemp("expert") / "expert.ckpt"
    torch.manual_seed(0)
    (trainer := quiet_trainer()).fit(BC("CartPole-v1", teacher=balance, guidance=0.5, total_timesteps=8192, **QUIET))
    trainer.save_checkpoint(path)
    return path


def record(checkpoint, *args, out="demos", episodes=3):
    return main(["record", f"--ckpt_path={checkpoint}", f"--episodes={episodes}", f"--out={out}", *args])


def test_an_agent_is_recorded_cloned_and_handed_over_without_loss(expert):
    assert load(expert).model.results()["metrics"]["test/return"] == 500  # and the teacher's code needs no trust
    assert record(expert) == 0
    cloned = fit("cloned", "--model=BC", "--model.dataset=demos", "--model.total_timesteps=8192", *QUICK_TEST)
    assert results("cloned")["metrics"]["test/return"] == 500
    Path("demos").rename("gone")
    before = load(cloned).model.networks[0]

    evaluation = Evaluation(validations=12, validation_episodes=2)
    model = PPO("CartPole-v1", initial_weights=str(cloned), n_epochs=4, total_timesteps=12_288, evaluation=evaluation)
    scores, actors = [], []

    def note(*_):
        scores.append(model.trainer.callback_metrics["val/return"].item())
        actors.append(same_weights(model.networks[0].actor, before.actor))

    model.on_validation_end = note
    train(model)
    assert scores == [500] * 12
    assert actors == [True] * 5 + [False] * 7
    torch.testing.assert_close(model.networks[0].normalizer.moments[0].mean, before.normalizer.moments[0].mean)


def test_the_agent_moves_while_the_teacher_labels():
    seen = []

    class Probe(BC):
        def learn(self, experience):
            seen.extend(experience.values())

    for guidance in (1, 0):
        train(Probe("CartPole-v1", teacher=balance, guidance=guidance, total_timesteps=1024, **QUIET))
    for batch in seen:
        assert batch.action.flatten().tolist() == [balance(row) for row in batch.observation.flatten(0, 2).numpy()]
    assert [bool(batch.terminated.any()) for batch in seen] == [False, True]


@pytest.mark.parametrize("workers", [0, 1])
def test_the_environment_teaches_a_memory_which_then_teaches_from_a_dataset_and_a_checkpoint(workers):
    cue = ["--model.env=tests.toys.Cue", "--model.policy.memory=lru", "--model.evaluation.episodes=20"]
    taught = fit("taught", *SHORT, *cue, "--model.teacher=env", f"--model.n_workers={workers}")
    assert results("taught")["metrics"]["test/return"] == 1
    if workers:
        return
    assert record(taught, "--trust", episodes=20) == 0
    fit("cloned", *SHORT, *cue, "--model.dataset=demos")
    fit("distilled", *SHORT, *cue, f"--model.teacher={taught}", "--model.guidance=0")
    assert results("cloned")["metrics"]["test/return"] == results("distilled")["metrics"]["test/return"] == 1


@pytest.mark.parametrize("source", ["dataset", "teacher", "hand-over"])
def test_resuming_is_exact(expert, source):
    assert record(expert) == 0
    args = {
        "dataset": [*SHORT, "--model.dataset=demos", "--model.policy.memory=gru"],
        "teacher": [*SHORT, "--model.env=CartPole-v1", f"--model.teacher={expert}", "--model.guidance=0.5"],
        "hand-over": ["--model=PPO", "--model.env=CartPole-v1", f"--model.initial_weights={expert}", *SHORT[1:3]],
    }[source] + [*QUICK_TEST, "--model.evaluation.episode_limit=10"]
    assert main(["fit", "--trainer.accelerator=cpu", "--run_dir=run", *args, callback(SignalAt, step=512)]) == 143
    assert main(["fit", "--ckpt_path=run/checkpoints/last.ckpt", "--trust"]) == 0
    assert same_weights("run/checkpoints/last.ckpt", fit("unbroken", *args))


@pytest.mark.parametrize(
    "env", ["Pendulum-v1", "Blackjack-v1", "Taxi-v4", "Chain-v0", "minigrid:MiniGrid-Empty-5x5-v0", "tests.toys.Static"]
)
def test_a_recording_is_what_the_environment_gave(env):
    kwargs = ["--model.env_kwargs.observation=frames"] * env.endswith("Static")
    short = ["--model.total_timesteps=64", "--model.evaluation.episode_limit=9", *QUICK_TEST]
    checkpoint = fit("run", "--model=A2C", f"--model.env={env}", *kwargs, *short)
    assert record(checkpoint, "--trust", "--seed=5") == 0
    dataset, again = minari.MinariDataset("demos/data"), load(checkpoint, trust=True).make_env()
    assert dataset.total_episodes == 3
    for seed, episode in enumerate(dataset.iterate_episodes(), 5):
        steps = [again.reset(seed=seed)[:1]] + [map_tree(np.copy, again.step(x)[:3]) for x in episode.actions]
        replayed = map_tree(lambda *each: np.array(each), *(step[0] for step in steps))
        assert all(leaves(map_tree(np.array_equal, replayed, episode.observations)))
        assert [(x[1], x[2]) for x in steps[1:]] == list(zip(episode.rewards, episode.terminations, strict=True))
        assert episode.truncations[-1] != episode.terminations[-1]
    given = [f"--model.env={env}", *kwargs] * len(kwargs)
    fit("cloned", *SHORT, *short, "--model.dataset=demos", *given)


def minari_own(name, env, **changes):
    episode = {"observations": np.zeros((3, 4), np.float32), "actions": np.ones(2, int), "rewards": [1.0, 1.0]}
    buffer = EpisodeBuffer(**(episode | changes), terminations=[False, True], truncations=[False, False], infos={})
    return minari.create_dataset_from_buffers(name, [buffer], env)


@pytest.mark.filterwarnings("ignore:`.*` is set to None")
def test_a_dataset_that_minari_made_is_found_by_id_and_runs_no_code(monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path.cwd()))
    minari_own("mine/right-v0", gymnasium.make("CartPole-v1", sutton_barto_reward=True))
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    model = train(BC(dataset="mine/right-v0", total_timesteps=1024, **QUIET))
    assert model.recipe.kwargs["sutton_barto_reward"]
    assert model.networks[0](torch.zeros(1, 4), None, None)[0].mode() == 1

    path = Path("../mine/right-v0/data/metadata.json")
    metadata = json.loads(path.read_text())
    path.write_text(json.dumps(metadata | {"lightning_rl_env": {"env": "tests.helpers.Bomb"}}))
    with pytest.raises(InputError, match="Name it yourself"):
        BC(dataset="mine/right-v0")
    path.write_text(json.dumps({key: value for key, value in metadata.items() if key != "action_space"}))
    with pytest.raises(InputError, match="does not list its spaces"):
        BC(dataset="mine/right-v0")
    minari_own("mine/nan-v0", "CartPole-v1", observations=np.full((3, 4), np.nan))
    with pytest.raises(InputError, match="holds NaN"):
        train(BC(dataset="mine/nan-v0"))


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("--model.env=CartPole-v1", "needs model.dataset or model.teacher"),
        ("--model.teacher=env", "needs model.env"),
        ("--model.env=CartPole-v1 --model.teacher=env", "has no method teacher_action"),
        ("--model.env=CartPole-v1 --model.teacher=no.such", "teacher must be env"),
        ("--model.dataset=nowhere", "no Minari dataset nowhere"),
        ("--model.dataset=demos --model.guidance=0.5", "leave guidance out"),
        ("--model.dataset=demos --model.env=Acrobot-v1", "The dataset's observations are of"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(expert, capsys, args, message):
    assert record(expert, episodes=1) == 0
    assert main(["fit", "--model=BC", "--run_dir=run", *args.split()]) == 2
    assert message in capsys.readouterr().err
    assert not Path("run").exists()


def test_record_overwrites_nothing_and_names_what_it_cannot_store(expert, capsys):
    assert [record(expert, episodes=1), record(expert)] == [0, 2]
    assert minari.MinariDataset("demos/data").total_episodes == 1
    story = fit("story", "--model=A2C", "--model.env=lightning_rl/Story-v0", "--model.total_timesteps=64", *QUICK_TEST)
    assert record(story, out="text") == 2
    assert "Minari cannot store a Sequence" in capsys.readouterr().err
    assert not Path("text").exists()


@pytest.mark.parametrize("action", [7, "left"])
def test_a_teacher_s_bad_action_is_named(action):
    with pytest.raises(RunError, match="The teacher gives"):
        train(BC("CartPole-v1", teacher=lambda _: action, **QUIET))


@pytest.mark.parametrize(
    "make",
    [
        *(partial(make_head, space) for space, _ in ACTIONS.values()),
        partial(make_head, spaces.Discrete(12, start=3), factors=[3, 4]),
        partial(
            make_head, spaces.Dict(a=spaces.Tuple([spaces.Discrete(3), spaces.Box(2, 4)]), b=spaces.MultiBinary(2))
        ),
    ],
)
def test_from_env_inverts_for_env(make):
    head, space = make(), make.args[0]
    space.seed(0)
    actions = map_tree(lambda x: x[:, None], stack_observations(space_tree(space), [space.sample() for _ in range(9)]))
    assert all(leaves(map_tree(np.allclose, actions, head.for_env(head.from_env(actions)))))


def test_a_teacher_labels_each_agent_in_its_own_terms():
    def teacher(observation):
        return 1 if isinstance(observation, dict) else np.full(1, 0.5)

    model = train(BC("tests.toys.Relay", teacher=teacher, policy=ActorCritic, total_timesteps=3072, **QUIET))
    late = model.policies["late"]
    assert late(torch.ones(1, 1), None, None)[0].mode().item() == pytest.approx(0.5, abs=0.05)
