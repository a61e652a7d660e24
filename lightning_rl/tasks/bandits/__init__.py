"""Learning to reinforcement learn: bandits that an agent with frozen weights must solve from memory."""
