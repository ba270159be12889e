"""Where the tests find the examples and the docs."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[3]


def code_blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)
