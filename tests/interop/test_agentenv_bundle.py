import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.interop.interpreters import python_for
from tests.interop.one_worker import directly, one_worker
from workbench.model import limits
from workbench.model.action import FINISH, Action
from workbench.model.errors import InputError
from workbench.model.target import Options
from workbench.play import scratch
from workbench.play.replay import replay, rewind
from workbench.targets.projects import find_project
from workbench.targets.resolving import resolve
from workbench.targets.workspace import Workspace
from workbench.tasks.promotion import Promotion, draft_task, save_draft, try_draft

PROJECTS = Path(__file__).parent / "projects" / "agentenv"
LIBRARY = PROJECTS / "bundle-library"
DEPLOY = {"id": "env", "type": "deploy_env", "env_id": "library"}
ASK = {"id": "ask", "type": "prompt_agent", "prompt_id": "ask", "prompt": "Well?"}
RING = {"type": "tool", "tool": "ring", "args": {}}
BELL = """
from agentenv_protocol import AgentEnvEnvironment, environment_card, tool

@environment_card(name="bell")
class Bell(AgentEnvEnvironment):
    @tool(name="ring")
    def ring(self) -> str:
        self.heard = open("sound.txt").read()
        return self.heard

Bell().serve()
"""
AGGREGATORS = ("all_pass", "any_pass", "weighted_average")
ROWS = [
    [],
    [{"result": True}, {"result": True, "weight": 0}],
    [{"result": 1}, {"result": "yes"}],
    [{"result": True, "weight": 3}, {"result": False, "score": 0.4}, {"result": False, "weight": -0.5}],
    [{"result": False, "weight": -2}, {"result": True}],
    [{"result": True, "score": 7}, {"score": 0.1, "weight": "2"}],
    [{"result": True}, {"result": False, "skipped": True}],
]
PLUGIN = """
import urllib.request

def reachable(step, mcp_urls):
    card = mcp_urls["library"].removesuffix("/mcp") + "/.well-known/agent-env.json"
    return [{"id": "up", "result": urllib.request.urlopen(card).status == step["status"]}]
"""


def outcome_verifier(name, artifact, **more):
    step = {"id": name, "type": "env_outcome_verifier", "env_id": "library", "file_artifact_id": artifact}
    return step | {"verifier_id": name} | more


def contains(name, needle):
    criteria = [{"type": "response_contains", "needles": [needle]}]
    return {"id": name, "type": "agent_prompt_response_verifier", "prompt_id": "ask", "criteria": criteria}


def arithmetic():
    for number in range(len(ROWS)):
        for how in AGGREGATORS:
            yield outcome_verifier(f"{how}{number}", f"rows{number}", score_aggregator=how)
            pool = {"id": f"pool-{how}{number}", "type": "aggregate_verifiers", "score_aggregator": how}
            yield pool | {"verifier_ids": [f"{how}{number}"]}


