"""Names recursion, also where it goes through kernels that are not yet defined."""

import ast

from ingot._kernels.source import Source
from ingot._kernels.values import Unsupported


def recursion(names: list[str]) -> Unsupported:
    return Unsupported(f"recursion is not supported: {' -> '.join(names)}; write it as a loop")


def cycle_through(name: str, callers: list[str], source: Source) -> Unsupported | None:
    """What is wrong with a call of an undefined name, if the file defines it further on."""
    try:
        everything = ast.walk(source.whole_file())
    except SyntaxError:
        everything = iter(())
    functions = {x.name: x for x in everything if isinstance(x, ast.FunctionDef)}
    paths, seen = [[name]], {name}
    for path in paths:
        if path[-1] in callers:
            return recursion(callers[callers.index(path[-1]) :] + path)
        for x in ast.walk(functions[path[-1]]) if path[-1] in functions else ():
            match x:
                case ast.Call(ast.Name(called) | ast.Attribute(_, called)) if called not in seen:
                    seen.add(called)
                    paths.append([*path, called])
    if name in functions:
        return Unsupported(f"'{name}' is not yet defined; put it before the kernel")
    return None
