"""The rules of Home World (Narasimhan et al. 2015, as MIT's course 6.86x simplifies it), as tables.

A situation is a quest, a room, and which of the room's descriptions is shown.
"""

from itertools import product

import numpy as np

ACTIONS = ("eat", "sleep", "watch", "exercise", "go")
OBJECTS = ("apple", "bed", "tv", "bike", "north", "south", "east", "west")
COMMANDS = tuple(f"{action} {thing}" for action, thing in product(ACTIONS, OBJECTS))

DESCRIPTIONS = {
    "living room": (
        "You are standing in the living room.",
        "A large tv glows against the far wall of this room.",
        "There is a sofa here, with a low table and a lamp beside it.",
        "Two armchairs, a rug and a shelf of books fill the space.",
    ),
    "garden": (
        "You have stepped out into the garden.",
        "A bike leans against the fence, ready for a ride.",
        "There is a bench here, with a hose and some flower pots beside it.",
        "Grass, a tall tree and a small shed fill the space.",
    ),
    "kitchen": (
        "This room is the kitchen.",
        "A ripe apple lies in a bowl on the counter.",
        "There is a stove here, with a sink and a fridge beside it.",
        "Pots, pans and a table with four chairs fill the space.",
    ),
    "bedroom": (
        "You find yourself in the bedroom.",
        "A soft bed stands under the window of this room.",
        "There is a wardrobe here, with a mirror and a lamp beside it.",
        "A dresser, a small rug and a pile of pillows fill the space.",
    ),
}
EXITS = {
    "living room": {"go south": "bedroom", "go west": "garden"},
    "garden": {"go south": "kitchen", "go east": "living room"},
    "kitchen": {"go north": "garden", "go east": "bedroom"},
    "bedroom": {"go north": "living room", "go west": "kitchen"},
}
USES = {"living room": "watch tv", "garden": "exercise bike", "kitchen": "eat apple", "bedroom": "sleep bed"}
QUESTS = {
    "You are bored.": "living room",
    "You are getting fat.": "garden",
    "You are hungry.": "kitchen",
    "You are sleepy.": "bedroom",
}
SITUATIONS = tuple((quest, room, text) for quest in QUESTS for room, texts in DESCRIPTIONS.items() for text in texts)

STEP_LIMIT = 20
DISCOUNT = 0.5
"""Part of the task: an episode's score is the sum of 0.5^t r_t."""


def _tabulate() -> tuple[np.ndarray, np.ndarray]:
    rewards = np.full((len(SITUATIONS), len(COMMANDS)), -0.11)
    chances = np.zeros((*rewards.shape, len(SITUATIONS)))
    for (here, (quest, room, _)), (given, command) in product(enumerate(SITUATIONS), enumerate(COMMANDS)):
        if command == USES[room] and QUESTS[quest] == room:
            rewards[here, given] = 1.0
        elif command == USES[room] or command in EXITS[room]:
            arrives = np.array([other[:2] == (quest, EXITS[room].get(command, room)) for other in SITUATIONS])
            rewards[here, given], chances[here, given] = -0.01, arrives / arrives.sum()
        else:
            chances[here, given, here] = 1.0
    return rewards, chances


REWARDS, CHANCES = _tabulate()
"""[situation, command] and [situation, command, next situation]. A command that ends the quest has no next."""
_CUMULATIVE = CHANCES.cumsum(-1)


def play(situations: np.ndarray, commands: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """The next situations, the rewards, and whether each quest is over."""
    cumulative = _CUMULATIVE[situations, commands]
    ended = cumulative[:, -1] == 0
    following = (cumulative > rng.random((len(situations), 1))).argmax(1)
    return np.where(ended, situations, following), REWARDS[situations, commands], ended
