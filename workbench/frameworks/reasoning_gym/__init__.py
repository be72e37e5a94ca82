"""reasoning-gym datasets, from the registry or from a class in a file."""

from workbench.frameworks.framework import Framework

FRAMEWORK = Framework(
    name="reasoning-gym",
    title="reasoning-gym",
    host="reasoning_gym.host:ReasoningGymHost",
    module="reasoning_gym",
    scheme="reasoning-gym",
    form="id",
    requirement="reasoning-gym",
    tested=("0.1.25",),
    row_key="entry",
    # Many datasets give the reply to eval(), or to sympy's parser, which calls it.
    isolated=True,
    # Also verifiers' wrapper, `reasoninggym_env.ReasoningGymEnv`, and packages that are named after the framework.
    isolated_imports=r"reasoning[-_]?gym",
)
