"""The HTML templates of all reports. Everything that comes from the user is escaped."""

from functools import cache

import jinja2


def template(path: str) -> jinja2.Template:
    """`path` is within the package, such as `batch/report.html`."""
    return _environment().get_template(path)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = _number
    environment.filters["css_color"] = _css_color
    environment.filters["css_text"] = _css_text
    return environment


def _number(value: float | None, digits: int = 2) -> str:
    return "–" if value is None else f"{value:z.{digits}f}".replace("-", "−")


def _css_color(color: list[float]) -> str:
    return f"rgb({' '.join(f'{share:.0%}' for share in color[:3])})"


def _css_text(text: str) -> str:
    """For the inside of a CSS string, where HTML's escapes mean nothing."""
    return "".join(f"\\{ord(letter):06x}" for letter in text)
