"""AgentEnv servers, by URL or from source. Bundles are in `bundle/`."""

from workbench.frameworks.framework import Framework

FRAMEWORK = Framework(
    name="AgentEnv",
    title="AgentEnv",
    host="agentenv.source:SourceHost",
    module="agentenv_protocol",
    server_host="agentenv.url:UrlHost",
    requirement="agentenv-framework",
    python=">=3.11.4",
    tested=("0.9.1364",),
)
