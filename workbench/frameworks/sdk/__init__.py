"""Environments written with the workbench's own SDK."""

from workbench.frameworks.framework import Framework

FRAMEWORK = Framework(
    name="workbench",
    title="the workbench SDK",
    host="sdk.host:SdkHost",
    module="workbench.sdk",
    requirement="pydantic>=2.8",
    host_has_rows=True,
    reads_relative_paths=False,
    exportable=True,
)
