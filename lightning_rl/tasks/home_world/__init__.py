"""Home World: read a room and a quest, and type the command that leads to the cure."""
