"""A game as a graph of passages, and its exact optimum."""

from graphlib import TopologicalSorter
from typing import NamedTuple, override

import numpy as np

from lightning_rl.envs.protocol import Figures
from lightning_rl.tasks.text_games.choice_game import ChoiceGame, Scene


class Node(NamedTuple):
    text: str
    labels: tuple[str, ...]
    targets: tuple[int, ...]
    reward: float
    """Paid on each arrival."""
    by_chance: bool = False
    """The game, not the player, follows one of the links, within the same step."""


class GraphGame(ChoiceGame):
    def __init__(self, nodes: list[Node], start: int, max_steps: int, shuffle: bool) -> None:
        super().__init__(max(len(node.targets) for node in nodes if not node.by_chance), max_steps, shuffle)
        self.nodes, self.start = nodes, start

    @override
    def begin(self) -> Scene:
        scene = self._arrive(self.start)
        return scene._replace(reward=scene.reward - self.nodes[self.start].reward)  # starting is not arriving

    @override
    def choose(self, index: int) -> Scene:
        return self._arrive(self._here.targets[index])

    def _arrive(self, index: int) -> Scene:
        passed = [self.nodes[index]]
        while passed[-1].by_chance:
            targets = passed[-1].targets
            passed.append(self.nodes[targets[self.np_random.integers(len(targets))]])
        self._here = passed[-1]
        text = " ".join(node.text for node in passed if node.text)
        return Scene(text, self._here.labels, sum(node.reward for node in passed))

    def report_means(self, means: Figures) -> Figures:
        exact = exact_returns(self.nodes, self.start, self.max_steps)
        if gap := exact["optimum"] - exact["random"]:
            means["random_to_optimal"] = (means["return"] - exact["random"]) / gap
        return means | {f"baseline/{player}/return": value for player, value in exact.items()}


def chance_order(nodes: list[Node]) -> list[int]:
    """The chance nodes, each after those that it leads to. Raises `CycleError` if chance loops."""
    order = TopologicalSorter({place: node.targets for place, node in enumerate(nodes) if node.by_chance})
    return [place for place in order.static_order() if nodes[place].by_chance]


def exact_returns(nodes: list[Node], start: int, max_steps: int) -> dict[str, float]:
    """The expected returns of optimal and of uniformly random play, by backward induction over the steps left."""
    linked = np.array([index for index, node in enumerate(nodes) if node.targets])
    counts = np.array([len(nodes[index].targets) for index in linked])
    targets, firsts = np.concatenate([nodes[index].targets for index in linked]), counts.cumsum() - counts
    rewards, by_chance = (
        np.array([node.reward for node in nodes]),
        np.array([nodes[index].by_chance for index in linked]),
    )

    def mean_over_links(arrival: np.ndarray) -> np.ndarray:
        return np.add.reduceat(arrival[targets], firsts) / counts

    chances = [(place, nodes[place].targets, nodes[place].reward) for place in chance_order(nodes)]

    def with_chance_resolved(values: np.ndarray) -> np.ndarray:
        """In one pass over lists, because in a chain each value waits for the next."""
        if not chances:
            return values
        resolved, arrival = values.tolist(), (rewards + values).tolist()
        for place, links, reward in chances:
            resolved[place] = sum([arrival[link] for link in links]) / len(links)
            arrival[place] = reward + resolved[place]
        return np.array(resolved)

    returns = {}
    for player in ("optimum", "random"):
        values = with_chance_resolved(np.zeros(len(nodes)))
        for _ in range(max_steps):
            arrival, before = rewards + values, values
            chosen = np.maximum.reduceat(arrival[targets], firsts) if player == "optimum" else mean_over_links(arrival)
            values = values.copy()
            values[linked[~by_chance]] = chosen[~by_chance]
            if np.array_equal(values := with_chance_resolved(values), before):
                break
        returns[player] = float(values[start])
    return returns
