import json
import os
from collections import Counter
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from PIL import Image

from lightning_rl.cli.main import main
from lightning_rl.errors import InputError
from lightning_rl.tasks.baba import engine
from lightning_rl.tasks.baba.engine import start_of
from lightning_rl.tasks.baba.envs.level_task import FIRST_LEVEL, LevelTask
from lightning_rl.tasks.baba.levels import LETTERS, MOVE_LETTERS, parse_level, read_levels
from lightning_rl.tasks.baba.planning.planner import solve, winning_move
from tests.helpers import ROOT

KEKE = Path(os.environ.get("KEKE_DATA", ROOT.parent / "shared/data/keke"))
needs_keke = pytest.mark.skipif(not KEKE.is_dir(), reason="set KEKE_DATA to a folder with the competition's levels")
PLAYING, WON, LOST = engine.PLAYING, engine.WON, engine.LOST


def ringed(board):
    rows = board.split()
    return "\n".join(["_" * (len(rows[0]) + 2), *(f"_{row}_" for row in rows), "_" * (len(rows[0]) + 2)])


def after(board, moves):
    """The last row, with stacks in brackets, and the status."""
    level = parse_level(ringed(board))
    things, rules, scratch = start_of(level)
    for move in moves:
        status = engine.turn(things, rules, scratch, MOVE_LETTERS.index(move))
    last = [(x, LETTERS[kind]) for kind, x, y, _ in things.tolist() if kind >= 0 and y == level.height - 2]
    cells = ["".join(sorted(letter for x, letter in last if x == column)) for column in range(1, level.width - 1)]
    return "".join(f"[{cell}]" if len(cell) > 1 else cell or "." for cell in cells), status


@pytest.mark.parametrize(
    ("board", "moves", "row", "status"),
    [
        ("B12 b..", "ldu", "b..", PLAYING),  # the border, and a word against it
        ("bB12..", "rrr", "..bB12", PLAYING),  # a chain is pushed until it jams
        ("B12 F13 b.f", "rr", "..[bf]", WON),
        ("B12 S14 bs.", "r", "...", LOST),  # both go
        ("... B12 b..", "u", "...", LOST),  # nothing is YOU
        ("B.. 1.. 2b.", "r", "2.b", PLAYING),  # rules read downwards
        ("21B b..", "r", "b..", LOST),  # but not backwards
        ("B12. .13. B... b...", "u", "....", WON),  # a rule is made
        ("B12. bb..", "r", "b.b.", PLAYING),  # objects move in order, and YOU blocks YOU
        ("K12. B12. bk..", "r", ".bk.", PLAYING),  # the order of the rules comes before that of the objects
        ("B12. R15. brr.", "rr", ".brr", PLAYING),
        ("B12 R15 R16 br.", "r", "br.", PLAYING),  # STOP beats PUSH
        ("B12.. R15.. G10.. brg.g", "r", ".b..g", PLAYING),  # both sink
        ("B12 G10 bg.", "r", "...", LOST),
        ("B12 B10 b..", "s", "...", LOST),  # YOU pairs with itself
        ("B12 L18 B19 bl.", "r", "...", LOST),
        ("B12 L18 L19 b.l", "s", "b..", PLAYING),  # as does HOT with MELT
        ("B12. K17. b.k.", "sss", "b.k.", PLAYING),  # it faces right, and spends a turn turning round
        ("B12. K17. bk..", "r", "b.k.", PLAYING),  # MOVE blocks YOU
        ("B12. K17. kb..", "s", ".[bk]..", PLAYING),  # but YOU does not block MOVE
        ("K17.... kB.12.b", "s", ".kB12.b", PLAYING),  # with nothing YOU, what moves can still make a rule
        ("B12 R1F b.r", "s", "b.f", PLAYING),
        ("B12 R1F R1R b.r", "s", "b.r", PLAYING),
        ("B12 R1F F1W b.r", "s", "b.w", PLAYING),  # a later rule sees the result
        ("B12 F1W R1F b.r", "s", "b.f", PLAYING),  # and an earlier one does not,
        ("B12.. F1W.. R1F.. b5..r", "r", ".b5.w", PLAYING),  # until a word moves
        ("B12... W1L... F1W... R1F... b55..r", "r", ".b55.l", PLAYING),  # once for each word that did
    ],
)
def test_rules_by_hand(board, moves, row, status):
    assert after(board, moves) == (row, status)


def random_level(rng):
    cells = rng.choice(list("." * 14 + "bkrgBKRG1111" + "2234567890"), (7, 7))
    cells[0, :3], cells[3, 3] = list("B12"), "b"
    return ringed(" ".join(map("".join, cells)))


@pytest.mark.parametrize("seed", range(30))
def test_words_are_conserved_a_batch_equals_its_members_and_a_state_restores(seed):
    rng = np.random.default_rng(seed)
    level, moves = random_level(rng), rng.integers(5, size=(40, 4))
    batch, restored = LevelTask(4, level), LevelTask(4, level)
    n_words = batch.begin(np.arange(4))[..., engine.FIRST_NAME :].sum((1, 2))
    for step, move in enumerate(moves):
        if step == 20:
            saved = batch.state_dict()
        words = batch.advance(move)[0][..., engine.FIRST_NAME :]
        assert (words.sum((1, 2)) == n_words).all()
        assert words.sum(-1).max() == 1
    restored.load_state_dict(saved)
    for move in moves[20:]:
        restored.advance(move)
    assert (restored.things == batch.things).all()
    for member in range(4):
        alone = LevelTask(1, level)
        alone.begin(np.arange(1))
        for move in moves:
            alone.advance(move[member : member + 1])
        assert (alone.things[0] == batch.things[member]).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["BabaLevel-v0", "BabaRules-v0"])
