"""Every run that the docs report. Each entry becomes a folder of that name."""

from typing import NamedTuple


class Sweep(NamedTuple):
    config: str
    n_seeds: int = 3
    options: str = ""


class Retest(NamedTuple):
    """`test`, on the final weights of each seed of an earlier entry."""

    source: str
    options: str


GREEDY = "--model.evaluation.deterministic=true --model.evaluation.episodes=1000"
REWORDED = "--model.env_kwargs.paraphrase=true"
TEXT_BASELINE = "--model.policy.net_arch=[] --model.evaluation.episodes=1000 --model.evaluation.validations=0"
TEXT_BASELINES = {"PA-DQN": "mlp", "MA-DQN": "slots", "Linear": "linear"}
CLASSIC = ("cartpole_ppo", "cartpole_a2c", "cartpole_dqn", "cartpole_memory_ppo", "acrobot_ppo", "pendulum_ppo")
CONTINUOUS = ("pendulum_sac", "pendulum_td3")
HOME = ("home_tabular", "home_linear", "home_linear_pairs", "home_dqn")
CUPS = (1.0, 0.9, 0.75)
ROWS = ("particles_maddpg", "particles_ppo", "particles_gru", "particles_future", "particles_attention")
ABLATIONS = {
    "particles_no_signalling": ("No signalling loss", "--model.loss_weights.signalling=0"),
    "particles_no_pointer": ("No attention to landmarks", "--model.policy.pointer=false"),
    "particles_low_entropy": ("A constant entropy bonus of 0.01", "--model.ent_coef=0.01"),
}
MPE = ("mpe_reference", "mpe_speaker_listener", "mpe_spread")
BABYAI = ("babyai_goto_local", "babyai_pickup_loc")
WITH_MEMORY = ("popgym_repeat_previous", "cartpole_memory_dqn")
MEMORIES = ("gru", "lstm", "lru", "transformer")
POPGYM = {
    "RepeatPreviousMedium": "Recall",
    "CountRecallEasy": "Counting",
    "PositionOnlyCartPoleMedium": "Control",
    "NoisyPositionOnlyPendulumEasy": "Noisy control",
    "MultiarmedBanditEasy": "Exploration",
    "MineSweeperEasy": "Game",
}
EXPRESS = ("twc", "mapreader", "arithmetic", "sorting")


def _plain(n_seeds: int, *configs: str) -> dict[str, Sweep | Retest]:
    return {config: Sweep(config, n_seeds) for config in configs}


PLAN: dict[str, Sweep | Retest] = {
    **_plain(10, "baba_external", "baba_internal", "baba_mixed", *HOME),
    **_plain(
        5,
        "baba_no_attention",
        *CLASSIC,
        "story_drrn",
        "story_drrn_pretrained",
        "saving_john_drrn",
        "machine_of_death_drrn",
    ),
    **_plain(
        3, "baba_rules", "baba_rules_rl", "textworld_drrn", *MPE, *CONTINUOUS, "tictactoe_ppo", "connect_four_ppo"
    ),
    **_plain(3, "bandit_independent", "bandit_dependent", "bandit_informative", "bandit_two_step"),
    **_plain(3, "particles_two_symbols", "particles_vocabulary", "particles_iterated", "particles_unaided"),
    **_plain(2, *ROWS),
    **_plain(1, "particles_addressed", "bandit_plain_gru"),
    **_plain(5, "particles_iterated_25"),
    "particles_iterated_25_control": Sweep(
        "particles_iterated_25", 5, "--model.replace=false --model.imitation_steps=0"
    ),
    **{name: Sweep("particles_unaided", 1, option) for name, (_, option) in ABLATIONS.items()},
    **_plain(5, "particles_best"),
    **_plain(3, *BABYAI, *WITH_MEMORY),
    **_plain(1, *(f"twx_{game}{way}" for game in EXPRESS for way in ("", "_bc"))),
    **{
        f"popgym_{task}_{memory}": Sweep(
            "popgym_memory", 1, f"--model.env=popgym:popgym-{task}-v0 --model.policy.memory={memory}"
        )
        for task in POPGYM
        for memory in MEMORIES
    },
    **{f"bandit_cups_{p}": Sweep("bandit_cups", 10, f"--model.env_kwargs.p={p}") for p in CUPS},
    "baba_rules_rl_flat": Sweep("baba_rules_rl", 1, "--model.env_kwargs.spread=null --model.env_kwargs.max_steps=100"),
    **{
        f"saving_john_{kind}": Sweep("saving_john_drrn", 3, f"{TEXT_BASELINE} --model.policy.text.interaction={kind}")
        for kind in TEXT_BASELINES.values()
    },
    **{
        f"machine_of_death_{kind}": Sweep("machine_of_death_baseline", 5, f"--model.policy.text.interaction={kind}")
        for kind in TEXT_BASELINES.values()
    },
    **{
        f"{game}_greedy": Retest(f"{game}_drrn", GREEDY)
        for game in ("story", "saving_john", "machine_of_death", "textworld")
    },
    "story_reworded": Retest("story_drrn", REWORDED),
    "story_reworded_greedy": Retest("story_drrn", f"{REWORDED} {GREEDY}"),
    "story_pretrained_reworded": Retest("story_drrn_pretrained", REWORDED),
    **{f"particles_unaided_{n}": Sweep("particles_unaided", 1, f"--model.env_kwargs.n_agents={n}") for n in (2, 4)},
}
NEED_CHECKOUT = ("saving_john", "machine_of_death")
