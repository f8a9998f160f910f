"""Turns failures to load into problems. The loader knows only files, and the records say what to
install."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mrcudapy import Severity
from mrcudapy._environments.builds import cpu_build, is_met
from mrcudapy._environments.cures import TOOLKIT, Installer, cuda_of, stem_of
from mrcudapy._environments.reader import Failure, Problem
from mrcudapy._environments.records import Distribution, Environment
from mrcudapy._environments.target import Target


def merged(first: Problem, libraries: list[str]) -> Problem:
    """The first, with the names of the libraries of the others."""
    others = [name for name in dict.fromkeys(libraries) if name][1:]
    if not others:
        return first
    names = ", ".join(Path(name).name for name in others[:8]) + " and more" * (len(others) > 8)
    return first._replace(cause=f"{first.cause}. There is trouble with {names} too")


class Advisor(NamedTuple):
    environment: Environment
    target: Target
    installer: Installer
    required: list[Distribution]
    hosts: list[Distribution]
    """The required packages whose libraries the target links to, such as PyTorch."""
    needs: list[str]
    """The names of all the libraries that the target's files need."""

    def problems(
        self, failures: dict[Failure, Severity], causes: list[Problem]
    ) -> Iterator[Problem]:
        """`causes` are what the records show. Where the loader has no cure, theirs is the cure."""
        grave = [each for each, severity in failures.items() if severity > Severity.INFO]
        known = next((each.remedy for each in causes if each.severity > Severity.INFO), None)
        groups: dict[tuple[Severity, str], tuple[Problem, list[str]]] = {}
        for failure, severity in failures.items():
            problem = Problem(severity, *failure.words)
            if severity is Severity.INFO:
                cause = f"an optional part will not load: {problem.cause}"
                problem = problem._replace(cause=cause, remedy="None, unless you use that part.")
            elif failure.kind == "out_of_reach":
                far = [str(Path(e.meant).parent) for e in grave if e.kind == "out_of_reach"]
                problem = problem._replace(remedy=f"Run {self.installer.search_first(far)}.")
            elif not failure.meant and not failure.lacks_system_version:
                cured = self.with_cure(problem, failure, grave)
                problem = cured._replace(remedy=known) if known else cured
            if any(problem.remedy == remedy and severity < worse for worse, remedy in groups):
                continue
            _, libraries = groups.setdefault((severity, problem.remedy), (problem, []))
            libraries.append(failure.library)
        yield from (each for each in causes if each.severity is Severity.ERROR)
        yield from (merged(*group) for group in groups.values())
        yield from (each for each in causes if each.severity is not Severity.ERROR)

    def with_cure(self, problem: Problem, failure: Failure, grave: list[Failure]) -> Problem:
        users = [*self.environment.owners_of(failure.file), *self.target.distributions]
        if failure.kind == "unloadable":
            return problem
        for each in self.required:
            if each.is_cpu_build:
                return cpu_build(each, f"{problem.cause}, and {each} is installed", self.installer)
        if failure.kind == "not_found":
            lacking = [each.library for each in grave if each.kind == "not_found"]
            installed = {Path(path).name for path in self.environment.owners}
            others = sorted(
                e for e in installed - {failure.library} if stem_of(e) == stem_of(failure.library)
            )
            return problem._replace(
                evidence=problem.evidence
                + f". This environment has {', '.join(others)}" * bool(others),
                remedy=self.supply(failure.library, lacking, users) or problem.remedy,
            )
        if failure.library or not users:
            return problem
        if unmet := self.unmet_by(users[0]):
            return problem._replace(remedy=f"Run {self.installer.command('install', *unmet)}.")
        host = next((each for each in self.hosts if each is not users[0]), "this Python")
        remedy = f"Install the {users[0].name} that was built for {host}."
        if not users[0].prebuilt:
            rebuild = self.installer.again(users[0], "--no-cache-dir", "--no-build-isolation")
            remedy = f"Build it again for {host}: {rebuild}."
        return problem._replace(remedy=remedy)

    def unmet_by(self, user: Distribution) -> list[str]:
        """Its requests for wheels of plain libraries that are installed in another version."""
        requests = []
        for each in (each for each in self.required if each.libraries and not each.extensions):
            asked = [need.versions for need in user.needs if need.name == each.name]
            if asked and not is_met(asked, each.version):
                requests.append(each.name + asked[0])
        return requests

    def request_for(self, library: str) -> str | None:
        """What the target's own records ask for, if that would bring this library and is absent."""
        stem = stem_of(library)
        wheel = TOOLKIT[stem].wheel if stem in TOOLKIT else stem.lower().partition("_")[0]
        for user in [*self.target.distributions, *self.required]:
            for need in user.needs:
                absent = need.name not in self.environment.distributions
                wanted = not need.only_for or user.name == "cuda-toolkit"
                if absent and wanted and f"{need.name}-".startswith(f"nvidia-{wheel}-"):
                    return need.name + need.versions
        return None

    def supply(self, library: str, lacking: list[str], users: list[Distribution]) -> str | None:
        if self.request_for(library):
            requests = dict.fromkeys(filter(None, map(self.request_for, lacking)))
            return f"Run {self.installer.command('install', *requests)}."
        if stem_of(library) not in TOOLKIT:
            return None
        lacking = [name for name in lacking if stem_of(name) in TOOLKIT]
        cuda = cuda_of([library, *lacking, *self.needs]) or 12
        theirs = cuda_of([path for each in self.required for path in each.libraries])
        if users and theirs and theirs != cuda:
            upgrade = self.installer.command("install", "--upgrade", "--no-deps", users[0].name)
            return (
                f"It is built for CUDA {cuda}, and what it requires for CUDA {theirs}. "
                f"Install a build for {theirs}"
                + (
                    f", which its latest release may be: {upgrade}."
                    if theirs > cuda and users[0].prebuilt
                    else "."
                )
            )
        return self.installer.toolkit([e for e in lacking if cuda_of([e]) in (None, cuda)], cuda)
