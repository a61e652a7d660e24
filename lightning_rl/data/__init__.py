"""The collector, and the datasets built on it: rollouts, replay and evaluation episodes."""
