from functools import partial
from typing import ClassVar

import numpy as np
import pytest
import torch
from mpe2._mpe_utils.core import Agent, Landmark, World
from pettingzoo.test import parallel_api_test, parallel_seed_test
from pytorch_lightning import Callback
from scipy.stats import spearmanr

import lightning_rl
from lightning_rl.cli.experiment import ExperimentCLI
from lightning_rl.cli.main import main
from lightning_rl.data.transfer import to_device
from lightning_rl.errors import InputError
from lightning_rl.tasks.particles import measures, parallel_env
from lightning_rl.tasks.particles.baselines import BASELINES
from lightning_rl.tasks.particles.corpus import Corpus
from lightning_rl.tasks.particles.world import GROUP, ParticleWorld
from tests.helpers import QUICK_TEST, callback, fit, results, rows, weights

KINDS = {"n_agents": 2, "n_landmarks": 3, "n_colours": 3, "landmark_sizes": [0.1, 0.2]}


@pytest.fixture(autouse=True)
def _few_baseline_episodes(monkeypatch):
    monkeypatch.setattr("lightning_rl.tasks.particles.world.BASELINE_WORK", 0)


def started(n=200, **options):
    world = ParticleWorld(n, **options)
    return world, world.reset(np.arange(n))[GROUP].observation


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{}, KINDS | {"vocabulary": 2}, {"n_agents": 5, "n_obstacles": 2}])
def test_pettingzoo_accepts_the_environment(options):
    parallel_api_test(parallel_env(**options), num_cycles=60)
    parallel_seed_test(partial(parallel_env, **options))


def test_the_physics_are_those_of_mpe2_but_for_the_order_of_integration():
    ours, _ = started(20, n_agents=2, n_obstacles=3, obstacle_size=0.4)
    moves, touched = ours.rng.integers(5, size=(25, 20, 2)), 0
    worlds = [World() for _ in range(20)]
    for theirs, places, obstacles in zip(worlds, ours.places, ours.obstacles, strict=True):
        theirs.agents, theirs.landmarks = [Agent()], [Landmark() for _ in obstacles]
        for entity, place in zip(theirs.entities, [places[0], *obstacles], strict=True):
            entity.state.p_pos, entity.state.p_vel = place.copy(), np.zeros(2)
            entity.size = 0.05 if entity.movable else 0.4
    for step in moves:
        ours.step({GROUP: step})
        for row, theirs in enumerate(worlds):
            (agent,), push = theirs.agents, 5.0 * np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)][step[row, 0]])
            agent.action.u, agent.silent, place = push, True, agent.state.p_pos.copy()
            speed = agent.state.p_vel.copy()
            theirs.step()
            touched += not np.allclose(agent.state.p_vel, 0.75 * speed + 0.1 * push)
            agent.state.p_pos = place + theirs.dt * agent.state.p_vel  # mpe2 has moved by the old speed
            np.testing.assert_allclose(ours.speeds[row, 0], agent.state.p_vel, atol=1e-9)
            np.testing.assert_allclose(ours.places[row, 0], agent.state.p_pos, atol=1e-9)
    assert touched > 10


def test_a_step_by_hand():
    world, _ = started(1, n_landmarks=2, vocabulary=3)
    world.places[0], world.landmarks[0] = [(0, 0), (1, 0.05), (0, 1)], [(1, 0), (0, -1)]
    world.helped[0], world.goals[0] = [1, 2, 0], [0, 0, 1]
    (seen, *_), reward, *_ = world.step({GROUP: np.array([[2 + 5 * 2, 0, 0]])}).outcomes[GROUP]
    own = np.array([-0.02, -2.0, -0.95])  # agent 1 is on its landmark, and agent 0 has moved right by 0.05
    np.testing.assert_allclose(reward[0], (own + own.mean()) / 2)
    landmarks, others = [0, -0.05, 1, 0, -1, -1.05, 0, 1], [-0.95, -0.05, 1, 0, 0, 0, 1, -1, 0.95, 0, 1, 1, 0, 0]
    np.testing.assert_allclose(seen[0, 1], [0, 0, 0, 1, *landmarks, *others], atol=1e-6)


def test_no_agent_observes_its_own_goal_and_help_runs_in_one_cycle():
    world, before = started(n_agents=4)
    world.goals[:, 0] = (world.goals[:, 0] + 1) % 4
    after = world._view(np.arange(200)).observation
    assert (after != before).any(-1).tolist() == [[False, True, True, True]] * 200
    reached = np.zeros((200, 1), int)
    for hops in range(1, 5):
        reached = np.take_along_axis(world.helped, reached, axis=1)
        assert ((reached == 0) == (hops == 4)).all()


