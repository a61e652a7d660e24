from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from PIL import Image

from lightning_rl import BC, Agent
from lightning_rl.cli.main import main
from lightning_rl.data.evaluation import Evaluation
from lightning_rl.envs.spaces import space_tree, stack_observations
from lightning_rl.errors import InputError
from lightning_rl.networks import ActorCritic, EntityEncoder, SpaceEncoder
from lightning_rl.reports.attention import attention_pictures
from tests.helpers import QUICK_TEST, fit, train


class Which(gymnasium.Env):
    """Two things lie in a grid. The action is the column of the one that the order names."""

    observation_space = spaces.Dict(view=spaces.Box(-1, 9, (3, 3, 2), np.int32), order=spaces.Text(20))
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        grid, cells, named = np.zeros((9, 2), np.int32), self.np_random.permutation(9)[:2], self.np_random.integers(2)
        grid[cells], self.answer = [(-1, 2), (9, 2)], cells[named] % 3
        self.seen = {"view": grid.reshape(3, 3, 2), "order": f"find the {['key', 'ball'][named]}"}
        return self.seen, {}

    def teacher_action(self):
        return self.answer

    def step(self, action):
        return self.seen, float(action == self.answer), True, False, {}


def test_by_default_it_learns_to_find_what_an_instruction_names():
    evaluation = Evaluation(episodes=50, validations=0)
    model = train(BC(Which, teacher="env", total_timesteps=4096, batch_size=32, evaluation=evaluation))
    assert model.results()["metrics"]["test/return"] == 1
    assert len(list(attention_pictures(Agent(model)))) == 3


@pytest.mark.parametrize(
    ("space", "kind"),
    [
        (spaces.Box(0, 255, (7, 7, 3), np.uint8), EntityEncoder),
        (spaces.Box(0, 1, (6, 7, 2), np.int8), SpaceEncoder),
        (spaces.Box(0, 9, (7, 7, 3)), SpaceEncoder),
        (spaces.Box(0, 255, (56, 56, 3), np.uint8), SpaceEncoder),
    ],
)
def test_the_default_follows_the_space(space, kind):
    assert type(ActorCritic(space, spaces.Discrete(2)).encoder) is kind


@pytest.mark.parametrize("shape", [(19, 12), (19, 12, 3), (3, 19, 19)])
def test_the_rarest_cells_are_the_entities(shape):
    encoder = EntityEncoder(spaces.Box(0, 255, shape, np.uint8), max_entities=3)
    grid = np.ones(shape, np.uint8)
    cells = np.moveaxis(grid, 0, -1) if shape[0] == 3 else grid
    cells[0], cells[18, 11], cells[4, 5], cells[9, 2] = 2, 255, 7, 7
    focus = encoder.focus(torch.from_numpy(grid)[None])
    assert np.argwhere(~np.isnan(focus.cells)).tolist() == [[4, 5], [9, 2], [18, 11]]
    assert np.nansum(focus.cells) == pytest.approx(1)


def test_a_set_has_no_order_and_its_padding_does_not_count():
    space = spaces.Sequence(spaces.Box(-9, 9, (2,)))
    encoder, items = EntityEncoder(space), np.random.default_rng(0).normal(size=(5, 2)).astype(np.float32)

    def features(*sets):
        return encoder(torch.from_numpy(stack_observations(space_tree(space), [tuple(each) for each in sets])))

    together = features(items[:3], items[2::-1], items, ())
    torch.testing.assert_close(together[:2], features(items[:3]).expand(2, -1))
    assert not torch.allclose(together[0], together[2])
    assert not together[3].any()


def test_only_the_things_that_are_numbers_are_normalised():
    space = spaces.Dict(grid=spaces.Box(0, 5, (4, 4), np.int64), things=spaces.Box(-99, 99, (3, 2)))
    policy = ActorCritic(space, spaces.Discrete(2), encoder=partial(EntityEncoder, width=8))
    assert policy.normalizer.index_of_leaf == {"grid": -1, "things": 0}
    with pytest.raises(InputError, match="no grid of codes and no set"):
        EntityEncoder(spaces.Box(0, 1, (3,)))


def test_watch_shows_the_mission_above_the_grid():
    args = ["--model=A2C", "--model.total_timesteps=64", "--model.evaluation.episode_limit=3", *QUICK_TEST]
    checkpoint = fit("run", "--model.env=minigrid:MiniGrid-Fetch-5x5-N2-v0", *args)
    assert main(["watch", f"--ckpt_path={checkpoint}", "--episodes=2", "--max_steps=1"]) == 0
    with Image.open("run/watch.gif") as film:
        first = np.array(film.convert("L"))[:60]
        film.seek(film.n_frames - 1)
        assert first[0].min() > 240 > first.min()  # lettering on white
        assert not np.array_equal(first, np.array(film.convert("L"))[:60])
