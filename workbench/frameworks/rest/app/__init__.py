"""A FastAPI app with `POST /reset` and `POST /step`, played in the worker without a socket."""

from workbench.frameworks.framework import Framework

FRAMEWORK = Framework(
    name="plain-app",
    title="a FastAPI app with /reset and /step",
    host="rest.app.opening:AppOpener",
    module="builtins",
)
