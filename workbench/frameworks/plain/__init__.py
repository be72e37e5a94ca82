"""Any class with `reset` and `step`. It comes after the frameworks whose classes have those methods too."""

from workbench.frameworks.framework import Framework

FRAMEWORK = Framework(
    name="plain-class",
    title="any class with reset and step",
    host="plain.opening:PlainOpener",
    module="builtins",
    table="plain",
)
