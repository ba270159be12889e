"""Runs StableHLO's own test programs, which check themselves."""

import re

import ingot


def outcome(run):
    """'passed', or else 'differs' or 'refused' with the error."""
    try:
        run()
    except ingot.UserError as error:
        return ("differs: " if "the check failed" in str(error) else "refused: ") + str(error)
    return "passed"


def run_as_written(text):
    ingot.compile(text)["main"]()


def run_with_arguments(text):
    """Main takes the results of @inputs as arguments, so that nothing can be folded."""
    call = re.search(r"(%\w+)(?::\d+)? = call @inputs\(\) : \(\) -> \(?(.*?)\)?\n", text)
    if not call:
        return run_as_written(text)
    types = re.findall(r"tensor<.*?>+", call[2])
    arguments = ", ".join(f"%given{i}: {x}" for i, x in enumerate(types))
    forward = ", ".join(f"%given{i}" for i in range(len(types)))
    text = text.replace(
        "call @inputs() : ()", f"stablehlo.optimization_barrier {forward} : ({', '.join(types)})"
    )
    text = text.replace("@main()", f"@main({arguments})").replace(
        "private @inputs", "public @inputs"
    )
    module = ingot.compile(text).jit()
    inputs = module["inputs"]()
    module["main"](*(inputs if len(types) > 1 else [inputs]))


def sections(path):
    """The cases of a file of the specification's tests, but for those of several processes."""
    parts = re.split(r"^// -----$", path.read_text(), flags=re.M)
    return [x for x in parts if "func.func" in x and "interpreter.run_parallel" not in x]
