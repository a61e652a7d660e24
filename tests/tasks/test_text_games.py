import pickle
from functools import partial
from pathlib import Path

import gymnasium
import pytest
import torch
from gymnasium.utils.env_checker import check_env

import lightning_rl
from lightning_rl import DRRN, PPO, Agent
from lightning_rl.data.evaluation import Evaluation
from lightning_rl.envs.text import text_id
from lightning_rl.envs.words import words_of
from lightning_rl.errors import InputError, RunError
from lightning_rl.networks import QNetwork, TextOptions
from lightning_rl.networks.batch import Batch
from tests.checkout import SIMULATOR, write_checkout
from tests.helpers import Bomb, fit, results, train

QUIET = {"evaluation": Evaluation(episodes=40, validations=0), "log_interval": 10_000}


def make(name, **kwargs):
    return gymnasium.make(f"lightning_rl/{name}-v0", **kwargs).unwrapped


def follow(env, *choices):
    observation, rewards = env.reset(seed=0)[0], []
    for choice in choices:
        observation, reward, *_ = env.step(observation["choices"].index(choice))
        rewards.append(reward)
    return observation, rewards


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_saving_john_offers_what_the_way_there_unlocked(newline):
    env = make("SavingJohn", checkout=write_checkout(newline=newline))
    check_env(env)
    assert follow(env)[0]["text"] == "Café by the sea."
    assert follow(env, "Think of nobody")[0]["choices"] == ("Choice 0", "Choice 0")
    assert follow(env, "Think of Sam", "Swim", "Choice 2") == ({"text": "Ending 2.", "choices": ()}, [-0.1, -0.1, 19.9])
    assert env.report_means({"return": 0})["baseline/optimum/return"] == pytest.approx(19.7)


def test_a_pickle_that_names_anything_else_is_refused():
    Path(write_checkout(), "simulators/savingjohn.pickle").write_bytes(pickle.dumps(Bomb(), protocol=0))
    with pytest.raises(InputError, match="not the story of Saving John: it names"):
        make("SavingJohn", checkout="checkout")
    assert not Path("exploded").exists()


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_machine_of_death_is_interpreted_and_never_run(newline):
    env, dig = make("MachineOfDeath", checkout=write_checkout(newline=newline)), 'Dig a "hole"'
    check_env(env)
    assert follow(env)[0]["text"] == "A field. You have 0 coins."
    assert follow(env, "Leave") == ({"text": "You are poor. THE END", "choices": ()}, [-10])
    assert follow(env, dig, dig, "Leave")[1] == [-0.1, -0.1, 20]
    assert follow(env, *[dig] * 4)[0]["text"].endswith("coins. Enough.")
    assert set(follow(make("MachineOfDeath", checkout="checkout", paraphrase=True))[0]["choices"]) == {
        "Burrow",
        "Leave",
    }
    assert not Path("executed").exists()


def test_machine_of_death_decodes_escaped_bytes_beside_typed_letters():
    source = SIMULATOR.replace("You are poor.", r"\xe2\x80\x9cYou are poor,\xe2\x80\x9d says Zoë.")
    Path(write_checkout(), "simulators/MySimulator.py").write_text(source, encoding="utf-8")
    observation, rewards = follow(make("MachineOfDeath", checkout="checkout", paraphrase="false"), "Leave")
    assert (observation["text"], rewards) == ("“You are poor,” says Zoë. THE END", [-10])


@pytest.mark.parametrize(
    ("originals", "others", "message"),
    [
        ("", "", "rewords none"),
        ("Leave", "Leave", "rewords none"),
        ("Fly", "Soar", "rewords none"),
        ("Leave\nFly", "Go", "has 1 lines, and must reword the 2"),
        ("Leave\nFly", "\nSoar", "line 1: it is empty"),
    ],
)
def test_machine_of_deaths_lists_must_reword_a_choice(originals, others, message):
    folder = Path(write_checkout(), "simulators")
    (folder / "machineofdeath_originalActions.txt").write_text(originals)
    (folder / "machineofdeath_paraphrasedActions.txt").write_text(others)
    with pytest.raises(InputError, match=message):
        make("MachineOfDeath", checkout="checkout", paraphrase=True)


