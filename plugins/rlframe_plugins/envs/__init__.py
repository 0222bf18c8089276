"""Textbook problems with their exact models, and a game. Importing this registers them with Gymnasium."""

import gymnasium

_ENVS = {  # Problems that never end get a time limit.
    "Gridworld": ("grids:gridworld", 100),
    "SmallGridworld": ("grids:small_gridworld", None),
    "WindyGridworld": ("grids:windy_gridworld", None),
    "DynaMaze": ("grids:dyna_maze", None),
    "BlockingMaze": ("grids:blocking_maze", None),
    "ShortcutMaze": ("grids:shortcut_maze", None),
    "CarRental": ("car_rental:make", 100),
    "Gambler": ("gambler:make", None),
    "RandomWalk": ("random_walk:make", None),
    "Forest": ("forest:make", 100),
    "Tiger": ("tiger:make", 100),
    "Dodge": ("dodge:make", 300),
    "Model": ("any_model:make", None),
}

for _name, (_maker, _limit) in _ENVS.items():
    _entry = f"{__name__}.{_maker}"
    gymnasium.register(f"rlframe/{_name}-v0", _entry, vector_entry_point=_entry, max_episode_steps=_limit)
