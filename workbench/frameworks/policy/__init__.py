"""A generator of the user's that plays as the agent. It is no target: it runs beside the environment."""

from workbench.frameworks.framework import Framework

FRAMEWORK = Framework(name="user-policy", title="a policy", host="policy.host:PolicyHost", scheme="user-policy")
