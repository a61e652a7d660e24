"""The result tables of the docs, from run folders. Published figures are constants here, and all others are read."""

import json
from collections.abc import Callable, Collection, Iterable

import numpy as np

from reproduce import emergent_language as spoken
from reproduce.plan import CLASSIC, CONTINUOUS, CUPS, HOME, MPE, TEXT_BASELINES
from reproduce.public_benchmarks import babyai, express, memories, memory_results
from reproduce.results import Runs, table
from reproduce.tictactoe import chance_of_losing

LOST_IN_KEKE_ENGINE = {"84", "176", "178"}
"""The levels whose `novelty` plans lost when they were replayed in the competition's engine, which is not run here."""
RULE_TASKS = ("make_win", "break_stop", "make_you", "break_stop_make_win")


def baba_roles(runs: Runs) -> str:
    splits = ("", "held_out/", "unseen_pairs/", "size_30/")
    rows = [
        [
            f"`{name}`",
            runs.seeds(name),
            runs.steps(name),
            *(runs.with_worst(name, f"{s}success", 2, True) for s in splits),
        ]
        for name in ("baba_external", "baba_internal", "baba_mixed", "baba_no_attention")
    ]
    return table(
        ["Config", "Seeds", "Steps", "`train`", "`held_out`", "`unseen_pairs`", "30x30, not retrained"], rows, 2
    )


def baba_rules(runs: Runs) -> str:
    def shares(figure: str) -> list[str]:
        return [f"{value:.1%}" for value in runs.values("baba_rules", figure)]

    rows = [
        [
            f"`{task}`",
            *shares(f"{task}/success"),
            *(shares(f"{task}/baseline/{way}/success")[0] for way in ("random", "breadth_first")),
        ]
        for task in RULE_TASKS
    ]
    seeds = [f"Seed {run['seed']}" for run in runs.of("baba_rules")]
    return table(["Task", *seeds, "Random play", "Breadth-first"], rows)


def baba_from_reward(runs: Runs) -> str:
    def shares(name: str, task: str) -> list[str]:
        return [f"{value:.1%}" for value in runs.values(name, f"{task}/success")]

    tasks = (task for task in RULE_TASKS if task != "make_you")
    rows = [[f"`{task}`", *shares("baba_rules_rl", task), *shares("baba_rules_rl_flat", task)] for task in tasks]
    return table(["Task", *(f"Seed {run['seed']}" for run in runs.of("baba_rules_rl")), "No curriculum, seed 0"], rows)


def _keke_solved(runs: Runs, name: str, method: str, lost: Collection[str] = ()) -> str:
    plans = json.loads((runs.root / "keke" / f"{name}_{method}.json").read_bytes())
    return f"{sum(plan is not None and level not in lost for level, plan in plans.items())} of {len(plans)}"


def keke(runs: Runs) -> str:
    rows = [
        [name, *(_keke_solved(runs, file, method) for method in ("novelty", "breadth_first", "random")), published]
        for name, file, published in (("Tutorials", "demo", "13"), ("Users' levels", "levels", ""))
    ]
    replayed = _keke_solved(runs, "levels", "novelty", LOST_IN_KEKE_ENGINE)
    rows.append(["The same, in the competition's engine", replayed, "", "", "67"])
    return table(["Levels", "`novelty`", "`breadth_first`", "`random`", "Best published"], rows)


def bandits(runs: Runs) -> str:
    def row(title: str, name: str, figure: str, digits: int) -> list[str]:
        known = runs.of(name)[0]
        players = ("bayes_optimal", "thompson", "ucb1", "win_stay_lose_shift")
        scores = (known["metrics"].get(f"test/baseline/{player}/{figure}") for player in players)
        baselines = ["" if score is None else f"{score:.{digits}f}" for score in scores]
        return [title, runs.seeds(name), f"{known['episodes']:,}", runs.with_worst(name, figure, digits), *baselines]

    rows = [row(f"`bandit_cups`, p = {p}, reward a step", f"bandit_cups_{p}", "reward_per_step", 4) for p in CUPS]
    kinds = ("dependent", "informative", "two_step")
    rows += [row(f"`bandit_{kind}`, return", f"bandit_{kind}", "return", 2) for kind in kinds]
    header = [
        "Config",
        "Seeds",
        "Episodes a seed",
        "Agent",
        "Bayes-optimal",
        "Thompson",
        "UCB1",
        "Win-stay, lose-shift",
    ]
    return table(header, rows, 2)


def five_arms(runs: Runs) -> str:
    known = runs.of("bandit_independent")[0]["metrics"]
    agents = {"`bandit_independent`": "bandit_independent", "`bandit_plain_gru`": "bandit_plain_gru"}
    rows = [
        [title, runs.seeds(name), runs.steps(name), ", ".join(f"{x:.2f}" for x in runs.values(name, "return"))]
        for title, name in agents.items()
    ]
    players = {"gittins": "Finite-horizon Gittins index", "thompson": "Thompson sampling", "ucb1": "UCB1"}
    rows += [[title, "", "", f"{known[f'test/baseline/{name}/return']:.2f}"] for name, title in players.items()]
    return table(["Player", "Seeds", "Steps", "Return"], rows, 2)


