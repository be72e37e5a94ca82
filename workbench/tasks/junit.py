"""Tasks' results as JUnit XML, which CI services display."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from workbench.documents.files import write_file
from workbench.model.text import visible
from workbench.targets.workspace import TASK_SUFFIX, Workspace
from workbench.tasks.runner import TaskResult

_TAGS = {"failed": "failure", "error": "error", "skipped": "skipped"}
_NOT_IN_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")


def write_junit(path: Path, workspace: Workspace, results: Sequence[TaskResult]) -> None:
    statuses = [result.status for result in results]
    totals = {
        "tests": str(len(results)),
        "failures": str(statuses.count("failed")),
        "errors": str(statuses.count("error")),
        "time": f"{sum(result.duration for result in results):.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name="workbench", skipped=str(statuses.count("skipped")))
    for result in results:
        file = Path(_text(workspace.shorten(result.path.absolute())))
        names = {"classname": ".".join(file.parent.parts).lstrip("/."), "name": file.name.removesuffix(TASK_SUFFIX)}
        case = ElementTree.SubElement(suite, "testcase", names, file=str(file), time=f"{result.duration:.3f}")
        if result.status != "passed":
            lines = result.lines()
            problem = ElementTree.SubElement(case, _TAGS[result.status], message=_text("".join(lines[:1])))
            problem.text = _text("\n".join([*lines, result.detail]).rstrip())
    ElementTree.indent(root)
    document = ElementTree.tostring(root, encoding="unicode")
    write_file(path, f'<?xml version="1.0" encoding="utf-8"?>\n{document}\n', replace=True)


def _text(text: str) -> str:
    """XML cannot hold control characters even as references, so they are written as escapes."""
    return _NOT_IN_XML.sub(lambda match: ascii(match[0])[1:-1], visible(text))