def test_gymnasium_accepts_the_environments(name):
    check_env(gymnasium.make(f"lightning_rl/{name}", render_mode="rgb_array").unwrapped)


def keke(name):
    return json.loads((KEKE / f"{name}.json").read_text())


@needs_keke
def test_the_competitions_solutions_win_on_the_same_move_and_take_the_same_way():
    traces = {(trace["set"], str(trace["id"])): trace for trace in keke("traces")["traces"]}
    other_end, other_way = set(), set()
    for name, entry in [(file, entry) for file in ("demo", "levels") for entry in keke(file)["levels"]]:
        level, trace = parse_level(entry["ascii"]), traces[name, str(entry["id"])]
        if winning_move(level, entry["solution"]) != (len(trace["steps"]) if entry["wins"] else None):
            other_end.add(str(entry["id"]))
        (things, rules, board), theirs = start_of(level), Counter(map(tuple, trace["initial"]))
        for move, step in zip(entry["solution"].lower(), trace["steps"], strict=False):
            engine.turn(things, rules, board, MOVE_LETTERS.index(move))
            theirs = theirs - Counter(map(tuple, step["removed"])) + Counter(map(tuple, step["added"]))
            if Counter((LETTERS[kind], x, y) for kind, x, y, _ in things.tolist() if kind >= 0) != theirs:
                other_way.add(str(entry["id"]))
    assert other_end == {"84"}
    assert other_way == {"84", "136", "190"} | {"44", "166", "178"}  # its double removal, and its blindness to stacks


@needs_keke
def test_the_planner_solves_every_tutorial():
    for level in map(parse_level, read_levels(KEKE / "demo.json").values()):
        moves = solve(level, seconds=600, megabytes=50).moves
        assert winning_move(level, moves) == len(moves)


@pytest.mark.parametrize("seed", range(20))
def test_the_planner_finds_a_plan_wherever_breadth_first_search_does(seed):
    level = parse_level(random_level(np.random.default_rng(seed)))
    shortest, ours = (solve(level, 600, megabytes=10, method=method) for method in ("breadth_first", "novelty"))
    assert ours.moves or not shortest.moves
    assert not shortest.moves or len(shortest.moves) <= len(ours.moves)
    assert ours.outcome in ("solved", "out of memory", "no way found")


def test_a_level_that_any_move_wins_is_solved():
    assert len(solve(parse_level(ringed("B12w. B13w. W16wb")), seconds=600, megabytes=10).moves) == 1


def write_levels(path, levels, **how):
    entries = [{"id": name, "name": None, "ascii": text, "solution": "s"} for name, text in levels.items()]
    Path(path).write_text(json.dumps({"levels": entries}, indent=1), **how)
    return path


def test_solve_writes_plans_that_win_and_gifs(capsys):
    levels = {1: FIRST_LEVEL, "../hopeless": ringed("B12 b.f"), "../7": ringed("B12 F13 b.f")}
    assert main(["solve", write_levels("in.json", levels), "--out=plans.json", "--gif=gifs", "--seconds=600"]) == 0
    plans = json.loads(Path("plans.json").read_text())
    assert (plans["../hopeless"], plans["../7"]) == (None, "rr")
    assert "Solved 2 of 3" in capsys.readouterr().out
    assert Image.open("gifs/7.gif").n_frames == 3
    env = gymnasium.make("lightning_rl/BabaLevel-v0", level=FIRST_LEVEL)
    env.reset()
    assert [env.step(MOVE_LETTERS.index(move))[-1] for move in plans["1"]][-2:] == [{}, {"success": True}]
    assert main(["solve", "in.json", "--out=in.json"]) == 2


def test_a_level_file_as_people_save_it_loads_the_same():
    write_levels("clean.json", {"7": FIRST_LEVEL.strip()})
    write_levels("windows.json", {7: FIRST_LEVEL.replace("\n", " \r\n")}, encoding="utf-8-sig", newline="\r\n")
    Path("drawn.txt").write_text(FIRST_LEVEL, encoding="utf-8-sig", newline="\r\n")
    clean = parse_level(read_levels("clean.json")["7"]).things
    assert (parse_level(read_levels("windows.json")["7"]).things == clean).all()
    assert (parse_level(read_levels("drawn.txt")["1"]).things == clean).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("____\n_b?_\n____", "level x9, row 2, column 3: '\\?' is no object"),
        ("____\n_b_\n____", "level x9, row 2, column 4: this row has 3 cells"),
        ("____\n_bb.\n____", "level x9, row 2, column 4: the border must be _"),
        ("_____\n_b_._\n_____", "level x9, row 2, column 3: _ lies inside"),
        ("_" * 101 + "\n_\n_", "level x9 is 101 by 3"),
        (None, "level x9 must be text"),
    ],
)
def test_a_malformed_level_is_named_with_its_row_and_column(text, message):
    with pytest.raises(InputError, match=message):
        read_levels(write_levels("bad.json", {"x9": text}))
