"""OpenAI RFT grader files, with their rows or on their own."""

from workbench.frameworks.framework import Framework
from workbench.model.graders import SECONDS_ALLOWED

FRAMEWORK = Framework(
    name="RFT grader",
    title="an RFT grader",
    host="rft.host:GraderHost",
    scheme="rft",
    form="data",
    default_file="grader.json",
    requirement="rapidfuzz",
    timeout=SECONDS_ALLOWED,
    rows_argument="data",
    row_key="item",
    reads_relative_paths=False,
    isolated=True,
)
