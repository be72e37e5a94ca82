"""A running server. It is played by the first framework whose `server_host` recognises it."""

from workbench.frameworks.framework import Framework

FRAMEWORK = Framework(
    name="url",
    title="a server",
    host="url.host:RemoteHost",
    scheme="url",
    form="url",
    uses_app_python=True,
    reads_relative_paths=False,
    servers=lambda launch: launch.location,
)
