"""The code behind `scripts/benchmark`. It is not part of the package."""
