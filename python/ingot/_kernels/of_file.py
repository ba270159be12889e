"""`ingot --ops FILE.py` runs this, to get the definitions of the file's kernels."""

import runpy
import sys
from pathlib import Path

from ingot._errors import UserError
from ingot._kernels.kernel import Kernel, kernels_in


def main(source: str, destination: str) -> None:
    """Writes one definition on each line. The file runs as a module that is imported does."""
    sys.argv[:] = [source]
    sys.path.insert(0, str(Path(source).resolve().parent))
    try:
        names = runpy.run_path(source, run_name=Path(source).stem + "_kernels")
    except UserError as error:
        sys.exit(str(error))
    holders = [x for x in names.values() if isinstance(x, Kernel | type)]
    # Of several schedules of one function, the last counts.
    kernels = {vars(x)["__wrapped__"]: x for item in holders for x in kernels_in(item)}.values()
    Path(destination).write_text("".join(x.definition + "\n" for x in kernels), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