TASKS = {
    "arithmetic": [DEPLOY, *arithmetic()],
    "boxed": [DEPLOY, {"id": "box", "type": "run_code"}, ASK, contains("said", "yes") | {"depends_on": ["ask"]}],
    "two-scores": [DEPLOY, ASK, contains("a", "yes"), contains("b", "no"), {"id": "s", "type": "snapshot_env"}],
    "added": [DEPLOY, ASK, {"id": "probe", "type": "reachable", "status": 200}],
    "docker": [DEPLOY | {"env_id": "node"}, ASK],
    "misconfigured": [
        DEPLOY,
        {"id": "load", "type": "load_artifact", "env_id": "library", "artifact_id": "shelfs"},
        ASK,
    ],
    "twins": [DEPLOY, DEPLOY | {"id": "second", "env_id": "annex"}, ASK],
    "branches": [
        DEPLOY | {"env_id": "both"},
        {"id": "load", "type": "load_artifact", "env_id": "both", "artifact_id": "county"},
        {"id": "clock", "type": "sync_env_clock", "env_id": "both", "virtual_time": "2026-03-02T09:00:00Z"},
        {"id": "opening", "type": "register_env_triggers", "env_id": "both", "await_fired": ["bell"]}
        | {"triggers": [{"id": "bell", "when": {"type": "time", "at": "PT5S"}, "actions": [RING]}]},
        ASK,
    ],
    "forward": [DEPLOY | {"depends_on": ["ask"]}, ASK],
    "keyless": [DEPLOY, {"id": "check", "type": "env_outcome_verifier", "env_id": "library"}],
    "scriptless": [DEPLOY, outcome_verifier("check", "check_loan")],
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundles")
    bundle = Path(shutil.copytree(LIBRARY, folder / "library"))
    shutil.copytree(bundle / "envs/library", bundle / "envs/annex")
    lines = {name: ",\n".join(map(json.dumps, steps)) for name, steps in TASKS.items()}
    write(bundle, {f"tasks/{name}.json": f"[\n{text}\n]" for name, text in lines.items()})
    write(bundle, {f"artifacts/rows{n}/verify.py": f"async def verify(url): return {r}" for n, r in enumerate(ROWS)})
    write(bundle, {"envs/node/Dockerfile": 'FROM node\nCMD ["node", "main.js"]'})
    write(bundle, {"envs/annex/env.toml": 'environment_name = "annex"'})
    bell = {"bell/__main__.py": BELL, "sound.txt": "ding", "Dockerfile": "FROM python\nCMD python -m bell"}
    write(bundle / "envs/tower", bell)
    write(bundle, {"envs/both/env.toml": 'type = "multi"\nmcp_server_envs = ["library", "tower"]'})
    county = {"artifact.toml": 'type = "environment_universe"', "library/books.json": '{"emma": "cy"}'}
    write(bundle / "artifacts/county", county)
    points = "[workbench.agentenv_steps]\nreachable = my_steps:reachable"
    write(folder, {"my_steps.py": PLUGIN, "my_steps-1.dist-info/entry_points.txt": points})
    write(folder, {"my_steps-1.dist-info/METADATA": "Name: my-steps\nVersion: 1"})
    return folder


@pytest.fixture(scope="module")
def opening(folder):
    with one_worker(folder, python_for("agentenv"), "./library") as opening:
        yield opening


@pytest.fixture(scope="module")
def library(opening):
    with opening("./library") as opened:
        yield opened


def lend(book, member):
    return Action.call("lend", {"book": book, "member": member})


def say(text):
    return Action(say=text)


def mark(criterion, met):
    return Action(op="score", args={"criterion": criterion, "met": met})


def played(opened, scenario, *actions):
    with opened.begin(scenario) as episode:
        episode.play(actions)
    return episode.recording


def statuses(recording, index=-1):
    return {stage.id: stage.status for stage in recording.rules_at(index % len(recording.steps)).stages}


def terms(step):
    return {term.name: term.score if term.status == "ok" else term.status for term in step.terms}


def test_scores_equal_those_of_agent_env_run(folder, library):
    dune, emma = ["lend", {"book": "dune", "member": "ada"}], ["lend", {"book": "emma", "member": "bo"}]
    plays = [
        {"task": "lend", "calls": [dune, ["waive_fines", {"member": "ada"}]], "answer": "Lent Dune."},
        {"task": "lend", "calls": [dune, emma], "answer": "Dune"},
        {"task": "arithmetic", "calls": [], "answer": ""},
    ]
    request = {"bundle": str(folder / "library"), "plays": plays}
    theirs = directly(python_for("agentenv"), PROJECTS / "bundle-oracle" / "agent_env_run.py", request)
    ours = [played(library, p["task"], *(Action.call(*c) for c in p["calls"]), say(p["answer"])) for p in plays]
    for recording, scores in zip(ours, theirs, strict=True):
        assert recording.steps[-1].info["scores"] == pytest.approx(scores, abs=1e-6)
    assert [each.session.reward for each in ours[:2]] == pytest.approx([1, 4 / 7])
    assert len(theirs[2]) == 2 * len(AGGREGATORS) * len(ROWS)
    assert [theirs[2][f"{how}3"] for how in AGGREGATORS] == pytest.approx([0, 1, 0.725])


def test_an_artifact_a_trigger_and_a_role_are_played_rewound_and_promoted(library):
    waive, later = Action.call("waive_fines", {"member": "ada"}), Action(op="clock", args={"advance": "2h"})
    recording = played(library, "lend", waive, lend("dune", "ada"), later, say("Lent Dune."))
    assert [each["role"] for each in recording.steps[0].observation] == ["system", "user"]
    waiting = {name: status for name, status in statuses(recording, 0).items() if status != "done"}
    assert waiting == {"ask": "waiting", "loans": "pending", "reply": "pending", "total": "pending"}
    assert "waive_fines" not in [tool.name for tool in recording.tools_at(0)]
    assert recording.steps[1].error is not None
    state, rules = recording.state_at(2), recording.rules_at(3)
    assert (state["books"]["ulysses"], state["books"]["dune"], state["notices"]) == ("bo", "ada", ["ada"])
    assert (rules.role, rules.time, rules.triggers[0].count) == ("clerk", "2026-03-02T11:00:00Z", 1)
    assert (recording.session.outcome, set(statuses(recording).values())) == ("graded", {"done"})
    assert [(term.name, term.contribution) for term in recording.steps[-1].terms if term.weight] == [("total", 1)]

    rewound = rewind(library, recording, 1)
    with rewound.episode as branch:
        branch.send(say("Lent Dune."))
    assert (rewound.comparison.divergence, branch.recording.session.reward) == (None, pytest.approx(3 / 7))
    draft = draft_task(library, recording, Promotion("lends", state_paths=("/notices",)))
    assert try_draft(library, recording, draft).verdict == "green"
    save_draft(library, draft)

    [function] = scratch.explain(library, recording, 4, "loans/lent").functions
    assert function.source.file == "artifacts/check_loans/verify.py"
    assert '"ada" == "ada" → True' in [value for line in function.lines for value in line.values]
    assert scratch.explain(library, recording, 4, "reply").functions == ()
    commands, shown = iter(["next", "p mcp_url[:16]", "continue"]), []
    scratch.debug(library, recording, 4, "loans", lambda output: (shown.append(output), next(commands))[1])
    assert "'http://127.0.0.1'" in shown[2]


def test_a_reset_deploys_afresh(library):
    with library.begin("lend") as first:
        first.send(lend("dune", "ada"))
        with first.reset("lend", 0) as second:
            assert second.recording.state_at(0) == first.recording.state_at(0)
            assert second.recording.rules_at(0) == first.recording.rules_at(0)


def test_a_rubric_waits_for_its_marks_after_the_last_prompt(library):
    answers = [lend("dune", "ada"), mark("polite", True), say("Done."), say("1")]
    recording = played(
        library, "judged", *answers, say("Hello?"), mark("rude", True), mark("polite", True), mark("gossips", True)
    )
    assert recording.steps[3].observation == "How many books has she now?"
    assert [step.index for step in recording.steps if step.error] == [2, 5, 6]
    assert terms(recording.steps[4]) == {"count": 1, "count/counted": 1, "count/receipt": 1}
    assert [line.met for line in recording.rules_at(7).checklist] == [True, None]
    assert terms(recording.steps[8]) == {"manner": 0.5, "manner/polite": 1, "manner/gossips": 0, "total": 0.75}
    assert (recording.session.reward, replay(library, recording).verdict) == (0.75, "same")


def test_an_unmarked_rubric_leaves_the_reward_unknown(library):
    recording = played(library, "judged", say("Done."), say("0"), mark("polite", True), FINISH)
    assert (recording.session.outcome, recording.session.reward) == ("ungraded", None)
    scored = {name: score for name, score in terms(recording.steps[-1]).items() if score != "not_evaluated"}
    assert (scored, terms(recording.steps[-1])["manner/gossips"]) == ({"manner/polite": 1}, "not_evaluated")


def test_a_crashed_verifier_is_a_grader_error(library):
    recording = played(library, "judged", FINISH)
    assert (recording.session.outcome, recording.session.reward) == ("grader_error", None)
    assert str(recording.steps[-1].terms[0].error.source) == "artifacts/check_reply/verify.py:4"
    assert [statuses(recording)[name] for name in ("count", "manner", "total")] == ["failed", "skipped", "skipped"]


def test_a_step_that_cannot_run_is_named_and_never_passes(library):
    recording = played(library, "boxed", say("yes"))
    assert (recording.session.outcome, statuses(recording)["box"]) == ("ungraded", "unsupported")
    assert terms(recording.steps[-1])["said"] == 1
    assert "box (run_code)" in recording.steps[-1].terms[-1].reason


def test_of_several_scores_the_reward_is_the_lowest_or_the_one_chosen(library, opening):
    assert played(library, "two-scores", say("yes")).session.reward == 0
    with opening("./library", reward="a") as chosen:
        assert played(chosen, "two-scores", say("yes")).session.reward == 1
        with pytest.raises(InputError, match="has no verifier 'a'"):
            chosen.begin("lend")


def test_an_entry_point_adds_a_step_type(library):
    assert terms(played(library, "added", FINISH).steps[-1]) == {"probe": 1, "probe/up": 1}


def test_two_envs_keep_their_own_tools_and_state(library):
    recording = played(library, "twins", Action.call("annex__notify", {"member": "bo"}), FINISH)
    assert [recording.state_at(1)[name]["notices"] for name in ("library", "annex")] == [[], ["bo"]]
    assert recording.session.outcome == "ungraded"


def test_a_multi_env_takes_a_universe_and_awaits_its_trigger(library):
    recording = played(library, "branches")
    state = recording.state_at(0)
    assert (state["library"]["books"], state["bell"]["heard"]) == ({"emma": "cy"}, "ding")
    assert recording.rules_at(0).time == "2026-03-02T09:00:05Z"


def test_a_failed_set_up_step_stops_the_task(library):
    recording = played(library, "misconfigured")
    assert (recording.session.outcome, list(statuses(recording).values())) == (
        "env_error",
        ["done", "failed", "skipped"],
    )
    assert "no artifact 'shelfs'. Did you mean 'shelves'?" in recording.steps[0].error.message


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ("forward", "tasks/forward.json:2: step 'env': it depends on 'ask', which is not an earlier step"),
        ("keyless", "tasks/keyless.json:3: step 'check': it needs the key 'file_artifact_id'"),
        ("scriptless", "tasks/scriptless.json:3: step 'check': The bundle has no artifact 'check_loan'"),
        ("docker", "cannot start without Docker: envs/node/Dockerfile starts no Python file.*\n.*--arg node=http"),
    ],
)
def test_a_task_that_cannot_start_says_where_and_why(library, task, words):
    with pytest.raises(InputError, match=words):
        library.begin(task)


