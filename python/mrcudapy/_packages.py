"""Where a package is installed, for `GpuCode.of_package`. Nothing is imported to find out."""

import importlib.machinery
import importlib.util
import os
from pathlib import Path


def module_paths(name: str) -> list[str]:
    """`find_spec` would import the parents of a dotted name, so those are looked up one by one."""
    first, *rest = name.split(".")
    if not all(part.isidentifier() for part in (first, *rest)):
        return []
    try:
        spec = importlib.util.find_spec(first)
    except ValueError:  # A module that was made in memory.
        return []
    for part in rest:
        folders = list(spec.submodule_search_locations or []) if spec else []
        inner = [str(Path(folder, part)) for folder in folders if Path(folder, part).is_dir()]
        spec = importlib.machinery.PathFinder.find_spec(part, folders) if not inner else None
        if inner:
            spec = importlib.machinery.ModuleSpec(part, None)
            spec.submodule_search_locations = inner
    if spec is None:
        return []
    if spec.submodule_search_locations is not None:
        return list(spec.submodule_search_locations)
    return [spec.origin] if spec.origin and spec.has_location else []


def package_paths(encoded: bytes) -> list[str]:
    name = os.fsdecode(encoded)
    if paths := module_paths(name):
        return paths
    from importlib import metadata  # It takes longer to import than PyTorch takes to read.

    try:
        files = metadata.files(name)
    except (metadata.PackageNotFoundError, ValueError):
        files = None
    if not files:
        raise LookupError(f"no package named {name!r} is installed for this Python")
    return [str(file.locate()) for file in files]
