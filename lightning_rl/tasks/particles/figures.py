"""Pictures of a language."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from lightning_rl.networks import Policy
from lightning_rl.networks.policy import acting
from lightning_rl.reports.items import Picture
from lightning_rl.reports.plots import COLOURS, curves, plot, shares
from lightning_rl.tasks.particles.corpus import Corpus
from lightning_rl.tasks.particles.drawing import colour_of, kind_name
from lightning_rl.tasks.particles.world import EPISODE_STEPS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from lightning_rl.reports.records import RecordedRun, Setting

MAX_MEANINGS = 24
AXES = ("t-SNE 1", "t-SNE 2")
MARKERS = "os^Dv<>P*X"
BY_GENERATION = {
    "all/return": "return on all kinds",
    "held_out/return": "return on unseen kinds",
    "train/return": "return on trained kinds",
    "topographic_similarity": "topographic similarity",
    "positional_disentanglement": "positional disentanglement",
}


def generations(settings: Sequence[Setting]) -> Iterator[Picture]:
    for name, words in BY_GENERATION.items():
        by_name = {setting.name: setting.curves(f"generations/{name}") for setting in settings}
        if any(by_name.values()):
            yield curves(f"{words.capitalize()}, by generation", ("generation", words), by_name)


def language_figures(run: RecordedRun) -> Iterator[Picture]:
    if run.agent().model.recipe.wrappers:
        return
    corpus = Corpus(run.agent().model.evaluator())
    if run.checkpoint("early") != run.folder.last:
        early = run.agent("early").model
        yield _speech(Corpus(early.evaluator()), "early", early.clock.env_steps)
    yield _speech(corpus, "late", run.agent().model.clock.env_steps)
    for group, seats in list(corpus.seats())[:2]:
        whose = f", of {group}" * (len(corpus.groups) > 1)
        yield (_rhythms if corpus.world.vocabulary == 2 else _lexicon)(corpus, seats, whose)
    if corpus.attributes:
        bits = {name: [np.array([*enumerate(corpus.bits_at_step(name), 1)])] for name in corpus.attributes}
        caption = "The mutual information of each step's symbol with each part of what the speaker could tell."
        yield curves("What each step speaks of", ("step", "bits of " + " and of ".join(bits)), bits, caption=caption)
    yield from _listeners(corpus)


def _speech(corpus: Corpus, when: str, env_steps: int) -> Picture:
    steps, symbols = np.arange(1, EPISODE_STEPS + 1), range(1, corpus.world.vocabulary)

    def draw(axes: Axes) -> None:
        below = np.zeros(EPISODE_STEPS)
        for symbol in symbols:
            share = (corpus.said == symbol).mean((0, 1))
            label = str(symbol) if len(symbols) <= len(COLOURS) else None
            axes.bar(steps, share, 0.9, below, color=COLOURS[(symbol - 1) % len(COLOURS)], label=label)
            below = below + share
        axes.set_ylim(0, 1)

    caption = f"After {env_steps:,} steps. A colour is a symbol, and the rest is silence."
    return plot(f"Symbols over an episode, {when} in training", ("step", "share of agents"), draw, caption)


def _by_meaning(corpus: Corpus, seats: slice) -> dict[str, np.ndarray]:
    """The [speaker, step] symbols said for each goal and addressee."""
    topics, said = corpus.topics[:, seats], corpus.said[:, seats]
    addressees = corpus.attributes.get("addressee", np.zeros_like(corpus.topics))[:, seats]
    if len(np.unique(topics)) * len(np.unique(addressees)) > MAX_MEANINGS:
        addressees = np.zeros_like(addressees)
    meanings = sorted({*zip(topics.ravel().tolist(), addressees.ravel().tolist(), strict=True)})
    return {
        kind_name(corpus.world, kind) + f" to {other + 1}" * bool(addressees.any()): said[
            (topics == kind) & (addressees == other)
        ]
        for kind, other in meanings
    }


def _lexicon(corpus: Corpus, seats: slice, whose: str) -> Picture:
    said, vocabulary = _by_meaning(corpus, seats), corpus.world.vocabulary
    table = np.array([np.bincount(symbols[:, 0], minlength=vocabulary) / len(symbols) for symbols in said.values()])
    caption = (
        "The first symbol, by the goal of the agent helped, and by that agent's place among the others. 0 is silence."
    )
    columns = [str(symbol) for symbol in range(vocabulary)]
    return shares(f"The lexicon{whose}", ("first symbol", "goal and addressee"), table, columns, list(said), caption)


def _rhythms(corpus: Corpus, seats: slice, whose: str) -> Picture:
    said, steps = _by_meaning(corpus, seats), [str(step) for step in range(1, 11)]
    table = np.array([symbols[:, : len(steps)].mean(0) for symbols in said.values()])
    caption = (
        "How often the one symbol is said at each step, by the goal of the agent helped. Meaning is in the timing."
    )
    return shares(f"Morse-like patterns{whose}", ("step", "goal and addressee"), table, steps, list(said), caption)


def _listeners(corpus: Corpus) -> Iterator[Picture]:
    (group, seats), step = next(corpus.seats()), 1 if corpus.world.vocabulary > 2 else corpus.opening
    world, policy, (observation, memory, start) = corpus.world, corpus.policies[group], corpus.inputs(group, step)
    if (points := _embedded(policy, observation, memory, start)) is None:
        return
    what = f"The features that listeners act on at step {step + 1}, in real episodes"
    heard = world.sight.split(observation).others[..., -world.vocabulary :]
    yield _by_symbol("Symbols in context", points, heard, f"{what}, by the symbol from the first other agent.")
    goals = corpus.goals[:, seats].ravel()[: len(points)]
    by_goal = _scatter(points, goals, partial(kind_name, world), lambda kind: colour_of(world.kind_colour[kind]))
    yield plot("The same, by the listener's goal", AXES, by_goal, "No listener observes its own goal.")

    # One scene, so that nothing varies but what is heard and the colours that are seen.
    made_up, real = observation[:1].repeat(len(points), 1), world.sight.split(observation)
    parts, rng = world.sight.split(made_up), np.random.default_rng(0)
    parts.helped[:], parts.others[..., 2:] = real.helped, real.others[..., 2:]
    said = np.eye(world.vocabulary, dtype=np.float32)[rng.integers(world.vocabulary, size=heard.shape[:2])]
    (heard := parts.others[..., -world.vocabulary :]).copy_(made_up.new_tensor(said))
    blank = policy.blank_memory(len(made_up), made_up.device)
    if (points := _embedded(policy, made_up, blank, start)) is not None:
        caption = "One scene and no memory, with random symbols and many colours, by the first other agent's symbol."
        yield _by_symbol("Symbols in made-up observations", points, heard, caption)


def _embedded(policy: Policy, observation: Tensor, memory: Tensor | None, start: Tensor) -> np.ndarray | None:
    from sklearn.manifold import TSNE  # it takes a second to import

    with acting([policy]):
        features = policy.features(observation, memory, start)[0].float().cpu().numpy()
    if len(features) < 10 or not features.std(0).any():
        return None
    return TSNE(perplexity=min(30, len(features) / 4), max_iter=400, random_state=0).fit_transform(features)


def _by_symbol(title: str, points: np.ndarray, heard: Tensor, caption: str) -> Picture:
    symbols = heard[:, 0].argmax(1).cpu().numpy()
    draw = _scatter(points, symbols, "heard {}".format, lambda symbol: COLOURS[symbol % len(COLOURS)])
    return plot(title, AXES, draw, caption)


def _scatter(
    points: np.ndarray, labels: np.ndarray, name: Callable[[int], str], colour: Callable[[int], str]
) -> Callable[[Axes], None]:
    def draw(axes: Axes) -> None:
        for index, label in enumerate(shown := np.unique(labels)):
            marker, title = MARKERS[index % len(MARKERS)], name(label) if len(shown) <= 12 else None
            x, y = points[labels == label].T
            axes.scatter(x, y, color=colour(label), marker=marker, s=12, label=title)
        axes.set(xticks=[], yticks=[])

    return draw
