"""Prints the public names of the installed sdk as JSON, each with its parameters or null."""

import importlib
import inspect
import json
import re
from pathlib import Path

MODULES = ("pcx_worker.sdk", "pcx_worker.sdk.conventions", "pcx_worker.sdk.testing")
# Apps receive these and never make them, so their constructors are internal.
RECEIVED = re.compile(r"App|\w*Event|Write|Client|RunningApp|Refusal")


def parameters(value):
    try:
        found = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return None
    return [{"name": p.name, "kind": p.kind.name, "default": default_of(p)} for p in found]


def default_of(parameter):
    if parameter.default is parameter.empty:
        return None
    return re.sub(r" at 0x\w+", "", repr(parameter.default))


def members(kind):
    """The attributes of a class, and those that its methods give to an instance."""
    names = set()
    for base in kind.__mro__:
        if base.__module__.startswith("pcx_worker"):
            names |= {*vars(base), *inspect.get_annotations(base)}
            source = Path(inspect.getfile(base)).read_text()
            body = re.search(rf"(?ms)^class {base.__name__}\b.*?(?=^[a-z@]|\Z)", source)
            names |= set(re.findall(r"self\.(\w+)(?::.*)? = ", body[0]))
    if kind.__name__.endswith("Field"):  # The manual gives a field options, and no methods.
        names = {name for name in names if not callable(getattr(kind, name, None))}
    return sorted(name for name in names if not name.startswith("_"))


def describe():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}:{name}"
            yield path, None if RECEIVED.fullmatch(name) else parameters(value)
            for member in members(value) if inspect.isclass(value) else ():
                yield f"{path}.{member}", parameters(getattr(value, member, None))


if __name__ == "__main__":
    print(json.dumps(dict(describe())))
