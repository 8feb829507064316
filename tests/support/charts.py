import base64
import json
import re

import numpy as np


def chart_traces(user):
    """Those of the page that `freqtrade plot-dataframe` has written, by name."""
    (page,) = (user.path / "plot").iterdir()
    text = re.split(r'newPlot\(\s*"[\w-]+",\s*', page.read_text())[-1]
    traces = json.JSONDecoder(object_hook=_array).raw_decode(text)[0]
    return {trace.get("name"): trace for trace in traces}


def _array(item):
    """Plotly writes an array of numbers as its bytes."""
    return (
        np.frombuffer(base64.b64decode(item["bdata"]), item["dtype"]) if "bdata" in item else item
    )
