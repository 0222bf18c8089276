"""Commands that take settings as ``key=value``, which many will first write as ``--key value``."""

import re
from difflib import get_close_matches
from itertools import pairwise
from typing import Any

from typer.core import TyperCommand


class TakesKeys(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options = [name[2:] for parameter in self.get_params(ctx) for name in parameter.opts]
        for word, following in pairwise([*args, "--"]):
            given = re.fullmatch(r"--(\w[\w.-]*)(?:=(.*))?", word)
            if given and not get_close_matches(given[1], options, cutoff=0.85):  # Typer corrects a misspelt option.
                key, value = given[1], given[2] or ("VALUE" if following.startswith("--") else following)
                if key == "config":
                    ctx.fail(f"No such option: --config; a config comes first, as in: {ctx.command_path} {value}")
                ctx.fail(f"No such option: --{key}; if it is a setting, write {key.replace('-', '_')}={value}")
        return super().parse_args(ctx, args)
