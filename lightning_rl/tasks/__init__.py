"""The studies. Each plugs in as a user's package would: by registered environments and `class_path` entries."""

import gymnasium

from lightning_rl.commands import COMMANDS, ENV_OPTIONS, Command

# Entry points are strings, so that nothing is imported until an environment is made.
for _id, _entry_point in {
    "BabaExternal-v0": "baba.envs.role_task:ExternalEnv",
    "BabaInternal-v0": "baba.envs.role_task:InternalEnv",
    "BabaMixed-v0": "baba.envs.role_task:MixedEnv",
    "BabaLevel-v0": "baba.envs.level_task:LevelEnv",
    "BabaRules-v0": "baba.envs.rule_task:RulesEnv",
    "Cups-v0": "bandits.kinds:CupsEnv",
    "Bandit-v0": "bandits.kinds:BanditEnv",
    "HomeWorld-v0": "home_world.env:HomeWorld",
    "Story-v0": "text_games.story:StoryEnv",
    "SavingJohn-v0": "text_games.saving_john:SavingJohnEnv",
    "MachineOfDeath-v0": "text_games.machine_of_death:MachineOfDeathEnv",
    "TextWorld-v0": "text_games.textworld_game:TextWorldEnv",
    "TextWorldExpress-v0": "text_games.express:ExpressEnv",
}.items():
    gymnasium.register(f"lightning_rl/{_id}", f"{__name__}.{_entry_point}")

COMMANDS["solve"] = Command("Plan Baba levels.", f"{__name__}.baba.solve")
ENV_OPTIONS.append(f"{__name__}.baba.level_options")
