from functools import partial

import gymnasium
import numpy as np
import pytest
import torch

from lightning_rl import BC
from lightning_rl.data.evaluation import Evaluation
from lightning_rl.envs.text import text_id
from lightning_rl.envs.wrappers import ChoiceHistory
from lightning_rl.networks import ActorCritic, TextOptions
from lightning_rl.networks.matching import PLACES, read_page
from lightning_rl.tasks.text_games.choice_game import ChoiceGame, Scene
from tests.helpers import train


class Errand(ChoiceGame):
    """Fetch the thing that is named, or else the lightest. Each value of `names` has its own things."""

    def __init__(self, names="a"):
        super().__init__(max_choices=3, max_steps=1, shuffle=False)
        self.names = [names + letter for letter in "bcdefgh"]

    def begin(self):
        things, weights = self.np_random.permutation(self.names)[:3], 3 ** self.np_random.permutation(6)[:3]
        named = self.np_random.random() < 0.5
        self.answer = int(self.np_random.integers(3) if named else weights.argmin())
        order = f"Hello. Bring me the {things[self.answer]}." if named else "Hello. Bring what is lightest."
        return Scene(order, [f"take {weight}kg of {thing}" for weight, thing in zip(weights, things, strict=True)], 0)

    def teacher_action(self):
        return self.answer

    def choose(self, index):
        return Scene("", [], index == self.answer)


def test_it_carries_over_to_words_that_it_never_saw():
    policy = partial(ActorCritic, text=TextOptions(interaction="match", width=16, vocabulary_size=64))
    evaluation = Evaluation(episodes=50, validations=0, variants={"unseen": {"names": "z"}})
    model = BC(Errand, teacher="env", policy=policy, total_timesteps=4096, batch_size=32, evaluation=evaluation)
    assert train(model).results()["metrics"]["test/unseen/return"] == 1


def test_a_page_holds_what_is_shared_within_each_row_alone():
    rows = [[("go north", "eat 2 figs"), "Go on. North is a fig, go!"], [(), "eat"]]
    page = read_page(np.array([[text_id(text) for text in row] for row in rows]), torch.device("cpu"))
    assert page.legal.tolist() == [[True, True], [False, False]]
    assert page.present.sum(1).tolist() == [4, 1]
    in_choices, in_text, in_both = 1, 2, 3
    parts = (page.patterns // PLACES).tolist()
    assert parts[:5] == [in_both, in_both, in_choices, in_choices, in_choices]
    assert parts[-1] == in_text
    assert page.overlaps[0, :, 2:].tolist() == [[0.5, 1.5], [0, 0]]  # "go" is in two sentences, and "north" in one
    assert page.facts[1, :2].tolist() == pytest.approx([1, np.log(3)])


def test_the_history_holds_the_latest_choices_of_this_episode():
    env = ChoiceHistory(gymnasium.make("lightning_rl/Story-v0"), length=2)
    (observation, _), chosen = env.reset(seed=0), []
    for _ in range(3):
        chosen.insert(0, observation["choices"][0])
        observation, *_ = env.step(0)
        assert observation["history"] == tuple(chosen[:2])
    assert env.reset()[0]["history"] == ()
