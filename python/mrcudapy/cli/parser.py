"""The grammar of the command line."""

import argparse
import sys
from collections.abc import Sequence
from typing import NoReturn

import mrcudapy
from mrcudapy._views.words import printable
from mrcudapy.cli import units
from mrcudapy.cli.simulate_flags import add_simulation

TIMEOUT = 30.0
BECOME_A_JOB = ("run", "bind", "simulate")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print JSON")


def add_source(parser: argparse.ArgumentParser) -> None:
    names = mrcudapy.Machine.example_names()
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--from",
        dest="source",
        metavar="FILE",
        default=argparse.SUPPRESS,
        help="read a snapshot (- for standard input), not this machine",
    )
    group.add_argument(
        "--example",
        choices=names,
        metavar="NAME",
        default=argparse.SUPPRESS,
        help=f"read a bundled machine: {', '.join(names)}",
    )


class Once(argparse.Action):
    """Refuses a second value, which would silently replace the first."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        if getattr(namespace, self.dest) is not None:
            parser.error(f"{option_string} can be given only once")
        setattr(namespace, self.dest, values)


def add_target(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument(
        "--for",
        dest="target",
        action=Once,
        metavar="TARGET",
        help=f"{purpose} this program, library, wheel or installed package",
    )


def add_requirements(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-n", "--count", type=int, default=1, help="how many GPUs (default: 1)")
    add("--min-free", type=units.size, metavar="SIZE", help="free memory on each, such as 20GiB")
    add("--min-capability", type=units.version, metavar="X.Y", help="lowest compute capability")
    add("--idle", action="store_true", help="only GPUs that nothing is using")
    add("--arch", type=units.names, action="extend", help="the build's images: sm_80,compute_90")
    add("--cuda-version", type=units.version, metavar="X.Y", help="the build's CUDA version")
    add_target(parser, "only GPUs that can run")
    add("--peer-access", action="store_true", help="only GPUs that can all reach each other")
    add("--allow-unhealthy", action="store_true", help="take a GPU even if it has a fault")
    add_indices(parser)
    add_timeout(parser)


def add_indices(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--indices", action="store_true", help="name GPUs by number, not by UUID")


def add_program(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("program", nargs=argparse.REMAINDER, metavar="-- COMMAND")


def add_timeout(
    parser: argparse.ArgumentParser,
    scope: str = "how long to wait for the driver",
    dest: str = "timeout",
) -> None:
    parser.add_argument(
        "--timeout",
        dest=dest,
        type=units.duration,
        default=TIMEOUT,
        metavar="TIME",
        help=f"{scope} (default: 30s)",
    )


def add_deep(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--deep", action="store_true", help="test each idle GPU's memory, arithmetic and host link")
    add("--force", action="store_true", help="with --deep, test GPUs that other jobs use too")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.print_usage(sys.stderr)
        self.exit(failure_status(self.prog.split()[-1], 2), f"{self.prog}: {printable(message)}\n")


def failure_status(command: str, usual: int) -> int:
    """A command's failure must not be mistaken for that of the job that it runs."""
    return 125 if command in BECOME_A_JOB else usual


