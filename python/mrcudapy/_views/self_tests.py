"""What self-tests covered, and how fast each part was."""

from collections.abc import Callable

from rich.table import Table
from rich.text import Text

from mrcudapy import Machine, SelfTest
from mrcudapy._views.parts import gpu_names, table, text
from mrcudapy._views.words import counted, size

CONDITIONS: dict[tuple[str, str], Callable[[SelfTest], float | None]] = {
    ("power", "W"): lambda test: test.power_w,
    ("clock", "MHz"): lambda test: test.clock_mhz,
    ("temperature", "C"): lambda test: test.temperature_c,
    ("at the power limit", "s"): lambda test: (
        test.held_back.power_limit_s if test.held_back else None
    ),
    ("held back otherwise", "s"): lambda test: (
        test.held_back.heat_s + test.held_back.hardware_s if test.held_back else None
    ),
}


def passed(machine: Machine) -> list[SelfTest]:
    return [gpu.self_test for gpu in machine.gpus if gpu.self_test]


def figure(value: float | None) -> Text:
    if value is None:
        return text(None)
    return text(f"{value:,.0f}" if value >= 100 else f"{value:.3g}")


def rates_tables(machine: Machine, width: int) -> list[Table]:
    """As many as it takes for no cell to wrap."""
    tests, most = [test for test in passed(machine) if test.units], max((width - 30) // 8, 1)
    return [rates_table(machine, tests[i : i + most]) for i in range(0, len(tests), most)]


def rates_table(machine: Machine, tests: list[SelfTest]) -> Table:
    """One column for each GPU that passed, so that a slow one stands out."""
    names = (f">{gpu_names(machine, [test.uuid])}" for test in tests)
    rows = table("Simulated" if any(test.simulated for test in tests) else "Self-test", "", *names)
    rates = [{unit.name: unit.rate for unit in test.units} for test in tests]
    parts = {unit.name: unit.rate_unit for test in tests for unit in test.units if unit.rate}
    for name, rate_unit in parts.items():
        rows.add_row(
            text(name), text(rate_unit, "dim"), *(figure(each.get(name)) for each in rates)
        )
    for (name, rate_unit), read in CONDITIONS.items():
        rows.add_row(text(name), text(rate_unit, "dim"), *(figure(read(test)) for test in tests))
    return rows


def tested_rows(machine: Machine) -> list[tuple[Text, Text]]:
    rows = []
    left_out: dict[str, dict[str, list[str]]] = {}
    for test in passed(machine):
        links = f", and the links to {gpu_names(machine, test.peers)}" * bool(test.peers)
        words = (
            f"{gpu_names(machine, [test.uuid])}: {size(test.memory_bytes)} of memory, "
            f"{counted(test.multiprocessors, 'multiprocessor')} and the host link, "
            f"{counted(test.passes, 'time')} in {test.seconds:.1f} s{links}"
        )
        rows.append((text("tested", "green"), text(words)))
        for unit in test.units:
            if unit.skipped:
                left_out.setdefault(unit.skipped, {}).setdefault(unit.name, []).append(test.uuid)
    for reason, units in left_out.items():
        gpus = gpu_names(machine, (uuid for uuids in units.values() for uuid in uuids))
        rows.append((text("left out", "dim"), text(f"{', '.join(units)} of {gpus}: {reason}")))
    return rows
