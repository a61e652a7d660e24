"""The tables of the public benchmarks for language and memory."""

import numpy as np

from reproduce.plan import BABYAI, EXPRESS, MEMORIES, POPGYM, WITH_MEMORY
from reproduce.results import Runs, table

SEEDS = ("Seed 0", "Seed 1", "Seed 2")
PUBLISHED_DRRN, PUBLISHED_T5 = (0.57, 0.02, 0.17, 0.03), (0.90, 0.71, 0.56, 0.72)


def babyai(runs: Runs) -> str:
    published = ("1.33M; 52k with observations factored by hand", "")
    rows = [
        [f"`{name}`", runs.steps(name), *(f"{share:.2%}" for share in runs.values(name, "success")), theirs]
        for name, theirs in zip(BABYAI, published, strict=True)
    ]
    return table(["Config", "Steps", *SEEDS, "Published steps"], rows)


def express(runs: Runs) -> str:
    own = [[runs.values(f"twx_{game}{way}", "unseen/score").mean() for game in EXPRESS] for way in ("", "_bc")]
    scores = {
        f"PPO, {runs.steps('twx_twc')} steps": own[0],
        "DRRN, published": PUBLISHED_DRRN,
        f"BC, {runs.steps('twx_twc_bc')} steps": own[1],
        "Cloned T5, published": PUBLISHED_T5,
    }
    rows = [[agent, *(f"{score:.2f}" for score in (*each, np.mean(each)))] for agent, each in scores.items()]
    return table(["Agent", *(f"`{game}`" for game in EXPRESS), "Mean"], rows)


def memories(runs: Runs) -> str:
    def speed(memory: str) -> str:
        each = [
            run["env_steps"] / run["train_seconds"] for task in POPGYM for run in runs.of(f"popgym_{task}_{memory}")
        ]
        return f"{np.median(each).round(-2):,.0f}"

    rows = [
        [task, family, *(runs.mean(f"popgym_{task}_{memory}", "return") for memory in MEMORIES)]
        for task, family in POPGYM.items()
    ]
    rows.append(["Training steps a second", "", *map(speed, MEMORIES)])
    return table(["Task", "Kind", *(f"`{memory}`" for memory in MEMORIES)], rows, 2)


def memory_results(runs: Runs) -> str:
    rows = [
        [f"`{name}`", runs.steps(name), *(f"{value:.{digits}f}" for value in runs.values(name, "return"))]
        for name, digits in zip(WITH_MEMORY, (3, 1), strict=True)
    ]
    return table(["Config", "Steps", *SEEDS], rows)
