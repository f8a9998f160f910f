"""One line for a call that fits no signature. The bindings call this."""

import re

MODULES = re.compile(r"\b(mrcudapy|typing|collections\.abc)\.")


def type_name(value: object) -> str:
    return "None" if value is None else type(value).__name__


def reword(error: TypeError, values: list[object], keywords: tuple[str, ...]) -> None:
    """Replace pybind11's message. `values` ends with those of `keywords`."""
    heading, _, rest = str(error).partition("\n")
    name, named, _ = heading.partition("(): incompatible ")
    signatures = re.findall(
        r"^    \d+\. [^(]*\((.*?)\)(?: -> .*)?$", rest.partition("\n\n")[0], re.M
    )
    if not (named and signatures):
        return
    if name == "__init__":
        name, values = type_name(values[0]), values[1:]
    elif not name or signatures[0].startswith("self: "):
        signatures, values = [each.partition(", ")[2] for each in signatures], values[1:]
    if not name:
        wanted = MODULES.sub("", signatures[0].partition(": ")[2])
        error.args = (f"this property takes {wanted}, not {type_name(values[0])}",)
        return
    labels = [""] * (len(values) - len(keywords)) + [f"{keyword}=" for keyword in keywords]
    given = ", ".join(label + type_name(v) for label, v in zip(labels, values, strict=True))
    known = re.findall(r"(\w+): ", " ".join(signatures))
    unknown = [keyword for keyword in keywords if keyword not in known]
    problem = f"has no argument {unknown[0]!r}" if unknown else f"cannot take ({given})"
    taken = " or ".join(f"({MODULES.sub('', each)})" for each in signatures)
    error.args = (f"{name}() {problem}. It takes {taken}",)
