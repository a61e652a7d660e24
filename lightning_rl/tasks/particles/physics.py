"""The particle world's arithmetic, for a batch. Arrays are [env, agent or landmark or obstacle, ...]."""

import numpy as np
from numba import njit

N_MOVES = 5
PUSHES = np.array([(0.0, 0.0), (-1.0, 0.0), (1.0, 0.0), (0.0, -1.0), (0.0, 1.0)])  # none, left, right, down, up
FORCE, TIME_STEP, KEPT_SPEED = 5.0, 0.1, 0.75
AGENT_RADIUS = 0.05
CONTACT_FORCE, CONTACT_MARGIN = 100.0, 0.001
N_SUMMARIES = 12
"""Entries of an agent's state, before its goal."""


@njit(cache=True)
def integrate(places: np.ndarray, speeds: np.ndarray, moves: np.ndarray, obstacles: np.ndarray, radius: float) -> None:
    """One step, in place. The speed changes first, so a push already moves an agent in its own step."""
    for env in range(len(places)):
        for agent in range(places.shape[1]):
            push_x, push_y = FORCE * PUSHES[moves[env, agent], 0], FORCE * PUSHES[moves[env, agent], 1]
            for obstacle in range(obstacles.shape[1]):
                dx = places[env, agent, 0] - obstacles[env, obstacle, 0]
                dy = places[env, agent, 1] - obstacles[env, obstacle, 1]
                distance = max(np.sqrt(dx * dx + dy * dy), 1e-9)
                depth = CONTACT_MARGIN * np.logaddexp(0.0, (radius + AGENT_RADIUS - distance) / CONTACT_MARGIN)
                push_x += CONTACT_FORCE * depth * dx / distance
                push_y += CONTACT_FORCE * depth * dy / distance
            for axis, push in enumerate((push_x, push_y)):
                speeds[env, agent, axis] = KEPT_SPEED * speeds[env, agent, axis] + TIME_STEP * push
                places[env, agent, axis] += TIME_STEP * speeds[env, agent, axis]


@njit(cache=True)
def goal_distances(
    places: np.ndarray, landmarks: np.ndarray, goals: np.ndarray, kinds: np.ndarray, radii: np.ndarray
) -> np.ndarray:
    """Each agent's distance from its goal's centre, or 0 if it is on the landmark."""
    distances = np.zeros(goals.shape)
    for env in range(len(places)):
        for agent in range(places.shape[1]):
            goal = goals[env, agent]
            dx, dy = landmarks[env, goal, 0] - places[env, agent, 0], landmarks[env, goal, 1] - places[env, agent, 1]
            distance = np.sqrt(dx * dx + dy * dy)
            distances[env, agent] = distance if distance > radii[kinds[env, goal]] else 0.0
    return distances


@njit(cache=True)
def rewards(distances: np.ndarray, credited: np.ndarray, symbols: np.ndarray, cost: float) -> np.ndarray:
    """Half an agent's own reward and half the mean. Its own is minus the distance of the agent `credited` to it."""
    paid = np.empty_like(distances)
    for env in range(len(paid)):
        total = 0.0
        for agent in range(paid.shape[1]):
            paid[env, agent] = -distances[env, credited[env, agent]] - cost * (symbols[env, agent] > 0)
            total += paid[env, agent]
        for agent in range(paid.shape[1]):
            paid[env, agent] = (paid[env, agent] + total / paid.shape[1]) / 2
    return paid


@njit(cache=True, inline="always")
def _mark(row: np.ndarray, start: int, columns: np.ndarray, kind: int) -> None:
    row[start + columns[kind, 0]] = row[start + columns[kind, 1]] = 1


@njit(cache=True)
def observe(
    rows: np.ndarray,
    places: np.ndarray,
    speeds: np.ndarray,
    symbols: np.ndarray,
    helped: np.ndarray,
    goals: np.ndarray,
    landmarks: np.ndarray,
    kinds: np.ndarray,
    obstacles: np.ndarray,
    radius: float,
    kind_columns: np.ndarray,
    kind_size: int,
    vocabulary: int,
    out: np.ndarray,
) -> None:
    """Write the observations of `rows` into a zeroed array, in the order of `Parts`."""
    for index, env in enumerate(rows):
        for agent in range(places.shape[1]):
            row, x, y = out[index, agent], places[env, agent, 0], places[env, agent, 1]
            row[0], row[1] = speeds[env, agent, 0], speeds[env, agent, 1]
            _mark(row, 2, kind_columns, kinds[env, goals[env, helped[env, agent]]])
            at = 2 + kind_size
            for landmark in range(landmarks.shape[1]):
                row[at], row[at + 1] = landmarks[env, landmark, 0] - x, landmarks[env, landmark, 1] - y
                _mark(row, at + 2, kind_columns, kinds[env, landmark])
                at += 2 + kind_size
            for other in range(places.shape[1]):
                if other != agent:
                    row[at], row[at + 1] = places[env, other, 0] - x, places[env, other, 1] - y
                    _mark(row, at + 2, kind_columns, kinds[env, goals[env, other]])
                    row[at + 2 + kind_size + symbols[env, other]] = 1
                    at += 2 + kind_size + vocabulary
            for obstacle in range(obstacles.shape[1]):
                row[at], row[at + 1] = obstacles[env, obstacle, 0] - x, obstacles[env, obstacle, 1] - y
                row[at + 2] = radius
                at += 3


@njit(cache=True)
def summarize(
    places: np.ndarray, speeds: np.ndarray, helped: np.ndarray, goals: np.ndarray, landmarks: np.ndarray
) -> np.ndarray:
    """A state for each agent, of one size for any number of agents.

    It holds the goal's offset, the velocity and the distance of the agent and of the one that it helps; the team's mean
    distance now and after coasting to a stop; and last, which landmark is the agent's goal, one-hot.
    """
    n_envs, n_agents = goals.shape
    coasting = TIME_STEP * KEPT_SPEED / (1 - KEPT_SPEED)
    state = np.zeros((n_envs, n_agents, N_SUMMARIES + landmarks.shape[1]), np.float32)
    for env in range(n_envs):
        now = later = 0.0
        for agent in range(n_agents):
            row, goal = state[env, agent], goals[env, agent]
            row[0], row[1] = (
                landmarks[env, goal, 0] - places[env, agent, 0],
                landmarks[env, goal, 1] - places[env, agent, 1],
            )
            row[2], row[3] = speeds[env, agent, 0], speeds[env, agent, 1]
            row[4], row[N_SUMMARIES + goal] = np.sqrt(row[0] ** 2 + row[1] ** 2), 1
            now += row[4]
            later += np.sqrt((row[0] - coasting * row[2]) ** 2 + (row[1] - coasting * row[3]) ** 2)
        for agent in range(n_agents):
            for entry in range(5):
                state[env, agent, 5 + entry] = state[env, helped[env, agent], entry]
            state[env, agent, 10], state[env, agent, 11] = now / n_agents, later / n_agents
    return state