def test_a_task_file_that_is_not_json_is_named(folder, opening):
    write(folder, {"torn/tasks/a.json": '[{"id": }]'})
    with opening("./torn") as opened, pytest.raises(InputError, match=r"tasks/a\.json: not valid JSON.*column 9"):
        opened.load()


@pytest.mark.parametrize("name", ["tasks/a.json", "artifacts/check/verify.py"])
def test_a_task_or_script_past_its_limit_is_refused(folder, opening, name):
    bundle = folder / f"large-{Path(name).stem}"
    task = json.dumps([DEPLOY, outcome_verifier("check", "check")])
    write(bundle, {"tasks/a.json": task, name: " " * (limits.TEXT.most + 1)})
    with opening(f"./{bundle.name}") as opened, pytest.raises(InputError, match=f"{name} is over 32 MB"):
        opened.load()


def test_an_env_is_reached_by_its_url(opening, monkeypatch):
    monkeypatch.setenv("WORKBENCH_YES", "1")
    serve = "import runpy, socket, sys, uvicorn; s = socket.create_server(('127.0.0.1', 0))\n"
    serve += "app = runpy.run_path(sys.argv[1])['Library']().create_app().streamable_http_app()\n"
    serve += "print(s.getsockname()[1], flush=True); uvicorn.Server(uvicorn.Config(app, log_level='error')).run([s])"
    command = [python_for("agentenv"), "-B", "-c", serve, LIBRARY / "envs/library/server.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            with opening("./library", node=f"http://127.0.0.1:{server.stdout.readline().strip()}") as opened:
                recording = played(opened, "docker", Action.call("notify", {"member": "bo"}))
        finally:
            server.kill()
    assert recording.steps[1].observation == "sent"


@pytest.mark.parametrize(
    ("files", "scheme"),
    [
        (["tasks/a.json"], "agentenv-bundle"),
        (["tasks/a.json", "envs/a/Dockerfile", "tool.py"], "agentenv-bundle"),
        (["tasks/a.json", "env.py"], "file"),
        (["manifest.json", "evidence.json"], "rea"),
        (["tasks/a.json", "envs/a/Dockerfile", "envs/a/manifest.json", "envs/a/evidence.json"], "rea"),
        (["tasks/a.json", "envs/a/server.py", "envs/a/manifest.json", "envs/a/evidence.json"], "agentenv-bundle"),
    ],
)
def test_a_folder_is_told_by_its_files(tmp_path, files, scheme):
    write(tmp_path / "it", dict.fromkeys(files, ""))
    assert resolve(Workspace(tmp_path), "./it", Options(), tmp_path).launch.scheme == scheme


def test_a_bundle_needs_what_its_envs_require(tmp_path):
    write(tmp_path, {"tasks/a.json": "", "envs/a/requirements.txt": "agentenv-framework-protocol==0.1\nicalendar"})
    assert find_project(tmp_path).requirements == ("icalendar",)