def two_step(runs: Runs) -> str:
    kinds = ("common_rewarded", "rare_unrewarded", "common_unrewarded", "rare_rewarded")
    row = [runs.mean("bandit_two_step", f"stay/{kind}", 3) for kind in kinds]
    header = [*(kind.replace("_", ", ").capitalize() for kind in kinds), "Interaction"]
    return table(header, [[*row, runs.with_worst("bandit_two_step", "stay/interaction", 3)]], 0)


def continuous(runs: Runs) -> str:
    rows = [
        [f"`{name}`", runs.steps(name), *(f"{value:.1f}" for value in runs.values(name, "return")), theirs]
        for name, theirs in zip(CONTINUOUS, ("-157", "-152"), strict=True)
    ]
    return table(["Config", "Steps", "Seed 0", "Seed 1", "Seed 2", "RL Zoo, one run"], rows)


def turn_based(runs: Runs) -> str:
    def shares(values: Iterable[float]) -> list[str]:
        return [f"{value:.2%}" for value in values]

    sides = {"first": "player_1", "second": "player_2"}
    agents = sorted((runs.root / "tictactoe_ppo").glob("seed_*/checkpoints/last.ckpt"))
    rows = [
        *(
            [
                f"`tictactoe_ppo`, moving {side}: lost to random moves",
                *shares(runs.values("tictactoe_ppo", f"as_{name}/loss")),
            ]
            for side, name in sides.items()
        ),
        *(
            [
                f"`tictactoe_ppo`, moving {side}: lost to perfect play",
                *shares(chance_of_losing(path, name) for path in agents),
            ]
            for side, name in sides.items()
        ),
        ["`connect_four_ppo`: won against random moves", *shares(runs.values("connect_four_ppo", "win"))],
    ]
    return table(["Games", "Seed 0", "Seed 1", "Seed 2"], rows)


def classic(runs: Runs) -> str:
    zoo = ("500 in 100k steps", "500 in 500k", "500 in 50k", "500 in 100k", "-73.5 in 1M", "-172 in 100k")
    rows = [
        [f"`{name}`", runs.steps(name), runs.with_worst(name, "return", 1), theirs]
        for name, theirs in zip(CLASSIC, zoo, strict=True)
    ]
    return table(["Config", "Steps", "Mean (worst seed)", "RL Zoo, one run"], rows)


def home_world(runs: Runs) -> str:
    kinds = (
        "A table",
        "Linear in word counts",
        "Linear in words crossed with the quest",
        "100 ReLU units and two heads",
    )
    rows = [
        [
            *(f"`{name}`", kind, runs.curves(name, "exact_score_at_epoch").shape[1], published),
            *(
                runs.with_worst(name, "plateau/exact_score", 4),
                f"{np.median(runs.values(name, 'convergence_epoch')):.0f}",
            ),
        ]
        for name, kind, published in zip(HOME, kinds, ("0.5058", "0.3862", "", "0.48"), strict=True)
    ]
    return table(["Config", "Q", "Epochs", "Published", "Here (worst seed)", "Converged at epoch, median"], rows, 2)


def drrn(runs: Runs) -> str:
    def row(title: str, sampled: str, greedy: str, figure: str, published: str, exact: bool) -> list[str]:
        bounds = [runs.mean(sampled, f"baseline/{player}/return") if exact else "" for player in ("optimum", "random")]
        return [
            title,
            runs.seeds(sampled),
            runs.with_worst(sampled, figure),
            runs.mean(greedy, figure),
            published,
            *bounds,
        ]

    again = "The same, with reworded choices"
    rows = [
        row("Saving John", "saving_john_drrn", "saving_john_greedy", "return", "18.7", True),
        row("The Night Ferry", "story_drrn", "story_greedy", "return", "", True),
        row(again, "story_reworded", "story_reworded_greedy", "return", "", False),
        row("TextWorld `tw-simple`, out of 8", "textworld_drrn", "textworld_greedy", "return", "", False),
    ]
    return table(["Game", "Seeds", "Sampled", "Greedy", "Published", "Optimum", "Random"], rows, 2)


def night_ferry(runs: Runs) -> str:
    names = {"As written": "story_drrn_pretrained", "Reworded": "story_pretrained_reworded"}
    rows = [[title, *(f"{value:.2f}" for value in runs.values(name, "return"))] for title, name in names.items()]
    return table(["Choices", *(f"Seed {run['seed']}" for run in runs.of("story_drrn_pretrained"))], rows)


