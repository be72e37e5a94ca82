"""Prime Intellect's verifiers. It is two frameworks under one name: v0 up to 0.3.1, and v1 from 0.4."""

from pathlib import Path

from workbench.frameworks.framework import Framework


def _pinned(requirement: str, place: Path) -> str:
    from workbench.frameworks.verifiers.releases import pinned

    return pinned(requirement, place)


FRAMEWORK = Framework(
    name="verifiers",
    title="verifiers",
    host="verifiers.host:VerifiersHost",
    module="verifiers",
    entry_function="load_environment",
    source_pattern=r"^class \w+\(.*Taskset|^def load_environment",
    scheme="verifiers",
    form="id",
    requirement="verifiers",
    python="<3.14",
    pinned=_pinned,
    tested=("0.1.5", "0.1.10", "0.3.1", "0.4.0"),
    ids_are_packages=True,
    no_telemetry={"OPENAI_AGENTS_DISABLE_TRACING": "1"},
    row_key="row",
)
