"""How large a config may be."""

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
MAX_VALUES = 10_000
MAX_EXPANSIONS = 1_000

TOO_LARGE = "the config is larger than 1 MB"
TOO_DEEP = f"the config is nested more than {MAX_DEPTH} levels deep"
TOO_MANY = f"the config has more than {MAX_VALUES:,} values"
