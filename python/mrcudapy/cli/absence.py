"""What the reading commands say when there is no GPU to show."""

from mrcudapy import Diagnosis, Machine, diagnose
from mrcudapy.cli.terminal import finding_block, show, text


def diagnosis_of(machine: Machine) -> Diagnosis:
    """A scan lacks the evidence for why nothing is visible, so then the doctor looks afresh."""
    return diagnose() if machine.live and not machine.visible else diagnose(machine)


def explain_absence(diagnosis: Diagnosis) -> None:
    show(text("No GPU is available here.", "bold"))
    for finding in diagnosis.findings:
        show("", finding_block(finding))
    show("", text("To see a machine that has some: mrcudapy --example hgx_h100", "dim"))
