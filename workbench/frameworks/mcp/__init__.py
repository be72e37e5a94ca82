"""Any MCP server, on stdio or streamable HTTP."""

from workbench.frameworks.framework import Framework

FRAMEWORK = Framework(
    name="MCP",
    title="MCP",
    host="mcp.host:McpHost",
    scheme="mcp",
    form="command",
    server_host="mcp.probe:McpProbe",
    uses_app_python=True,
    no_telemetry={"FASTMCP_CHECK_FOR_UPDATES": "off", "MCP_USE_ANONYMIZED_TELEMETRY": "false"},
    table="mcp",
    reads_relative_paths=False,
    acts_on_host=True,
)
