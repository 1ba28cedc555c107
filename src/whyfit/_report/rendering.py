"""From gathered values to HTML."""

import jinja2


def render(template: str, **values: object) -> str:
    """Fill one of the templates. Every value is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("whyfit._report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(**values)
