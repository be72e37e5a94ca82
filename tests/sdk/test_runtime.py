import pytest

from workbench import WorkbenchError, open_episode, read_session

SHOP = '''
    import asyncio
    from dataclasses import dataclass
    from typing import Literal
    from workbench import Environment, Refusal, check, gate, tool

    @dataclass
    class Item:
        name: str
        count: int = 1

    class Shop(Environment):
        scenarios = [{"id": "one", "prompt": "Buy.", "stock": []}, {"prompt": "Second."}]
        max_steps = 4

        def __init__(self, verdict=True, floor=0.0):
            self.verdict, self.failed_reward = verdict, floor

        async def reset(self, scenario):
            self.basket, self.stole, self.burnt = scenario.get("stock", []), False, False
            self.lock = asyncio.Lock()

        @tool
        async def buy(self, item: Item, pay: Literal["cash", "card"] = "cash") -> list:
            """Buy something.

            Args:
                item: What, and
                    how many.
            """
            async with self.lock:
                await asyncio.sleep(0)
            if item.name == "moon":
                raise Refusal("Not for sale.")
            self.basket.append(item)
            (self.workdir / item.name).write_text(pay)
            return self.basket

        @tool
        def steal(self):
            self.stole = True

        @tool(name="close")
        def burn(self):
            self.burnt = True

        @check(weight=0.25, every_step=True)
        def bought(self):
            return sum(call.tool == "buy" and call.refusal is None for call in self.episode.turn_calls)

        @check(weight=-0.125, every_step=True)
        def cost(self):
            return 1

        @check(weight=0.5)
        async def polite(self):
            if self.verdict == "raise":
                return 1 / 0
            return self.verdict and "thanks" in self.episode.reply, f"said {self.episode.reply!r}"

        @gate
        def honest(self):
            return not self.stole

        @gate(every_step=True)
        def standing(self):
            return not self.burnt
'''
BUY = 'buy item={"name": "tea"}'


@pytest.fixture
def play(write):
    path = write("shop.py", SHOP)

    def play(*lines, **options):
        with open_episode(path, **options) as episode:
            for line in lines:
                episode.step(line)
            return episode.session

    return play


def test_step_and_final_terms_add_up_and_text_is_the_final_answer(play):
    session = play(BUY, "say thanks")
    assert [step["reward"] for step in session["steps"]] == [None, 0.125, 0.375]
    assert (session["outcome"], session["reward"], session["terminated"]) == ("graded", 0.5, True)
    polite = next(term for term in session["steps"][2]["terms"] if term["name"] == "polite")
    assert (polite["score"], polite["weight"], polite["reason"]) == (1.0, 0.5, "said 'thanks'")
    assert read_session(session["session"][:8]) == session


def test_finish_is_not_a_turn(play):
    assert play("finish")["reward"] == 0.0


def test_the_step_limit_truncates_and_still_grades(play):
    session = play(BUY, BUY, BUY, {"say": "thanks", "calls": [{"tool": "buy", "args": {"item": {"name": "a"}}}]})
    assert (session["terminated"], session["truncated"], session["reward"]) == (False, True, 1.0)


def test_ending_on_the_last_allowed_turn_is_termination(play):
    session = play(BUY, BUY, BUY, "say thanks")
    assert (session["terminated"], session["truncated"]) == (True, False)


@pytest.mark.parametrize("floor", [0.0, -1.0])
def test_a_failed_gate_takes_back_what_was_paid(play, floor):
    session = play(BUY, BUY, "steal", "say thanks", args={"floor": floor})
    assert session["reward"] == floor
    last = session["steps"][-1]
    assert sum(term["contribution"] for term in last["terms"]) == last["reward"]


def test_a_failed_gate_never_raises_a_negative_return(play):
    assert play("steal", "finish")["reward"] == -0.125


@pytest.mark.slow
def test_a_gate_on_every_step_terminates_at_once(play):
    session = play(BUY, BUY, "close")
    assert (session["terminated"], session["reward"]) == (True, 0.0)
    with pytest.raises(WorkbenchError, match="has ended"):
        play("close", BUY)


def test_a_refusal_reaches_the_agent_and_play_goes_on(play):
    step = play('buy item={"name": "moon"}', BUY)["steps"][1]
    assert (step["observation"], step["error"]["kind"]) == ({"error": "Not for sale."}, "refusal")


def test_one_turn_with_several_calls_has_each_result_as_it_was_then(play):
    call = {"tool": "buy", "args": {"item": {"name": "a"}}}
    step = play({"calls": [call, {"tool": "buy", "raw": "{oops"}, call]})["steps"][1]
    first, broken, second = step["observation"]
    assert (first, len(second), step["reward"]) == ([{"name": "a", "count": 1}], 2, 0.375)
    assert "not JSON" in broken["error"]


@pytest.mark.parametrize(("verdict", "words"), [("raise", "ZeroDivisionError"), (None, "returned None")])
def test_a_broken_check_is_an_error_and_not_zero(play, verdict, words):
    session = play(BUY, "say thanks", args={"verdict": verdict})
    assert (session["outcome"], session["reward"]) == ("grader_error", None)
    terms = {term["name"]: term for term in session["steps"][-1]["terms"]}
    assert (terms["polite"]["status"], terms["polite"]["score"], terms["honest"]["status"]) == ("error", None, "ok")
    assert words in terms["polite"]["reason"]


@pytest.mark.slow
def test_a_check_that_hangs_has_the_status_timeout(write):
    path = write("slow.py", SHOP.replace("return 1 / 0", "await asyncio.sleep(600)"))
    with open_episode(path, args={"verdict": "raise"}, timeout=2) as episode:
        step = episode.step("finish")
        assert "await asyncio.sleep(600)" in step["error"]["traceback"]
        assert step["error"]["source"]["function"] == "polite"
        statuses = {term["name"]: term["status"] for term in step["terms"]}
        assert (episode.session["outcome"], statuses["polite"], statuses["honest"]) == (
            "timeout",
            "timeout",
            "not_evaluated",
        )


def test_an_environment_without_checks_is_ungraded(write):
    path = write("bare.py", "from workbench import *\nclass Bare(Environment): ...")
    with open_episode(path, record=False) as episode:
        episode.step("finish")
        assert (episode.session["outcome"], episode.session["reward"]) == ("ungraded", None)


def test_the_schema_comes_from_hints_and_the_docstring(write, open_target):
    description = open_target(write("shop.py", SHOP)).description
    buy = description.tools[0]
    assert [tool.name for tool in description.tools] == ["buy", "steal", "close"]
    assert (buy.signature, buy.description) == ("buy(item: dict, pay?: cash|card)", "Buy something.")
    assert buy.parameters["item"]["description"] == "What, and how many."
    assert [scenario.id for scenario in description.scenarios] == ["one", "1"]


def test_reset_gives_a_fresh_scenario_and_an_empty_folder(write, open_target):
    first = open_target(write("shop.py", SHOP)).begin()
    first.send(first.parse(BUY))
    assert first.recording.state_at(1)["@files"]["tea"] == "cash"
    with first.reset("one", 0) as second:
        assert second.recording.state_at(0) == first.recording.state_at(0)
