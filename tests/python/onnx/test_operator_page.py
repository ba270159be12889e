import re

import onnx

import ingot
from tools import operator_page


def test_the_page_is_up_to_date():
    assert operator_page.PAGE.read_text() == operator_page.page(), "run tools/operator_page.py"


def test_the_page_names_the_standard_operators_that_are_missing():
    current = {x.name for x in onnx.defs.get_all_schemas() if not x.domain and not x.deprecated}
    standard = {name for name in current if onnx.defs.has(name, ingot._core.newest_onnx_opset)}
    paragraph = re.search(r"(?s)Not supported:.*?\n\n", operator_page.PAGE.read_text())[0]
    assert set(re.findall(r"`(\w+)`", paragraph)) == standard - set(ingot._core.onnx_operators())