@pytest.mark.parametrize("code", ["open('executed', 'w')", "self.text += str(__import__('os'))", "while 1: pass"])
def test_code_outside_the_subset_is_refused(code):
    Path(write_checkout(), "simulators/MySimulator.py").write_text(SIMULATOR + f"        {code}\n")
    with pytest.raises(InputError, match=r"line \d+ has code that no passage needs"):
        make("MachineOfDeath", checkout="checkout")


def test_a_missing_checkout_says_where_to_get_one():
    with pytest.raises(InputError, match=r"Clone github\.com/jvking/text-games"):
        DRRN("lightning_rl/SavingJohn-v0")


def test_textworld_pays_the_change_in_score_and_hides_its_counters():
    pytest.importorskip("textworld", reason="needs the textworld extra")
    env = make("TextWorld")
    walkthrough = ["open antique trunk", "take old key from antique trunk", "unlock wooden door with old key"]
    walkthrough += ["open wooden door", "go east", "go south", "take milk from couch", "go north", "put milk on stove"]
    assert "$$" not in follow(env)[0]["text"]
    assert follow(env, "look")[0] == follow(env, "inventory", "look")[0]
    follow(env, *walkthrough[:3], "look")  # the next game starts from memory, and then needs the interpreter
    observation, rewards = follow(env, *walkthrough)
    assert (rewards, observation["choices"]) == ([1, 1, 1, 1, 1, 1, 1, 0, 1], ())


@pytest.mark.parametrize(
    ("sentence", "words"),
    [
        ("Don't GO, André!", ("don", "t", "go", "andré")),
        ("Andre\u0301 → Straße", ("andré", "→", "strasse")),
        ("門を開ける", ("門", "を", "開", "け", "る")),
        ("दरवाज़ा खोलो", ("दरवाज़ा", "खोलो")),
        ("...", ("...",)),
        ("", ()),
    ],
)
def test_words_in_any_script(sentence, words):
    assert words_of(sentence) == words


def drrn(steps=1_600, env_kwargs=None, dueling=False, **text):
    policy = partial(QNetwork, net_arch=(32,), dueling=dueling, text=TextOptions(width=16, vocabulary_size=32, **text))
    options = {"learning_starts": 100, "target_update_interval": 64, "batch_size": 32, "learning_rate": 0.005}
    return DRRN(
        "tests.toys.Doors", env_kwargs=env_kwargs, policy=policy, gamma=0.5, total_timesteps=steps, **options, **QUIET
    )


def q_values(model, text, choices):
    ids = {"text": text_id(text), "choices": text_id(choices)}
    with torch.no_grad():
        return model.networks[0].eval().action_values({key: torch.tensor([x]) for key, x in ids.items()}).q[0].tolist()


@pytest.mark.parametrize(
    "options",
    [{}, {"interaction": "bilinear"}, {"interaction": "mlp", "dueling": True}, {"encoder": "gru"}, {"encoder": "lstm"}],
    ids=str,
)
def test_drrn_finds_negative_values_over_each_states_own_choices_in_any_order(options):
    model = train(drrn(**options))
    assert q_values(model, "Зал", ("red door", "blue door")) == pytest.approx([-1.5, -3], abs=0.15)
    q = q_values(model, "門 red", ("red key", "blue key", "no key"))
    assert q == pytest.approx([-1, -2, -2], abs=0.15)
    assert q_values(model, "門 red", ("no key", "red key", "blue key")) == pytest.approx([q[2], q[0], q[1]], abs=1e-5)


