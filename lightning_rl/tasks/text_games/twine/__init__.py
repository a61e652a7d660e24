"""Reading Twine stories, as far as they can be read without running their code."""
