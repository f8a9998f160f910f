"""The files and distributions that a package's name stands for."""

import os
from pathlib import Path
from typing import NamedTuple

from mrcudapy._environments.records import Distribution, Environment, canonical

# The reader passes over more than these. Leaving them out here saves it thousands of looks.
SOURCES = (".py", ".pyc", ".pyi", ".h", ".hpp", ".cuh")


class Target(NamedTuple):
    name: str
    modules: list[str]
    """The folders and files that `import` would start from."""
    paths: list[str]
    """All that is to be read."""
    distributions: list[Distribution]
    named: Distribution | None
    """The one that has the very name that the user gave."""

    @property
    def import_names(self) -> list[str]:
        """What a user would import: the name itself, or else the public modules."""
        names = [Path(path).name.partition(".")[0] for path in self.modules]
        if self.name.rpartition(".")[2] in names:
            return [self.name]
        return [name for name in names if not name.startswith("_")] or names


def modules_of(each: Distribution, environment: Environment) -> list[str]:
    """A folder with no __init__.py, such as nvidia/, is shared with others, so it is left out."""
    if each.editable:
        return environment.editable_paths(each)
    ends = ("/__init__.py", ".py", *environment.python.suffixes)
    files = (Path(f"{each.info.parent}/{name}{end}") for name in each.top_levels for end in ends)
    return [str(f.parent if f.name == "__init__.py" else f) for f in files if os.path.lexists(f)]


def files_of(each: Distribution, outside: list[str]) -> list[str]:
    folders = (*(f"{path}/" for path in outside), f"{each.info}/")
    # Most lines are the package's own, and parsing thousands of them would be most of the cost.
    inside = tuple(folder.removeprefix(f"{each.info.parent}/") for folder in folders)
    claims = each.claims(line for line in each.record if not line.startswith(inside))
    return [p for p, _ in claims if not p.endswith(SOURCES) and not p.startswith(folders)]


def find_target(name: str, environment: Environment) -> Target | None:
    modules = list(environment.python.module_paths(name))
    named = environment.distributions.get(canonical(name))
    if named and not modules:
        modules = modules_of(named, environment)
        if named.editable and not modules:
            raise LookupError(f"{name!r} is an editable install. Give the name that you import")
    if not modules and not named:
        return None
    sites = {str(parent) for path in modules for parent in Path(path).parents}
    providers = [each for each in environment.providers(name) if str(each.info.parent) in sites]
    distributions = list(dict.fromkeys([*([named] if named else []), *providers]))
    # An extension module, and the libraries that a wheel bundles, may lie beside the package.
    whole = [each for each in distributions if each is named or "." not in name]
    # If another copy hides the installed folder, nothing in that is loaded.
    hidden = [f"{each.info.parent}/{name}" for each in whole if modules and not each.editable]
    beside = [path for each in whole for path in files_of(each, modules + hidden)]
    return Target(name, modules, modules + beside, distributions, named)