def test_crediting_the_mover_leaves_the_mean_reward_and_all_that_is_seen():
    worlds = [started(credit=credit)[0] for credit in ("helped", "mover")]
    for actions in np.random.default_rng(0).integers(50, size=(25, 200, 3)):
        usual, aided = (world.step({GROUP: actions}).outcomes[GROUP] for world in worlds)
        np.testing.assert_allclose(usual.reward.mean(1), aided.reward.mean(1))
        assert (usual.view.observation == aided.view.observation).all()
        assert not np.allclose(usual.reward, aided.reward)


@pytest.mark.parametrize(("name", "known"), [("random", -28.7), ("still", -26.2), ("mute", -17.8), ("informed", -6.3)])
def test_the_scripted_baselines_score_as_known(name, known):
    assert ParticleWorld(1).score(BASELINES[name], 10_000) == pytest.approx(known, abs=0.3)


def test_training_never_shows_the_held_out_kinds():
    (train, _), (held_out, _) = (started(**KINDS, split=split) for split in ("train", "held_out"))
    assert set(train.kinds.ravel()) == {1, 2, 3, 5}
    assert set(np.take_along_axis(held_out.kinds, held_out.goals, axis=1).ravel()) == {0, 4}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_agents": 1}, "n_agents"),
        ({"n_colours": 2}, "fewer than n_landmarks"),
        ({"split": "train"}, "two landmark_sizes"),
    ],
)
def test_a_world_that_cannot_be_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        parallel_env(**options)


def test_the_measures_on_known_languages():
    meanings = np.array([(colour, size) for colour in range(4) for size in range(4)] * 5)
    holistic = np.random.default_rng(0).permutation(meanings[:16])[meanings @ (4, 1)]
    assert measures.information(meanings, meanings[:, 0]) == pytest.approx(2)
    assert measures.positional_disentanglement(meanings, meanings) == pytest.approx(1)
    assert measures.bag_disentanglement(meanings + np.array([1, 5]), meanings) == pytest.approx(1)
    assert measures.topographic_similarity(meanings + np.array([0, 4]), meanings) == pytest.approx(1)
    assert measures.positional_disentanglement(holistic, meanings) < 0.3
    first, second = np.triu_indices(80, 1)
    distances = measures.edit_distances(holistic[first], holistic[second]), (meanings[first] != meanings[second]).sum(1)
    assert measures.topographic_similarity(holistic, meanings) == pytest.approx(spearmanr(*distances)[0])
    assert [measure(0 * meanings, meanings) for measure in measures.COMPOSITIONALITY.values()] == [0, 0, 0]
    assert measures.edit_distances(np.array([[1, 2, 3, 4]] * 2), np.array([[2, 3, 4, 1], [1, 2, 3, 4]])).tolist() == [
        2,
        0,
    ]
    assert measures.causal_influence(np.eye(2)[:, None], np.array([0.5, 0.5])) == pytest.approx(1)


def short_run(name, config, steps, *more):
    quick = [f"--model.total_timesteps={steps}", "--model.evaluation.episodes=200", "--model.evaluation.validations=0"]
    return fit(name, f"--config={config}", *quick, *more)


AIDS = ["--model.env_kwargs.credit=mover", "--model.loss_weights.signalling=0.5"]
AIDS += ["--model.policy.goal_head=true", "--model.policy.told_topic=true"]


