"""Filling in the templates. Users' text is escaped wherever it goes."""

import math
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from longcast.report import wording
from longcast.report.sketch import sketch


def rendered(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def asset(name: str) -> Markup:
    return Markup((files(__package__) / "assets" / name).read_text("utf-8"))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("longcast.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {name: getattr(wording, name) for name in ("number", "share", "odds", "gain")}
    environment.globals |= {"asset": asset, "sketch": sketch, "percent": _percent}
    return environment


def _percent(value: float, whole: float) -> str:
    """A length for a style."""
    return f"{100 * value / whole:.1f}%" if 0 < value <= whole < math.inf else "0"
