"""How each kind of chart looks, as a Vega spec. The page and the files of plots/ are both drawn from these.

A spec is the same for every chart of its kind. The chart (see charts.py) is the value of the signal `chart`, so users'
text is never part of an expression or of a field's name.
"""

from orchestrator.report.charts import Chart
from orchestrator.report.specs.bars import BARS
from orchestrator.report.specs.frame import LIGHT, Spec
from orchestrator.report.specs.lines import LINES
from orchestrator.report.specs.pairs import PAIRS

SPECS = {"lines": LINES, "bars": BARS, "pairs": PAIRS}


def spec_of(chart: Chart, width: int, caption: str) -> Spec:
    """The spec of the chart's kind with its inputs, as scripts/plot.js gives them on the page."""
    inputs = {"chart": chart, "room": width, "theme": LIGHT, "caption": caption}
    spec = SPECS[chart.kind]
    return spec | {"signals": [*({"name": name, "value": value} for name, value in inputs.items()), *spec["signals"]]}
