"""What to write here for the settings of Stable-Baselines3 and its RL Zoo that have another form."""

import re

OPTIONS = {
    "n_timesteps": "total_timesteps",
    "normalize": "policy.normalize_observations and normalize_rewards, which are on by default for PPO",
    "policy_kwargs": "the options under policy, such as policy.net_arch",
    "net_arch": "policy.net_arch",
    "env_wrapper": "env_wrappers",
    "frame_stack": "gymnasium.wrappers.FrameStackObservation in env_wrappers",
    "noise_type": "TD3's action_noise, a Gaussian's deviation",
    "noise_std": "TD3's action_noise",
    "seed": "seed_everything, beside model",
    "device": "trainer.accelerator",
    "tensorboard_log": "trainer.logger: TensorBoard",
}


def advice_on_option(name: str) -> str | None:
    return f"{name} is the RL Zoo's or SB3's name. Here, write {OPTIONS[name]}." if name in OPTIONS else None


def advice_on_value(place: str, value: str) -> str | None:
    if linear := re.fullmatch(r"lin_([-+\d.eE]+)", value):
        return f"{place} takes a falling value as {{start: {linear[1]}, end: 0}}, not {value}."
    if re.fullmatch(r"(Mlp|Cnn|MultiInput)(Lstm)?Policy", value):
        memory = ", and set policy.memory to lstm" * ("Lstm" in value)
        return f"{value} is SB3's. Leave policy out, since the network follows the observation space{memory}."
    return None
