"""Loads a package's libraries on paper, as its import would."""

import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from mrcudapy import Severity
from mrcudapy._environments.cures import CUDNN_CORE, TOOLKIT, major_of, stem_of
from mrcudapy._environments.integrity import size_of
from mrcudapy._environments.reader import Failure, Library, Problem, Reader
from mrcudapy._environments.records import EXTENSION, Distribution, Environment
from mrcudapy._environments.sources import When, imported_at_start, opened_at_start, preloading
from mrcudapy._environments.target import Target, modules_of
from mrcudapy._environments.weighing import bare, weighed

TRY_IT = "`mrcudapy fits --import` tries it."
# Programs that name these often manage without them.
OFTEN_OPTIONAL = ("nvrtc", "nvJitLink")


def unread(target: Target, libraries: list[Library]) -> list[Library]:
    """Libraries that were installed, and are now damaged, and modules that are gone."""
    read = {os.path.normpath(library.path) for library in libraries}
    inside = tuple(f"{path}/" for path in target.paths)
    return [
        Library(path, False, ())
        for each in target.distributions
        for path, claim in each.libraries.items()
        if path not in read and f"{path}/".startswith(inside)
        if EXTENSION.search(path) or size_of(path) not in (None, claim.size)
    ]


class Loading:
    def __init__(
        self,
        reader: Reader,
        environment: Environment,
        target: Target,
        required: list[Distribution],
        libraries: list[Library],
    ) -> None:
        self.reader, self.environment, self.target = reader, environment, target
        self.required = required
        self.doubts: list[Problem] = []
        self.on_request: dict[Failure, str] = {}
        self.preloading = cache(preloading)
        libraries = libraries + unread(target, libraries)
        # A library may count on the search path of the one that needs it, so that goes first.
        needed = {name for library in libraries for name in library.needs}
        self.libraries = sorted(
            libraries,
            key=lambda each: (Path(each.path).name in needed, not EXTENSION.search(each.path)),
        )
        self.own = {os.path.normpath(library.path) for library in libraries}

    def failures(self) -> dict[Failure, Severity]:
        self.start()
        usable = {bare(each.path) for each in self.libraries if self.suits_python(each.path)}
        at_load = {
            each: self.open(each.path) if self.suits_python(each.path) else [self.misfit(each.path)]
            for each in self.libraries
            if self.suits_python(each.path) or bare(each.path) not in usable
        }
        failing = {bare(each.path) for each, found in at_load.items() if found and each.is_module}
        vital = imported_at_start(self.target.modules, failing)
        vital |= {
            bare(e.path) for e, found in at_load.items() if found and self.is_opened(e, found)
        }
        failures = {each: found or self.opened_by_name(each) for each, found in at_load.items()}
        return weighed(failures, vital)

    def inherited(self) -> list[Failure]:
        """The failures of required packages' modules that the target imports at its start."""
        self.start()
        for each in (each for each in self.required if each.extensions):
            for path in filter(self.suits_python, each.libraries):
                self.reader.preload(path)  # Its Python code may open it, to share its symbols.
        paths = [path for each in self.required for path in each.extensions]
        failures = {bare(path): self.open(path) for path in filter(self.suits_python, paths)}
        failing = {stem for stem, found in failures.items() if found}
        others = (path for each in self.required for path in modules_of(each, self.environment))
        vital = imported_at_start(self.target.modules, failing, others) if failing else set()
        return [failure for stem in sorted(vital) for failure in failures[stem]]

    def is_opened(self, library: Library, failures: list[Failure]) -> bool:
        """Whether the import opens it. A package may expect a need to be unmet, but not damage."""
        modules = tuple(self.target.modules)
        damaged = any(failure.taken == library.path for failure in failures)
        return opened_at_start(modules, Path(library.path).name) or (
            damaged and self.preloading(modules, stem_of(library.path))[0] is When.ALWAYS
        )

    def requests(self) -> Iterator[Problem]:
        """Libraries that the package loads only if the user calls for it."""
        for call in dict.fromkeys(self.on_request.values()):
            failures = [each for each, its in self.on_request.items() if its == call]
            names = ", ".join(dict.fromkeys(each.library for each in failures))
            folders = [str(Path(each.meant).parent) for each in failures]
            yield Problem(
                Severity.WARNING,
                "load_uncertain",
                f"whether it finds CUDA's libraries depends on a call of {call}",
                f"{Path(failures[0].file).name} has no search path to {names}",
                f"Call {call} first, or run {self.reader.search_first(folders)}.",
            )

    def start(self) -> None:
        """Python comes first, and then the packages that the target requires."""
        nearest_first = [*self.required, *self.environment.distributions.values()]
        installed = [
            *sorted(self.own),
            *(path for each in nearest_first for path in each.libraries),
        ]
        self.reader.start(self.environment.python.executable, list(dict.fromkeys(installed)))
        for each in self.required:
            for path in filter(self.suits_python, each.extensions):
                self.reader.preload(path)
        for library in self.libraries:
            if self.suits_python(library.path):
                self.reader.preload(library.path)

    def suits_python(self, path: str) -> bool:
        tag = EXTENSION.search(path)
        return not tag or tag[0] in self.environment.python.suffixes

    def misfit(self, path: str) -> Failure:
        python = self.environment.python
        words = (
            "library_unloadable",
            f"the module {Path(path).name} is built for another Python or another processor",
            f"it is in {Path(path).parent}, and {python.executable} needs {python.suffixes[0]}",
            f"Install the package again with Python {python.version} itself."
            + " See too that PYTHONPATH leads to no other environment."
            * ("PYTHONPATH" in os.environ),
        )
        return Failure("unloadable", "", "", (), "", "", False, words)

    def open(self, name: str, caller: str = "") -> list[Failure]:
        if not caller and not Path(name).is_file():
            words = "library_missing", f"the module {Path(name).name} is gone", name, ""
            return [Failure("unloadable", "", name, (), name, "", False, words)]
        failures = (Failure(*row) for row in self.reader.open(name, caller))
        return [each for each in failures if not self.is_made_good(each)]

    def opened_by_name(self, library: Library) -> list[Failure]:
        """CUDA's libraries that it names. Any one of the versions that it names will do."""
        names: dict[str, list[str]] = {}
        for name in sorted(self.reader.names_in(library.path), key=major_of, reverse=True):
            names.setdefault(stem_of(name), []).append(name)
        core = CUDNN_CORE.get(major_of(Path(library.path).name))
        if core and re.match(r"libcudnn[-.]", Path(library.path).name):
            names["cudnn"] = [core]  # cuDNN 9 puts the name together at run time.
        found = []
        for stem in (each for each in TOOLKIT if each in names and each not in OFTEN_OPTIONAL):
            doubts, tries = list(self.doubts), []
            for name in names[stem]:
                if not (failures := self.open(name, library.path)):
                    break
                tries.append(failures)
                self.doubts = list(doubts)
            else:
                found += min(tries, key=lambda failures: failures[0].kind == "not_found")
        return found

    def is_made_good(self, failure: Failure) -> bool:
        """Whether Python code gets round it. Where that cannot be told, it becomes a doubt."""
        cause, evidence, remedy = failure.words[1:]

        def doubt(why: str, advice: str) -> bool:
            text = f"it cannot be told whether this matters: {cause}"
            self.doubts.append(
                Problem(Severity.WARNING, "load_uncertain", text, f"{evidence}. {why}", advice)
            )
            return True

        if failure.kind == "no_symbol" and not failure.library:
            definers = [self.reader.definers(symbol) for symbol in failure.symbols[:50]]
            if not all(definers):
                return False
            return all(
                self.own & {os.path.normpath(f) for f in files} for files in definers
            ) or doubt(
                f"{definers[0][0]} has it, but shares it only if it is opened with RTLD_GLOBAL",
                TRY_IT,
            )
        if not failure.meant:
            return False
        owners = self.environment.owners_of(failure.meant)
        if failure.kind == "out_of_reach" and (
            os.path.normpath(failure.meant) in self.own or any(each.extensions for each in owners)
        ):
            return True  # The package that it belongs to has loaded it.
        when, call = self.who_preloads(failure, owners)
        if failure.kind != "out_of_reach":
            why = "The package also opens that library by its path, perhaps in time"
            return when is When.ALWAYS and doubt(why, f"{TRY_IT} If it fails: {remedy}")
        if when is When.ON_REQUEST:
            self.on_request[failure] = call
        return when is not When.NEVER

    def who_preloads(self, failure: Failure, owners: list[Distribution]) -> tuple[When, str]:
        others = [*self.environment.owners_of(failure.file), *owners]
        others += [
            each
            for each in self.required
            if set(owners) & set(self.environment.required_by([each]))
        ]
        packages = [self.target.modules, *(modules_of(each, self.environment) for each in others)]
        best = When.NEVER, ""
        for modules in packages:
            if best[0] < When.IF_NEEDED:
                best = max(best, self.preloading(tuple(modules), stem_of(failure.library)))
        return best
