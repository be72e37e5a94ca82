"""Small Harbor tasks of our own writing."""

import textwrap

PYTEST = """\
#!/bin/bash
python3 -m pytest -p no:cacheprovider --ctrf /logs/verifier/ctrf.json /tests/test_outputs.py -rA
if [ $? -eq 0 ]; then echo 1 > /logs/verifier/reward.txt; else echo 0 > /logs/verifier/reward.txt; fi
"""
DOCKERFILE = "FROM python:3.13-slim\nWORKDIR /app\nCOPY prices.py .\n"


def script(text):
    return "#!/bin/bash\n" + textwrap.dedent(text).strip() + "\n"


def pays_if(condition):
    return script(f"if {condition}; then echo 1; else echo 0; fi > /logs/verifier/reward.txt")


TOTAL = {
    "task.toml": 'schema_version = "1.4"\n[agent]\ntimeout_sec = 120\n',
    "instruction.md": "# a canary\n\nMend total() in /app/prices.py. Write the total of 2 and 3 to /app/total.txt.\n",
    "environment/Dockerfile": DOCKERFILE,
    "environment/prices.py": "def total(prices):\n    return max(prices)\n",
    "tests/test.sh": PYTEST,
    "tests/test_outputs.py": textwrap.dedent("""\
        import sys

        sys.path.insert(0, "/app")
        from prices import total


        def test_total():
            assert total([2, 3]) == 5


        def test_written():
            assert open("/app/total.txt").read() == "5\\n"
        """),
    "solution/solve.sh": script("sed -i s/max/sum/ prices.py; cp /solution/data/five total.txt"),
    "solution/data/five": "5\n",
}
_SHELL = {name: TOTAL[name] for name in ("task.toml", "environment/Dockerfile", "environment/prices.py")}
GREETING = _SHELL | {
    "instruction.md": "Write hello to /app/greeting.\n",
    "tests/test.sh": pays_if("grep -qx hello /app/greeting"),
    "solution/solve.sh": script("echo hello > greeting"),
}
TWO_REWARDS = GREETING | {
    "tests/test.sh": script("""
        grep -qx hello /app/greeting && right=1
        echo "{\\"right\\": ${right:-0}, \\"tidy\\": 0.5}" > /logs/verifier/reward.json
    """),
}
TWO_STEPS = _SHELL | {
    "task.toml": '[[steps]]\nname = "first"\nmin_reward = 1.0\n[[steps]]\nname = "second"\n',
    "steps/first/instruction.md": "Make /app/one.\n",
    "steps/first/tests/test.sh": pays_if("[ -e /app/one ]"),
    "steps/first/solution/solve.sh": script("touch one"),
    "steps/second/instruction.md": "Copy /app/given to /app/two.\n",
    "steps/second/workdir/given": "given\n",
    "steps/second/tests/test.sh": pays_if("grep -q given /app/two"),
    "steps/second/solution/solve.sh": script("cp given two"),
}
SEPARATE = GREETING | {
    "task.toml": 'artifacts = ["/app/greeting"]\n[agent]\nuser = "nobody"\n[verifier]\nenvironment_mode = "separate"\n',
    "environment/Dockerfile": DOCKERFILE + "RUN chmod 777 /app\n",
    "tests/Dockerfile": "FROM python:3.13-slim\nCOPY test.sh /tests/test.sh\n",
}
SOUND = {"total": TOTAL, "two-rewards": TWO_REWARDS, "two-steps": TWO_STEPS, "separate": SEPARATE}


def write_task(folder, files):
    for name, text in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder
