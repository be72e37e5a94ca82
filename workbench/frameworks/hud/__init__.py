"""HUD 0.6: an `Environment` whose templates yield a prompt, receive the answer and yield a grade."""

from workbench.frameworks.framework import Framework

FRAMEWORK = Framework(
    name="HUD",
    title="HUD",
    host="hud.host:HudHost",
    module="hud",
    source_pattern=r"= (hud\.)?Environment\(|^@\w+\.template\b",
    requirement="hud",
    python="<3.13",
    tested=("0.6.21",),
    no_telemetry={
        "HUD_TELEMETRY_ENABLED": "false",
        "HUD_CLI_ANALYTICS_ENABLED": "false",
        "HUD_FILE_TRACKING_ENABLED": "false",
        "HUD_SKIP_VERSION_CHECK": "1",
    },
)
