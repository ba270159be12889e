"""Writes and runs small functions of linalg."""

import numpy as np

import ingot

NAMES = {"float32": "f32", "float64": "f64", "float16": "f16", "bool": "i1"}
NAMES |= {"complex64": "complex<f32>", "int8": "i8", "int32": "i32", "int64": "i64"}
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def element(x):
    return NAMES[x.dtype.name]


def type_of(x, dynamic=False):
    return f"tensor<{''.join('?x' if dynamic else f'{n}x' for n in x.shape)}{element(x)}>"


def function(body, inputs, results, dynamic=False):
    """In `body`, the inputs are %a, %b... with the types $A, $B..., and the results %r0, %r1...
    with the types $R0, $R1..."""
    types = {f"${chr(65 + i)}": type_of(x, dynamic) for i, x in enumerate(inputs)}
    arguments = ", ".join(f"%{name[1].lower()}: {name}" for name in types)
    returned = ", ".join(f"$R{i}" for i in range(len(results)))
    types |= {f"$R{i}": type_of(x, dynamic) for i, x in enumerate(results)}
    names = returned.replace("$R", "%r")
    text = (
        f"func.func @main({arguments}) -> ({returned}) {{\n{body}\nreturn {names} : {returned}\n}}"
    )
    for name in sorted(types, key=len, reverse=True):
        text = text.replace(name, types[name])
    return text


def check(body, inputs, expected, dynamic=False):
    expected = [np.asarray(x) for x in expected]
    actual = ingot.compile(function(body, inputs, expected, dynamic))["main"](*inputs)
    actual = actual if len(expected) > 1 else [actual]
    for i, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        if theirs.dtype.kind in "fc":
            np.testing.assert_allclose(ours, theirs, 1e-5, 1e-5, err_msg=f"%r{i}", strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, f"%r{i}", strict=True)


def generic(loops, maps, inputs, outputs, body):
    """Its operands are the function's inputs, whose elements are %x0, %x1... and %o0, %o1..."""
    letters = [chr(97 + i) for i in range(len(maps))]

    def group(some):
        names, types = ("%" + x for x in some), ("$" + x.upper() for x in some)
        return f"({', '.join(names)} : {', '.join(types)})" if some else "()"

    written = ", ".join(f"affine_map<({loops}) -> ({x})>" for x in maps)
    kinds = ['"parallel"' if x in maps[-1] else '"reduction"' for x in loops.split(", ")]
    block = [f"%x{i}: {element(x)}" for i, x in enumerate(inputs)]
    block += [f"%o{i}: {element(x)}" for i, x in enumerate(outputs)]
    results = range(len(outputs))
    return f"""{", ".join(f"%r{i}" for i in results)} = linalg.generic
        {{indexing_maps = [{written}], iterator_types = [{", ".join(kinds)}]}}
        ins{group(letters[: len(inputs)])} outs{group(letters[len(inputs) :])} {{
      ^bb0({", ".join(block)}):
        {body}
    }} -> ({", ".join(f"$R{i}" for i in results)})"""


def check_generic(loops, maps, inputs, outputs, body, expected, dynamic=False):
    check(generic(loops, maps, inputs, outputs, body), [*inputs, *outputs], expected, dynamic)
