"""The Jinja templates of the runtime code that exports embed."""

from functools import cache

import jinja2


@cache
def _get_environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("rbfkit.export"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )


def render_template(name: str, **variables: object) -> str:
    return _get_environment().get_template(name).render(variables)
