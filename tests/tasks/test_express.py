import shutil

import gymnasium
import pytest

from lightning_rl.errors import InputError, RunError

pytest.importorskip("textworld_express", reason="needs the textworld-express extra")
pytestmark = pytest.mark.skipif(shutil.which("java") is None, reason="needs Java")


def make(**kwargs):
    return gymnasium.make("lightning_rl/TextWorldExpress-v0", disable_env_checker=True, **kwargs)


@pytest.mark.parametrize("game", ["twc", "mapreader", "arithmetic", "sorting"])
def test_the_gold_path_wins_while_another_copy_plays_the_same_game(game):
    params = "numLocations=1,numItemsToPutAway=1,includeDoors=0" * (game == "twc")
    with make(game=game, params=params, fold="test") as env, make(game=game, params=params, fold="test") as other:
        for seed in range(3):
            assert env.reset(seed=seed) == other.reset(seed=seed)
            assert env.unwrapped._seed >= 20_000
            total, ended = 0, False
            while not ended:
                _, reward, ended, _, info = env.step(env.unwrapped.teacher_action())
                total += reward
                other.reset(seed=seed)
            assert (total, info) == (pytest.approx(1), {"success": True, "score": 1})


def test_the_time_limit_truncates_and_the_teacher_keeps_to_its_path():
    with make(game="sorting", max_steps=3) as env:
        wait = env.reset(seed=0)[0]["choices"].index("inventory")
        assert [env.step(wait)[2:4] for _ in range(3)] == [(False, False), (False, False), (False, True)]
        with pytest.raises(RunError, match="Set guidance to 1"):
            env.unwrapped.teacher_action()
    with pytest.raises(InputError, match="Did you mean sorting"):
        make(game="sortin")
