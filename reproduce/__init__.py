"""The code behind `scripts/reproduce`. It is not part of the package."""
