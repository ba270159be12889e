"""One module for each family of ATen's operators. Those that are in none are decomposed."""

import importlib
import pkgutil

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
