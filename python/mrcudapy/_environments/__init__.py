"""Whether an installed package will load, by the rules in docs/environments.md."""

import os
from collections.abc import Callable
from pathlib import Path

from mrcudapy import GpuCode, Severity
from mrcudapy._environments.advice import Advisor
from mrcudapy._environments.builds import cpu_builds, extras_left_out, mismatched
from mrcudapy._environments.cures import TOOLKIT, Installer, stem_of
from mrcudapy._environments.integrity import hidden, overwritten, unrecorded
from mrcudapy._environments.interpreter import Interpreter, pythons_meant
from mrcudapy._environments.loading import Loading
from mrcudapy._environments.reader import Library, Reader
from mrcudapy._environments.records import Distribution, Environment
from mrcudapy._environments.target import Target, find_target, modules_of


def locate(name: str, python: Path | None) -> tuple[Environment, Target]:
    tried = []
    for each in pythons_meant(python):
        environment = Environment(Interpreter(each, [name]))
        if target := find_target(name, environment):
            return environment, target
        tried.append(environment.python.executable)
    raise LookupError(f"no package named {name!r} is installed for {' or '.join(tried)}")


def any_use_cuda(libraries: list[Library]) -> bool:
    return any(
        each.has_kernels or any(stem_of(name) in ("cuda", *TOOLKIT) for name in each.needs)
        for each in libraries
    )


def uses_cuda(new_reader: Callable[[], Reader], each: Distribution, paths: list[str]) -> bool:
    """NVIDIA's libraries are judged through the packages that use them."""
    if each.name.startswith("nvidia-") and not each.extensions:
        return False
    return any_use_cuda([Library(*row) for row in new_reader().add(paths)])


def judge(new_reader: Callable[[], Reader], environment: Environment, target: Target) -> GpuCode:
    reader = new_reader()
    libraries = [Library(*row) for row in reader.add(target.paths)]
    required = environment.required_by(target.distributions)
    is_cpu_build = any(each.is_cpu_build for each in target.distributions)
    if not any_use_cuda(libraries) and not is_cpu_build:
        # It is judged by what does its work on a GPU, as JAX is by its plugin.
        parts = [each for each in required if uses_cuda(new_reader, each, list(each.libraries))]
        libraries += [Library(*row) for each in parts for row in reader.add(list(each.libraries))]
        required = [each for each in required if each not in parts]
        target = target._replace(
            modules=target.modules + [p for each in parts for p in modules_of(each, environment)],
            distributions=target.distributions + parts,
        )
    installer = Installer(reader, environment, target.distributions)
    own_needs = {name for each in libraries for name in each.needs}
    hosts = [
        each
        for each in required
        if each.extensions and any(Path(path).name in own_needs for path in each.libraries)
    ]
    loading = Loading(reader, environment, target, required, libraries)
    # With a reader of its own, since their kernels are not the target's.
    inherited = Loading(new_reader(), environment, target, required, libraries).inherited()
    failures = dict.fromkeys(inherited, Severity.ERROR)
    failures |= {e: its for e, its in loading.failures().items() if e not in failures}
    failing = {os.path.normpath(e.file) for e, its in failures.items() if its is Severity.ERROR}
    causes = [
        *hidden(environment, target),
        *cpu_builds(target, installer, uses_cuda=any_use_cuda(libraries)),
        *overwritten(environment, target, required, installer, failing),
        *unrecorded(environment, target, required, installer),
        *mismatched(target, hosts, installer),
    ]
    if any(each.has_kernels for each in libraries):
        causes += extras_left_out(reader, target, installer)
    advisor = Advisor(environment, target, installer, required, hosts, sorted(own_needs))
    problems = [*advisor.problems(failures, causes), *loading.doubts, *loading.requests()]
    problems = sorted(dict.fromkeys(problems), key=lambda each: each.severity, reverse=True)
    missing = [
        e.library for e, its in failures.items() if e.kind == "not_found" and its > Severity.INFO
    ]
    prebuilt = bool(target.distributions) and all(each.prebuilt for each in target.distributions)
    return reader.finish(target.name, missing, problems, prebuilt)


def judge_package(new_reader: Callable[[], Reader], name: bytes, python: Path | None) -> GpuCode:
    return judge(new_reader, *locate(os.fsdecode(name), python))


def judge_environment(new_reader: Callable[[], Reader], python: Path | None) -> list[GpuCode]:
    environment = Environment(Interpreter(pythons_meant(python)[0]))
    codes = []
    for name, each in sorted(environment.distributions.items()):
        paths = environment.editable_paths(each) if each.editable else list(each.libraries)
        if not each.has_record and not each.editable:
            paths = environment.python.module_paths(name.replace("-", "_"))
        is_wanted = each.is_cpu_build or uses_cuda(new_reader, each, paths)
        if is_wanted and (target := find_target(name, environment)):
            codes.append(judge(new_reader, environment, target))
    return codes
