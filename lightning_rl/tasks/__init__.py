"""The studies. Each plugs in as a user's package would: by registered environments and `class_path` entries."""

import gymnasium

# Entry points are strings, so that nothing is imported until an environment is made.
for _id, _entry_point in {
    "BabaExternal-v0": "baba.role_task:ExternalEnv",
    "BabaInternal-v0": "baba.role_task:InternalEnv",
    "BabaMixed-v0": "baba.role_task:MixedEnv",
    "BabaLevel-v0": "baba.level_task:LevelEnv",
    "BabaRules-v0": "baba.rule_task:RulesEnv",
    "Cups-v0": "bandits.kinds:CupsEnv",
    "Bandit-v0": "bandits.kinds:BanditEnv",
    "HomeWorld-v0": "home_world.env:HomeWorld",
    "Story-v0": "text_games.story:StoryEnv",
    "SavingJohn-v0": "text_games.saving_john:SavingJohnEnv",
    "MachineOfDeath-v0": "text_games.machine_of_death:MachineOfDeathEnv",
    "TextWorld-v0": "text_games.textworld_game:TextWorldEnv",
}.items():
    gymnasium.register(f"lightning_rl/{_id}", f"{__name__}.{_entry_point}")
