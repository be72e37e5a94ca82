"""A hand-written HTTP server with `POST /reset` and `POST /step`."""

from workbench.frameworks.framework import Framework

FRAMEWORK = Framework(
    name="plain-server",
    title="POST /reset and /step",
    host="rest.url:UrlHost",
    server_host="rest.url:UrlHost",
)
