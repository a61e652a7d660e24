"""The tables of the particle world."""

import numpy as np

from reproduce.plan import ABLATIONS, ROWS
from reproduce.results import Runs, table

PUBLISHED_ROWS = {
    "MADDPG": "-10.6 / -0.12 / 12.6",
    "PPO": "-15.7 / -0.51 / 19.1",
    "+ GRU": "-9.6 / -0.08 / 6.8",
    "+ future state": "-8.2 / -0.05 / 4.5",
    "+ attention": "-9.1 / -0.07 / 7.9",
}


def triple(runs: Runs, name: str) -> str:
    return " / ".join(runs.mean(name, *figure) for figure in (("return", 2), ("end_reward", 3), ("symbols", 1)))


def _scores(runs: Runs, entries: list[tuple[str, str, str]]) -> str:
    rows = [
        [
            *(title, runs.seeds(name), runs.steps(name), theirs, triple(runs, name)),
            *(f"{runs.values(name, 'return').min():.2f}", runs.mean(name, "language/shuffled/return", 1)),
        ]
        for title, name, theirs in entries
    ]
    return table(["Model", "Seeds", "Steps", "Published", "Here", "Worst return", "Shuffled messages"], rows, 2)


def particles_unaided(runs: Runs) -> str:
    entries = [
        ("3 agents", "particles_unaided", PUBLISHED_ROWS["+ future state"]),
        ("2 agents", "particles_unaided_2", "-7.1 / -0.00 / 1.2"),
        ("4 agents", "particles_unaided_4", "-9.1 / -0.08 / 12.6"),
    ]
    return _scores(runs, entries)


def particle_ablations(runs: Runs) -> str:
    rows = [[title, triple(runs, name)] for name, (title, _) in ABLATIONS.items()]
    return table(["`particles_unaided`, seed 0", "Return / end reward / symbols"], rows)


def particle_models(runs: Runs) -> str:
    published = zip(ROWS, PUBLISHED_ROWS.items(), strict=True)
    return _scores(runs, [(f"{title}, `{name}`", name, theirs) for name, (title, theirs) in published])


def particles_aided(runs: Runs) -> str:
    published = {"particles_best": "", "particles_two_symbols": "-8.5", "particles_vocabulary": ""}
    return _scores(runs, [(f"`{name}`", name, theirs) for name, theirs in published.items()])


def particle_baselines(runs: Runs) -> str:
    names = ("random", "still", "mute", "informed")
    return table(
        [f"`{name}`" for name in names], [[runs.mean("particles_best", f"baseline/{name}/return") for name in names]], 0
    )


def language(runs: Runs) -> str:
    def with_chance(name: str, figure: str) -> str:
        if f"test/language/{figure}" not in runs.of(name)[0]["metrics"]:
            return ""
        return f"{runs.mean(name, f'language/{figure}')} ({runs.mean(name, f'language/shuffled/{figure}')})"

    figures = ("signalling_bits", "topographic_similarity", "positional_disentanglement", "bag_disentanglement")
    rows = [
        [
            *(f"`{name}`", ", ".join(f"{size:.0f}" for size in runs.values(name, "vocabulary"))),
            *(runs.mean(name, "language/causal_influence_bits"), *(with_chance(name, figure) for figure in figures)),
        ]
        for name in ("particles_best", "particles_two_symbols", "particles_vocabulary")
    ]
    return table(["Config", "Vocabulary, by seed", "Influence", "Signalling", "Topographic", "Positional", "Bag"], rows)


def _bits(runs: Runs, name: str, n_steps: int) -> str:
    bits = {part: runs.curves(name, f"language/bits_of_{part}_at_step") for part in ("colour", "addressee")}
    rows = [[f"The {part}", *(f"{value:.2f}" for value in curve.mean(0)[:n_steps])] for part, curve in bits.items()]
    return table(["Bits about", *(f"Step {step + 1}" for step in range(n_steps))], rows)


def rhythm(runs: Runs) -> str:
    return _bits(runs, "particles_two_symbols", 6)


def addresses(runs: Runs) -> str:
    scores = _scores(runs, [("`particles_addressed`", "particles_addressed", "")])
    return f"{scores}\n\n{_bits(runs, 'particles_addressed', 4)}"


def iterated(runs: Runs) -> str:
    figures = {"all/return": "Return, all kinds", "train/return": "Return, its own four"}
    figures |= {"held_out/return": "Return, the other two", "topographic_similarity": "Topographic similarity"}
    curves = {title: runs.curves("particles_iterated", f"generations/{figure}") for figure, title in figures.items()}
    return _generations([_by_generation(*each) for each in curves.items()])


def iterated_25(runs: Runs) -> str:
    figures = {"train/return": "Return, trained kinds", "held_out/return": "Return, unseen kinds"}
    figures |= {"topographic_similarity": "Topographic similarity"}
    rows = []
    for figure, title in figures.items():
        for arm, name in {"iterated": "particles_iterated_25", "control": "particles_iterated_25_control"}.items():
            curves = runs.curves(name, f"generations/{figure}")
            rows.append(_by_generation(f"{title}, {arm}", curves))
    return _generations(rows)


def _by_generation(title: str, curves: np.ndarray) -> list[str]:
    return [title, *(f"{x:.2f}" for x in curves.mean(0)), ", ".join(f"{x:.2f}" for x in curves[:, -1])]


def _generations(rows: list[list[str]]) -> str:
    return table(["Generation", *map(str, range(1, len(rows[0]) - 1)), "The last, by seed"], rows)