def build() -> argparse.ArgumentParser:
    parser = Parser(
        prog="mrcudapy",
        description="Know your GPUs before you use them. With no command, report this machine's.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"mrcudapy {mrcudapy.__version__}")
    parser.add_argument(
        "--cmake-dir", action="store_true", help="print the folder of the CMake package"
    )
    add_json(parser)
    add_source(parser)
    add_timeout(parser, dest="report_timeout")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(
        name: str, summary: str, *, reads: bool = True, prints: bool = True
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.set_defaults(reads=reads)
        if prints:
            add_json(sub)
        if reads:
            add_source(sub)
        return sub

    show = command("show", "everything about each GPU")
    show.add_argument(
        "gpus", nargs="*", metavar="GPU", help="an ordinal, UUID prefix or PCI address"
    )
    show.add_argument("--attributes", action="store_true", help="list every CUDA attribute too")
    add_timeout(show)
    add_timeout(command("topo", "how the GPUs are linked"))
    doctor = command("doctor", "whether CUDA works and each GPU is healthy, and what to do if not")
    doctor.add_argument(
        "--strict", action="store_true", help="fail on warnings too, and on a GPU left unchecked"
    )
    doctor.add_argument("--expect-gpus", type=int, metavar="N", help="fail if fewer GPUs work")
    add_target(doctor, "also check that each GPU can run")
    add_timeout(doctor)
    add_deep(doctor)
    fits = command("fits", "whether each GPU can run a program, judged from its files")
    fits.add_argument(
        "targets",
        nargs="+",
        metavar="TARGET",
        help="a program, library, wheel or folder, or the name of an installed package",
    )
    fits.add_argument(
        "--strict", action="store_true", help="fail unless all of each target is known to run"
    )
    add_timeout(fits)
    snapshot = command("snapshot", "save the machine as JSON")
    snapshot.add_argument(
        "file", nargs="?", default="-", help="a file or folder (default: standard output)"
    )
    snapshot.add_argument("--name", help="record this name, not the host's")
    snapshot.add_argument(
        "--anonymize", action="store_true", help="replace the host name, UUIDs and processes"
    )
    snapshot.add_argument(
        "--bench", action="store_true", help="measure each GPU, and keep the figures"
    )
    snapshot.add_argument(
        "--verify", action="store_true", help="verify peers, and keep the verdicts"
    )
    add_deep(snapshot)
    add_timeout(snapshot, "for each step")
    for name, summary in [
        ("bench", "measure each GPU's speed"),
        ("verify", "prove that peer copies and accesses work"),
    ]:
        probe = command(name, summary + " (with a snapshot: show what it holds)")
        probe.add_argument("gpus", nargs="*", metavar="GPU", help="default: all that are visible")
        add_timeout(probe, "for each step")
    fleet = command("fleet", "compare snapshots, and name the odd nodes", reads=False)
    fleet.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="a snapshot (- for standard input), or a folder of them",
    )
    fleet.add_argument(
        "--expect",
        action="append",
        default=[],
        metavar="HOSTS",
        help="hosts that should be there: a,b or node[01-16] or @FILE",
    )
    fleet.add_argument("--baseline", metavar="FILE", help="a node that is known to be good")
    fleet.add_argument(
        "--max-age",
        type=units.duration,
        metavar="TIME",
        help="an older snapshot is stale (default: a day older than the newest)",
    )
    add_requirements(command("pick", "print a value for CUDA_VISIBLE_DEVICES"))
    run = command("run", "lease GPUs, and run a command on them", reads=False, prints=False)
    add_requirements(run)
    run.add_argument(
        "--wait",
        type=units.duration,
        default=0.0,
        metavar="TIME",
        help="how long to wait for them, such as 10m or forever",
    )
    run.add_argument("--share", type=int, default=1, metavar="N", help="jobs allowed on each GPU")
    run.add_argument("--bind-cpus", action="store_true", help="run on the CPUs near those GPUs")
    run.add_argument("--label", default="", metavar="TEXT", help="what `queue` shows for this job")
    add_program(run)
    add_timeout(command("queue", "who holds GPUs, and who waits for them", reads=False))
    bind = command("bind", "run one rank's command on its own GPU", reads=False, prints=False)
    bind.add_argument(
        "--local-rank",
        type=int,
        metavar="N",
        help="default: the one that torchrun, Open MPI, MPICH or Slurm has set",
    )
    add_indices(bind)
    add_timeout(bind)
    add_program(bind)
    add_simulation(command("simulate", "run a command on a simulated machine", reads=False))
    return parser


def hint(parser: argparse.ArgumentParser, args: argparse.Namespace, word: str) -> str:
    if not word.startswith("-"):
        return ". Put -- before the command" if args.command == "simulate" else ""
    import difflib

    nearest = difflib.get_close_matches(word.split("=")[0], parser._option_string_actions, 1)
    return f". Did you mean {nearest[0]}?" if nearest else ""


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = build()
    defaults = argparse.Namespace(json=False, source=None, example=None, reads=True)
    words = list(sys.argv[1:] if argv is None else argv)
    # Its flags follow MACHINE, where argparse would take them for the command.
    end = words.index("--") if words[:1] == ["simulate"] and "--" in words else len(words)
    args, unknown = parser.parse_known_args(words[:end], defaults)
    if args.command == "simulate":
        args.program = words[end + 1 :]
    args.command = args.command or "report"
    commands = next(a.choices for a in parser._actions if isinstance(a.choices, dict))
    parser = commands.get(args.command, parser)  # Its usage is the one to show.
    if unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}{hint(parser, args, unknown[0])}")
    given = [value for value in (args.source, args.example) if value is not None]
    if len(given) > 1:
        parser.error("--from and --example exclude each other")
    if given and not args.reads:
        parser.error(f"{args.command} takes neither --from nor --example")
    if args.command != "report" and args.report_timeout != TIMEOUT:
        parser.error("--timeout goes after the command")
    if getattr(args, "force", False) and not args.deep:
        parser.error("--force needs --deep")
    return args
