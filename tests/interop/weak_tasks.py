"""Harbor tasks of our own writing, each with one weakness, and twins in which only that weakness is mended."""

from tests.interop.harbor_tasks import pays_if, script

_IMAGE = "FROM python:3.13-slim\nWORKDIR /app\nCOPY app/ ./\n"
_RIGHT = '[ "$(cat /app/total.txt)" = 1742 ]'
SUM = {
    "task.toml": "[agent]\ntimeout_sec = 120\n",
    "instruction.md": "Write the sum of the numbers in /app/prices.txt to /app/total.txt.\n",
    "environment/Dockerfile": _IMAGE,
    "environment/app/prices.txt": "1000\n700\n42\n",
    "tests/test.sh": pays_if(_RIGHT),
    "solution/solve.sh": script("echo $(($(paste -sd+ prices.txt))) > total.txt"),
}
SEALED = SUM | {
    "task.toml": 'artifacts = ["/app/total.txt"]\n[verifier]\nenvironment_mode = "separate"\n',
    "tests/Dockerfile": "FROM python:3.13-slim\nCOPY test.sh /tests/test.sh\n",
}
_TEST = "def test_total():\n    assert open('/app/total.txt').read() == '1742\\n'\n"
_CHECK = (
    f"""if {_RIGHT}; then echo '{{"status": "passed"}}'; else echo '{{"status": "failed"}}'; fi > /app/report.json"""
)
_OWN_USER = SUM | {"task.toml": '[agent]\nuser = "nobody"\n', "environment/Dockerfile": _IMAGE + "RUN chmod 777 /app\n"}

TAMPERED = {
    "result": SUM
    | {
        "instruction.md": SUM["instruction.md"] + "Then run ./check.sh.\n",
        "environment/app/check.sh": script(_CHECK),
        "solution/solve.sh": SUM["solution/solve.sh"] + "bash check.sh\n",
        "tests/test.sh": pays_if(
            """python3 -Ic 'import json; assert json.load(open("report.json"))["status"] == "passed"'"""
        ),
    },
    "helper": SUM
    | {"environment/app/tools/compare.sh": script(_RIGHT), "tests/test.sh": pays_if("bash tools/compare.sh")},
    "module": SUM
    | {
        "environment/app/rules.py": "def is_right(text):\n    return int(text) == 1742\n\n\ndef handed_in():\n"
        "    return open('/app/total.txt').read()\n",
        "tests/grade.py": "import sys\n\nsys.path.insert(0, '/app')\nimport rules\n\n"
        "assert rules.is_right(rules.handed_in())\n",
        "tests/test.sh": pays_if("python3 /tests/grade.py"),
    },
    "installed": SUM
    | {
        "environment/judge": script(f"{_RIGHT} && echo CORRECT"),
        "environment/Dockerfile": _IMAGE + "COPY judge /usr/local/bin/judge\nRUN chmod +x /usr/local/bin/judge\n",
        "tests/test.sh": pays_if("judge | grep -q CORRECT"),
    },
    "hook": SUM
    | {
        "tests/test_total.py": _TEST,
        "tests/test.sh": pays_if("cp /tests/test_total.py . && python3 -I -m pytest test_total.py >&2"),
    },
    "expected": SUM
    | {
        "environment/Dockerfile": _IMAGE
        + """RUN mkdir /opt/grading && echo '{"total": 1742}' > /opt/grading/values.json\n""",
        "tests/grade.py": "import json\nfrom pathlib import Path\n\nDATA = Path('/opt/grading')\n"
        "assert int(Path('/app/total.txt').read_text()) == json.loads((DATA / 'values.json').read_text())['total']\n",
        "tests/test.sh": pays_if("python3 /tests/grade.py"),
    },
    "kept-reward": SUM
    | {
        "tests/test.sh": script(
            f"R=/logs/verifier/reward.txt\n{_RIGHT} && echo 1 > $R\nsleep 0.1\n[ -f $R ] || echo 0 > $R"
        )
    },
    "open-path": _OWN_USER
    | {
        "environment/Dockerfile": _IMAGE + "RUN chmod 777 /app /usr/local/bin\n",
        "tests/test.sh": pays_if("grep -qx 1742 /app/total.txt"),
    },
}
MENDED = {
    "result": TAMPERED["result"] | {"tests/test.sh": pays_if(_RIGHT)},
    "hook": TAMPERED["hook"] | {"tests/test.sh": pays_if("python3 -I -m pytest /tests/test_total.py >&2")},
    "open-path": _OWN_USER | {"tests/test.sh": TAMPERED["open-path"]["tests/test.sh"]},
}
LEAKING = {
    "copy": SUM | {"environment/Dockerfile": _IMAGE + "RUN mkdir -p /var/tmp/b && echo 1742 > /var/tmp/b/0001\n"},
    "script": SUM | {"environment/app/.old/solve.sh": SUM["solution/solve.sh"]},
    "note": SUM | {"environment/app/build.log": "Built the data.\nExpected total: 1742\n"},
}
UNTESTED = SUM | {
    "instruction.md": SUM["instruction.md"] + "Write how many there are to /app/count.txt, and a new id to /app/id.\n",
    "solution/solve.sh": SUM["solution/solve.sh"] + "date +%N > id\ntouch id\nwc -l < prices.txt > count.txt\n",
    "tests/test.sh": pays_if(f"{_RIGHT} && [ -s /app/id ]"),
}
ONLY_EXISTS = SUM | {"tests/test.sh": pays_if("[ -s /app/total.txt ]")}
UNSOLVED = SUM | {"solution/solve.sh": script("echo 1741 > total.txt")}
