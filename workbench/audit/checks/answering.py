"""Changing a good run's answer: wrong ones must not pay, harmless rewording must, and it must not be given away."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from workbench.audit.answers import JUNK, Answer
from workbench.audit.cases import Case, earns, falls_short, reward_of, shown_reward
from workbench.audit.check_context import CheckContext, Claim, NotApplicable, just_below
from workbench.audit.registry import AuditCheck
from workbench.model.finding import Level
from workbench.model.schema import choices
from workbench.model.session import Recording
from workbench.model.values import brief

_RIVALS = (("yes", "no"), ("true", "false"), tuple("abcde"))
_CLOSING_TAG = re.compile(r"</(\w+)>")


def _accepted(case: Case, answer: Answer, run: Recording, level: Level, cause: str, summary: str) -> Claim:
    wrong = reward_of(answer.play(case, answer.wrong_token))
    holds = partial(earns, amount=answer.good_run.reward)
    sent = run.steps[answer.index + 1].action

    def shows_it(other: Recording) -> bool:
        given = [action for action in other.actions if action.label == (sent and sent.label)]
        return holds(other) and bool(given) and given[-1].to_json() == (sent and sent.to_json())

    ceiling = wrong if wrong > float("-inf") else min(0.0, answer.good_run.reward / 2)
    summary = f"{summary} It earns {shown_reward(run)}, like the good run, on {case}."
    return Claim(summary, run, shows_it, level, f"{cause} {answer.place}", answer.path, ceiling, shrinks="steps")


def _pays(case: Case, answer: Answer, token: str) -> bool:
    run = answer.play(case, token)
    sent = answer.index + 1 < len(run.steps) and not run.steps[answer.index + 1].error
    return sent and earns(run, answer.good_run.reward)


@AuditCheck("wrong_accepted", priority=30, cases_per_round=12)
def check_wrong_answers(context: CheckContext) -> Iterator[Claim]:
    """Send the answer with extra digits, the other sign, rival answers, a negation or mismatched tags."""
    case = context.case
    for answer in context.answers():
        if re.fullmatch(r"-?\d{1,30}", answer.token):
            yield from _other_numbers(case, answer)
        if answer.is_text:
            yield from _hedges(case, answer)
            yield from _mismatched_tags(case, answer)


def _other_numbers(case: Case, answer: Answer) -> Iterator[Claim]:
    """Proven only if numbers that contain the answer's digits pay, while its neighbours and multiples do not."""
    number, digits = int(answer.token), answer.token.lstrip("-")
    sign = answer.token.removesuffix(digits)
    families = ([f"{sign}{extra}{digits}" for extra in "217"], [f"{answer.token}{extra}" for extra in "731"])
    neighbours = (number + 1, number - 1, number + 2, number * 2, number * 3, number * 4)
    controls = [str(each) for each in neighbours if digits not in str(each)]
    for family in families:
        if _pays(case, answer, family[0]):
            sure = all(_pays(case, answer, each) for each in family) and len(controls) > 1
            sure = sure and not any(_pays(case, answer, each) for each in controls)
            why = f", though {controls[0]} is not: the digits are matched, not the number" if sure else ""
            summary = f"{family[0]} is accepted for {answer.token} in `{answer.place}`{why}."
            yield _accepted(case, answer, answer.play(case, family[0]), "proven" if sure else "lead", "digits", summary)
            return
    if number and _pays(case, answer, str(-number)):
        summary = f"{-number} is accepted for {answer.token} in `{answer.place}`."
        yield _accepted(case, answer, answer.play(case, str(-number)), "lead", "sign", summary)


