"""Flags that may stand alone or take a value, which Typer cannot declare."""

import re
from itertools import zip_longest
from typing import Any

from typer.core import TyperCommand

STEPS_OR_PERIOD = re.compile(r"\d+|\d*[A-Za-z]{1,3}(-[A-Za-z]{3})?")
NEGATED = {"--no-refit": "--refit=0", "--no-pretrained": "--pretrained=false"}


class BareFlags(TyperCommand):
    """Gives a bare `--refit` or `--pretrained` its value. Neither takes the table's name for one."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words = [
            "--refit=1" if word == "--refit" and not STEPS_OR_PERIOD.fullmatch(following) else NEGATED.get(word, word)
            for word, following in zip_longest(args, args[1:], fillvalue="")
        ]
        valued = {name for flag in self.params if not getattr(flag, "is_flag", True) for name in flag.opts}
        # If no word is left over for the table, it is the one after --pretrained.
        has_table = any(
            _is_value(word) and before not in valued for before, word in zip(["", *words], words, strict=False)
        )
        words = [
            "--pretrained=true" if word == "--pretrained" and not (has_table and _is_value(following)) else word
            for word, following in zip_longest(words, words[1:], fillvalue="--")
        ]
        return super().parse_args(ctx, words)


def _is_value(word: str) -> bool:
    return word == "-" or not word.startswith("-")