def machine_of_death(runs: Runs) -> str:
    entries = [
        ("DRRN, sampled", "machine_of_death_drrn", "11.2, 10.5"),
        ("DRRN, greedy", "machine_of_death_greedy", ""),
        *((title, f"machine_of_death_{kind}", "5.2" * (title == "MA-DQN")) for title, kind in TEXT_BASELINES.items()),
    ]
    rows = [
        [
            title,
            *(f"{x:.1f}" for x in runs.values(name, "return")),
            runs.with_worst(name, "paraphrased/return", 1),
            theirs,
        ]
        for title, name, theirs in entries
    ]
    seeds = (f"Seed {run['seed']}" for run in runs.of("machine_of_death_drrn"))
    return table(["Agent", *seeds, "Reworded (worst seed)", "Published"], rows)


def text_baselines(runs: Runs) -> str:
    published = zip(TEXT_BASELINES.items(), ("7.9", "7.1", ""), strict=True)
    rows = [[title, runs.mean(f"saving_john_{kind}", "return", 1), theirs] for (title, kind), theirs in published]
    return table(["Baseline", "Saving John, seeds 0-2", "Published"], rows)


def mpe(runs: Runs) -> str:
    known = (
        ("MAPPO with `Signaller`", -28.1, -18.3, -8.5),
        ("MADDPG", -39.6, -16.8, -8.0),
        ("MADDPG", -26.9, "", -8.6),
    )
    rows = [
        [f"`{name}`", method, runs.steps(name), runs.with_worst(name, "return"), *scripted]
        for name, (method, *scripted) in zip(MPE, known, strict=True)
    ]
    return table(["Config", "Method", "Steps", "Return (worst seed)", "Random", "Mute", "Scripted, told all"], rows, 2)


def headline(runs: Runs) -> str:
    held_out = runs.values("baba_internal", "held_out/success").min()
    ceiling = "baseline/optimum_at_test_epsilon/score"
    home = [runs.mean("home_dqn", figure, 3) for figure in ("plateau/exact_score", ceiling)]
    john = [runs.mean("saving_john_drrn", figure, 1) for figure in ("return", "baseline/optimum/return")]
    machine = ", ".join(runs.mean("machine_of_death_drrn", figure, 1) for figure in ("return", "paraphrased/return"))
    rows = [
        [
            "[Baba Is You](docs/baba.md), rules on the board",
            "One seed of four learns, in 4M steps",
            f"Each of ten seeds wins at least {held_out:.1%} of held-out levels, in 0.4M steps",
        ],
        [
            "[Keke levels](docs/baba.md#planning) solved, with 1 s for each",
            "67 of 93 ([Keke-AI-PY](https://github.com/ADockhorn/Keke-AI-PY))",
            f"{_keke_solved(runs, 'levels', 'novelty', LOST_IN_KEKE_ENGINE)} win in the competition's engine",
        ],
        [
            "[Emergent language](docs/language.md): return / last reward / symbols said",
            "-8.2 / -0.05 / 4.5, in 38M steps",
            f"{spoken.triple(runs, 'particles_unaided')}, in 2M steps, also without labels",
        ],
        [
            "[Five-armed bandit](docs/bandits.md), 100 pulls",
            "78.7 (RL²), 78.3 (Gittins)",
            f"{runs.mean('bandit_independent', 'return', 1)} with a memory that counts wins, "
            f"{runs.mean('bandit_plain_gru', 'return', 1)} with a plain GRU",
        ],
        [
            "[Home World](docs/text.md#home-world), DQN",
            "0.48",
            f"{home[0]}, of a ceiling of {home[1]}",
        ],
        [
            "[Saving John](docs/text.md#drrn)",
            "18.7",
            f"{john[0]}, of an optimum of {john[1]}",
        ],
        [
            "[Machine of Death](docs/text.md#drrn): as written, and reworded",
            "11.2, 10.5",
            f"{machine}, with memory and a pretrained encoder",
        ],
        [
            "[BabyAI GoToLocal](docs/instructions.md), steps to 99%",
            "1.33M; 52k with observations factored by hand",
            f"Each of three seeds wins at least {runs.values('babyai_goto_local', 'success').min():.2%} after 0.2M",
        ],
    ]
    return table(["Study", "Published", "Here"], rows, 3)


TABLES: dict[str, Callable[[Runs], str]] = {
    make.__name__: make
    for make in (
        *(
            baba_roles,
            baba_rules,
            keke,
            bandits,
            two_step,
            classic,
            continuous,
            turn_based,
            home_world,
            drrn,
            text_baselines,
        ),
        *(
            baba_from_reward,
            night_ferry,
            machine_of_death,
            mpe,
            headline,
            spoken.particle_baselines,
            spoken.particles_unaided,
        ),
        *(spoken.particle_models, spoken.particles_aided, spoken.language, spoken.rhythm, spoken.addresses),
        *(spoken.iterated, spoken.iterated_25, spoken.particle_ablations, five_arms),
        *(babyai, express, memories, memory_results),
    )
}
