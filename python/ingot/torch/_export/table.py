"""The lowerings that only an exported program uses. `torch.compile` leaves those calls eager."""

import functools
from typing import Any

from ingot.torch._lowerings.table import Lowering, lowers

EXPORT_LOWERINGS: dict[Any, Lowering] = {}

lowers_for_export = functools.partial(lowers, table=EXPORT_LOWERINGS)