@pytest.mark.parametrize("interaction", ["slots", "linear"])
def test_the_baselines_see_the_choices_by_their_places(interaction):
    model = train(drrn(interaction=interaction))
    for order in (("red door", "blue door"), ("blue door", "red door")):
        assert Agent(model).predict({"text": "Зал", "choices": order})[0] == order.index("red door")
    assert q_values(model, "Зал", ("red door", "blue door")) != q_values(model, "Зал", ("blue door", "red door"))[::-1]


def test_ppo_plays_the_same_game_with_more_choices_than_the_space_declares():
    model = train(
        PPO("tests.toys.Doors", env_kwargs={"extra": 200}, n_steps=64, n_epochs=4, total_timesteps=6_000, **QUIET)
    )
    assert model.results()["metrics"]["test/return"] == -2


def test_unseen_words_are_dropped_and_a_full_vocabulary_still_learns():
    model = train(drrn())
    assert q_values(model, "Зал новый", ("the red door", "¿qué?"))[0] == pytest.approx(
        q_values(model, "Зал", ("red door",))[0]
    )
    crowded = train(drrn(choice_vocabulary_size=4))
    assert len(crowded.networks[0].scorer.encoder.vocabulary) == 4
    assert crowded.results()["metrics"]["test/return"] == -2


def test_word_noise_acts_only_in_updates():
    model = train(drrn(300, word_noise=0.5))
    encoder, sentences = model.networks[0].scorer.encoder, ["red door", "", "blue key"] * 10
    assert not torch.equal(encoder.train()(sentences), encoder(sentences))
    assert torch.equal(encoder.eval()(sentences), encoder(sentences))


@pytest.mark.parametrize("dueling", [False, True])
def test_the_rewording_loss_is_the_cross_entropy_from_true_choices_to_garbled_ones(dueling, monkeypatch):
    model = train(drrn(600, dueling=dueling, rewording=0.5))
    choices = ("red key", "blue key", "no key")
    true, garbled = (torch.tensor(q_values(model, "門 red", words)) for words in (choices, ("red", "blue", "no")))
    monkeypatch.setattr("lightning_rl.networks.text._garble", lambda indices, _: [words[:1] for words in indices])
    seen = {"text": torch.tensor([[[text_id("門 red")]]]), "choices": torch.tensor([[[text_id(choices)]]])}
    zero = torch.zeros((1, 1, 1), dtype=torch.long)
    values, losses = model.networks[0].train().evaluate(Batch(seen, zero, zero, zero, zero, seen, zero, None))
    assert values.item() == pytest.approx(true[0].item(), abs=1e-5)
    assert losses["rewording"].item() == pytest.approx(-(true.softmax(0) @ garbled.log_softmax(0)).item(), abs=1e-5)


def test_no_choice_before_the_end_is_an_error():
    with pytest.raises(RunError, match="choices are empty"):
        train(drrn(env_kwargs={"stuck": True}))
    with pytest.raises(InputError, match="choices are empty"):
        Agent(drrn()).predict({"text": "Зал", "choices": ()})


@pytest.mark.exhaustive
def test_the_story_is_learned_and_evaluation_adds_no_words():
    options = ["--model.total_timesteps=48000", "--model.evaluation.episodes=500", "--model.evaluation.validations=0"]
    agent = lightning_rl.load(
        fit("run", "--config=story_drrn", *options, "--model.evaluation.variants.new.paraphrase=true")
    )
    assert results("run")["metrics"]["test/random_to_optimal"] > 0.9
    vocabulary = agent.model.networks[0].scorer.encoder.vocabulary
    assert [len(vocabulary.indices(word)) for word in ("horn", "heed")] == [1, 0]

    seen = {"text": "Fog.", "choices": ("xyzzy", "plugh")}
    assert len({int(agent.predict(seen, deterministic=False)[0]) for _ in range(40)}) == 2
    assert (agent.model.networks[0].temperature, agent.model.networks[0].epsilon) == (0.1, 0)
