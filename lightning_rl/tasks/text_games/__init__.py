"""Games in which an agent reads a text and picks one of the sentences on offer."""
