"""Filling in the templates. Users' text is escaped wherever it goes."""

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
    environment.filters |= {name: getattr(wording, name) for name in ("number", "share", "signed", "odds", "counted")}
    environment.globals |= {"asset": asset, "sketch": sketch}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return environment