@pytest.mark.parametrize(
    ("config", "steps", "options"),
    [
        ("particles_attention", 112_000, ["--model.ent_coef=0.003"]),
        ("particles_maddpg", 96_000, ["--model.n_envs=64", "--model.batch_size=256"]),
    ],
)
@pytest.mark.usual("particles_attention*")
def test_a_language_emerges_and_shuffling_it_loses_the_gain(config, steps, options):
    checkpoint = short_run("run", config, steps, *AIDS, *options)
    metrics = results("run")["metrics"]
    assert metrics["test/return"] > -13 > -17 > metrics["test/language/shuffled/return"]
    assert metrics["test/language/signalling_bits"] > 1.9 > 0.3 > metrics["test/language/shuffled/signalling_bits"]
    assert metrics["test/language/causal_influence_bits"] > 0.1
    assert rows("run")[-1]["train/vocabulary"]

    agent, env = lightning_rl.load(checkpoint), parallel_env()
    (observation, _), state = env.reset(seed=0), None
    while env.agents:
        action, state = agent.predict(observation, state, deterministic=False)
        observation, *_ = env.step(action)
        heard = env.batch.sight.split(observation["agent_0"]).others[:, -10:]
        assert heard.tolist() == np.eye(10)[[action["agent_1"] // 5, action["agent_2"] // 5]].tolist()


def test_a_deaf_listener_feels_no_influence_at_all():
    model = lightning_rl.load(short_run("run", "particles_gru", 1)).model
    (policy,) = model.networks
    assert Corpus(model.evaluator()).causal_influence() > 0
    symbols = policy.sight.split(np.arange(policy.sight.shape[0])).others[:, -10:].ravel()
    with torch.no_grad():
        policy.encoder.layers[0].weight[:, symbols] = 0
    assert Corpus(model.evaluator()).causal_influence() == 0


def test_attention_weights_carry_over_to_more_agents_and_others_are_refused(capsys):
    three = short_run("three", "particles_attention", 1, "--seed_everything=1")
    more = ["--model.env_kwargs.n_agents=5", "--model.learning_rate=0", f"--model.initial_weights={three}"]
    five, before = weights(short_run("five", "particles_attention", 1, *more)), weights(three)
    assert all(torch.equal(before[name], five[name]) for name in before if name.endswith("weight"))
    policy, seen = lightning_rl.load(three).model.networks[0], torch.from_numpy(started(2, n_agents=5)[1][:, 0])
    torch.testing.assert_close(
        policy.encode(seen), lightning_rl.load("five/checkpoints/last.ckpt").model.networks[0].encode(seen)
    )
    assert (
        main(["watch", f"--ckpt_path={three}", "--model.env_kwargs.n_agents=4", "--episodes=1", "--max_steps=2"]) == 0
    )
    assert main(["fit", "--config=particles_gru", "--run_dir=bad", *more]) == 2
    assert "do not fit" in capsys.readouterr().err


@pytest.mark.parametrize("replace", [True, False])
def test_each_generation_replaces_the_old_teacher_and_slows_the_new_one(replace):
    options = ["--model.generation_steps=3200", f"--model.replace={replace}", "--model.evaluation.episodes=8"]
    one, two = (weights(short_run(str(n), "particles_iterated", 3200 * n, *options)) for n in (1, 2))
    teacher, pupil = ((two[name] - one[name]).abs().max() for name in (f"networks.{n}.guess.weight" for n in (0, 1)))
    assert 0 < teacher < 8 * 2e-3 / 25 < pupil  # eight steps of Adam, at a fiftieth of the rate
    assert (pupil > 0.1) == replace
    assert len(results("2")["curves"]["test/generations/held_out/return"]) == 2


def test_with_names_only_the_helper_sees_a_goal():
    world, before = started(n_agents=4, addressed=True)
    world.goals[:, 0] = (world.goals[:, 0] + 1) % 4
    changed = (world._view(np.arange(200)).observation != before).any(-1)
    np.testing.assert_array_equal(changed, world.helped == 0)
    np.testing.assert_array_equal(world.sight.split(before).helped[..., -4:].argmax(-1), world.helped)


def test_an_untold_signaller_speaks_of_what_stays_constant():
    model = ExperimentCLI("fit", ["--config=particles_unaided", "--model.n_envs=64"]).model
    batch = to_device(model.make_collector(np.random.SeedSequence(0)).collect(25)[GROUP], model.device)
    policy = model.policies[GROUP]
    seen, topics = policy.sight.split(batch.observation), policy._topics(batch)
    colours = torch.cat([seen.helped, seen.landmarks[..., 2:].flatten(-2), seen.others[..., 2:6].flatten(-2)], -1)
    assert (topics == topics[0]).all()
    assert len(topics.unique()) == len(colours.flatten(0, 2).unique(dim=0))
    assert policy.decide(batch._replace(state=None))[2].keys() == {"signalling"}  # no label is read


class NoteGoals(Callback):
    goals: ClassVar = []

    def on_train_start(self, trainer, model):
        learn = model.learn

        def noting(experience):
            helped = model.policies["agent_0"].sight.split(experience["agent_0"].observation).helped
            self.goals.append((model.generation, {tuple(kind) for kind in helped.flatten(0, 2).tolist()}))
            learn(experience)

        model.learn = noting


def test_each_generation_trains_on_four_kinds_of_its_own():
    small = ["--model.n_envs=64", "--model.generation_steps=3200", "--model.total_timesteps=12800", *QUICK_TEST]
    fit("run", "--config=particles_iterated", *small, callback(NoteGoals))
    kinds = [set().union(*(goals for at, goals in NoteGoals.goals if at == generation)) for generation in range(4)]
    assert list(map(len, kinds)) == [4] * 4
    assert len(set().union(*kinds)) > 4
    assert len(results("run")["curves"]["test/generations/all/return"]) == 4
