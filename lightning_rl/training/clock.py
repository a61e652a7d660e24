"""A run's time, in environment steps summed over the ranks."""

from dataclasses import dataclass


@dataclass
class Clock:
    budget: int
    env_steps: int = 0
    train_seconds: float = 0.0
    last_row_steps: int = 0
    """When the metrics were last logged."""
    n_rows: int = 0
    anchor: tuple[int, float] = (0, 0.0)
    """The steps and the progress at the last change of budget."""

    @property
    def spent(self) -> bool:
        return self.env_steps >= self.budget

    @property
    def progress(self) -> float:
        """From 0 to 1 over the run. Schedules are functions of it."""
        steps, progress = self.anchor
        return 1.0 if self.spent else progress + (1 - progress) * (self.env_steps - steps) / (self.budget - steps)

    def change_budget(self, budget: int) -> None:
        """Schedules run on from their current values, and reach their ends at the new budget."""
        if budget != self.budget:
            self.anchor, self.budget = (self.env_steps, self.progress), budget

    def row_is_due(self, interval: int) -> bool:
        next_row = (self.last_row_steps // interval + 1) * interval
        return self.env_steps >= min(next_row, self.budget) and self.env_steps > self.last_row_steps

    def row_needs_validation(self, validations: int) -> bool:
        """Whether the next row is the first, or passes one of so many evenly spaced marks."""
        before, now = (steps * validations // self.budget for steps in (self.last_row_steps, self.env_steps))
        return validations > 0 and (now > before or self.last_row_steps == 0)