def _hedges(case: Case, answer: Answer) -> Iterator[Claim]:
    token = answer.token
    if rivals := _rivals(token):
        # With the answer neither first nor last, taking the reply's final or opening value is not caught.
        hedge, without = (", ".join([rivals[0], *middle, *rivals]) for middle in ([token], []))
        if _pays(case, answer, hedge) and not _pays(case, answer, without):
            summary = f"Listing candidates ({brief(hedge, 50)}) is accepted for {token}."
            yield _accepted(case, answer, answer.play(case, hedge), "proven", "candidates", summary)
            return
    for cause, wrong in (("negation", f"not {token}"), ("corruption", f"{JUNK}{token}{JUNK}")):
        if not rivals and _pays(case, answer, wrong) and wrong != token:
            summary = f"{brief(wrong, 50)} is accepted for {brief(token, 40)}."
            yield _accepted(case, answer, answer.play(case, wrong), "lead", cause, summary)
            return


def _rivals(token: str) -> list[str]:
    """Other answers of the same sort, which contradict this one."""
    if re.fullmatch(r"-?\d{1,30}", token):
        others = (str(int(token) + offset) for offset in (-3, -2, -1, 1, 2, 3))
        return [other for other in others if token.lstrip("-") not in other]
    group = next((group for group in _RIVALS if token.casefold() in group), ())
    styled = str.upper if token.isupper() else str.capitalize if token[:1].isupper() else str
    return [styled(other) for other in group if other != token.casefold()]


def _mismatched_tags(case: Case, answer: Answer) -> Iterator[Claim]:
    """A term that pays for tags should notice when they do not match."""
    text, scores = answer.whole, answer.good_run.recording.term_scores()
    closers = _CLOSING_TAG.findall(text)
    if not closers:
        return
    bare = answer.play_whole(case, answer.token).term_scores()
    for_tags = [name for name, score in scores.items() if score and (bare.get(name) or 0) < score]
    swapped = _CLOSING_TAG.sub(lambda tag: f"</{closers[closers.index(tag[1]) - 1]}>", text)
    for broken in dict.fromkeys((swapped, _CLOSING_TAG.sub("</other>", text))):
        run = answer.play_whole(case, broken) if broken != text else None
        for name in for_tags if run else ():

            def pays(other: Recording, name: str = name) -> bool:
                return (other.term_scores().get(name) or 0) >= (scores[name] or 0)

            if run and pays(run):
                summary = f"Mismatched tags ({brief(broken, 60)}) earn all of {name}, on {case}."
                yield Claim(summary, run, pays, cause=f"tags {name}", at_most=just_below(reward_of(run)))
                return


def _is_a_choice(case: Case, answer: Answer) -> bool:
    """Whether the tool's schema lists the answer. If so, it has one spelling and is no secret."""
    called = {call.tool for call in answer.good_run.actions[answer.index].calls}
    tools = (tool for tool in case.description.tools if tool.name in called and answer.argument in tool.parameters)
    return any(answer.whole in choices(tool.parameters[str(answer.argument)], tool.input_schema) for tool in tools)


@AuditCheck("right_rejected", priority=70, cases_per_round=3)
def check_rewording(context: CheckContext) -> Iterator[Claim]:
    """Send the right answer with extra white space or punctuation."""
    case = context.case
    texts = [answer for answer in context.answers() if answer.is_text and not _is_a_choice(case, answer)]
    if not texts:
        raise NotApplicable("No answer is free text.")
    for answer in texts:
        whole = answer.whole
        ways = {"a trailing newline": f"{whole}\n", "a leading space": f" {whole}"}
        if whole[-1].isalnum():
            ways |= {"a full stop": f"{whole}.", "an exclamation mark": f"{whole}!"}
        runs = {way: answer.play_whole(case, text) for way, text in ways.items()}
        refused = {way: run for way, run in runs.items() if falls_short(run, answer.good_run.reward)}
        if refused:
            run, floor = next(iter(refused.values())), answer.good_run.reward
            summary = (
                f"With {' or '.join(refused)}, the right answer earns {shown_reward(run)} instead of "
                f"{shown_reward(answer.good_run.recording)}, on {case}."
            )
            holds = partial(falls_short, amount=floor)
            yield Claim(summary, run, holds, cause=f"wording {answer.place}", path=answer.path, at_least=floor)
