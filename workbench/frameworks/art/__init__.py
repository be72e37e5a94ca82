"""OpenPipe ART: a rollout function is the environment, and the player answers its model calls."""

from workbench.frameworks.framework import Framework

FRAMEWORK = Framework(
    name="ART",
    title="ART",
    host="art.host:ArtHost",
    module="art",
    scheme="art",
    form="function",
    default_attribute="rollout",
    requirement="openpipe-art",
    python=">=3.12",
    tested=("0.5.23",),
    no_telemetry={
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_MODE": "disabled",
        "WEAVE_DISABLED": "true",
    },
    row_key="scenario",
)
