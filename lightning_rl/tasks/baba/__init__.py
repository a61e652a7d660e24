"""Baba Is You: an agent reads the rules off the board."""
