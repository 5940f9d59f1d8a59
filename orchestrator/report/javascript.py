"""The page's JavaScript: Vega from the vl-convert package, and our own in scripts/."""

from functools import cache
from importlib import metadata
from pathlib import Path

from orchestrator.report.drawing import DISTRIBUTION, vega_bundle

_FOLDER = Path(__file__).with_name("scripts")
_CREDITS = """\
Vega, Vega-Lite and Vega-Embed: copyright University of Washington Interactive Data Lab, BSD 3-Clause licence.
D3: copyright Mike Bostock, ISC licence.
Bundled, with the modules that they use, by vl-convert, whose licence follows."""


def chart_library() -> str:
    """Vega after its notices, which vl-convert strips. It is a module, so its names get a scope of their own."""
    licence = metadata.distribution(DISTRIBUTION).read_text("licenses/LICENSE") or ""
    return f'/*\n{_CREDITS}\n\n{licence}*/\n(() => {{"use strict";\n{vega_bundle()}\n}})();'


@cache
def own_scripts(*names: str) -> str:
    """These files of scripts/, in order, as one script."""
    return "\n".join(['"use strict";', *((_FOLDER / f"{name}.js").read_text(encoding="utf-8") for name in names)])
