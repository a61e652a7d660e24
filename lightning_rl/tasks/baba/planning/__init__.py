"""Searching for winning moves: the planner, and the teacher that is built on it."""
