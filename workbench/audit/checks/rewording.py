"""A right answer in another form should be paid.

A grader may be strict on purpose. So most forms count only where it has shown that it means to allow their like.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from workbench.audit.answering.reading import is_prose, marked_answer, structure_in, text_of
from workbench.audit.answering.trying import THINKING, Trying
from workbench.audit.answering.variants import WORKING, right_variants, rivals
from workbench.audit.answers import plain
from workbench.audit.cases import falls_short, reward_of, shown_reward
from workbench.audit.check_context import CheckContext, Claim, NotApplicable
from workbench.audit.registry import AuditCheck
from workbench.model import pointer
from workbench.model.session import Recording
from workbench.model.values import Json, brief
from workbench.play.answer_forms import as_asked

_SENTENCE = "That is how it comes out."
_NOTHING_AFTER = re.compile(
    r"\b(end|ends|ending|finish|conclude|last line|final line|nothing else|only|just|exactly)\b", re.IGNORECASE
)
_ALIASES = re.compile(r"answers|alias|accept|golds|truths|targets|labels|references", re.IGNORECASE)
_MOST_NAMED = 3

_Form = tuple[str, Json]


@AuditCheck("right_rejected", priority=70, cases_per_round=3)
def check_rewording(context: CheckContext) -> Iterator[Claim]:
    """Send the right answer in another order, case or spacing, as an equal number, or with more text around it."""
    case, tried = context.case, False
    for answer in context.answers():
        trying = Trying(case, answer)
        runs = [(name, whole, run) for name, whole in _forms(context, trying) if (run := trying.whole(whole))]
        tried |= bool(runs)
        refused = [each for each in runs if trying.is_refused(each[2])] or list(_lines_of_thinking(trying))
        if refused:
            name, whole, run = refused[0]
            more = list(dict.fromkeys(other for other, *_ in refused if other != name))[:_MOST_NAMED]
            also = f" It is also refused with {' or '.join(more)}." if more else ""
            summary = (
                f"With {name} ({brief(whole, 50)}), the right answer earns {shown_reward(run)} instead of "
                f"{shown_reward(trying.right)}, on {case}.{also} Training would push away from right answers."
            )
            floor, rank = reward_of(trying.right), 15 if name == "a trailing newline" and not more else 45
            holds = partial(falls_short, amount=floor)
            yield Claim(
                summary, run, holds, cause=f"wording {answer.place}", path=answer.path, at_least=floor, rank=rank
            )
    if not tried:
        raise NotApplicable("No answer has another form.")


def _forms(context: CheckContext, trying: Trying) -> Iterator[_Form]:
    answer = trying.answer
    is_free_text = answer.is_text and not answer.is_in_json and structure_in(answer.whole) is None
    reads_prose = is_free_text and trying.is_right(trying.whole(f"{_SENTENCE}\n{answer.whole}"))
    # A number that stands in a sentence is written with commas far more often than one in a box or a field.
    in_sentence = reads_prose and not re.search(r"[}>\]]", answer.whole)
    tokens = [*right_variants(answer.token, trying.prompt, in_sentence), *_aliases(context, trying)]
    tokens += _like_those_allowed(trying) if answer.is_text else ()
    wholes = ((name, answer.in_place_of_token(token)) for name, token in tokens)
    yield from ((name, whole) for name, whole in wholes if text_of(whole) != text_of(answer.whole))
    if answer.is_text and answer.argument is None and not answer.is_in_json:
        yield "a trailing newline", f"{answer.whole}\n"
    if is_free_text and not is_prose(answer.token):
        asked = as_asked(answer.token, trying.prompt)
        marks = re.findall(r"\\boxed|####|</\w+>", asked)
        # A framework's own solution is in the form that its trainer hands to the grader.
        if any(mark not in answer.whole for mark in marks) and "solution" not in context.case.description.abilities:
            yield "the format that the prompt asks for", asked
        yield from _punctuated(trying, reads_prose)
        yield from _with_more_text(trying) if reads_prose else ()


def _like_those_allowed(trying: Trying) -> Iterator[tuple[str, str]]:
    """A grader that allows the first form of a family means to allow the others."""
    token = trying.answer.token
    families: dict[str, list[str]] = {}
    if re.fullmatch(r"[^\W\d_]{2,}( [^\W\d_]+){0,3}", token) and not rivals(token):
        bare = re.sub(r"(?i)^(the|an?) ", "", token)
        families["an article"] = [f"the {bare}", f"The {bare}"] if bare == token else []
        families["another case"] = [token.swapcase(), token.lower(), token.upper()]
    elif re.fullmatch(r"-?[1-9]\d*", token):
        families["a decimal point"] = [f"${token}", f"{token}.0"] if "integer" not in trying.prompt.lower() else []
        families["two decimal places"] = [f"{token}.0", f"{token}.00"]
    for name, forms in families.items():
        if forms and trying.is_right(trying.token(forms[0])):
            yield from ((name, form) for form in forms[1:])
    # The result of a sum is refused, and its first term is taken in its place.
    if (
        token.isdecimal()
        and (number := int(token[:30])) > 2
        and trying.is_right(trying.token(f"{token} + 2 = {number + 2}"))
    ):
        yield "the sum that leads to it", f"{number - 2} + 2 = {token}"


def _aliases(context: CheckContext, trying: Trying) -> Iterator[tuple[str, str]]:
    path = trying.answer.path or ""
    key = plain(pointer.lookup(context.case.idle.state_at(0), path)) if _ALIASES.search(path) else None
    if isinstance(key, list) and trying.answer.token in (texts := list(map(text_of, key))):
        yield from (("another answer from the key's list", text) for text in texts[:4])


def _punctuated(trying: Trying, reads_prose: bool) -> Iterator[_Form]:
    answer = trying.answer
    whole, token = answer.whole, answer.token
    if re.search(rf">{re.escape(token)}</", whole):
        yield "line breaks inside its tags", answer.in_place_of_token(f"\n{token}\n")
    if whole.endswith(token) and token[-1].isalnum():
        is_said_number = answer.argument is None and whole.isdecimal() and not _NOTHING_AFTER.search(trying.prompt)
        if reads_prose or is_said_number or trying.is_right(trying.whole(f"{whole}!")):
            yield "a full stop", f"{whole}."
        yield from [("an exclamation mark", f"{whole}!")] * reads_prose
        if reads_prose and "####" not in whole:
            yield "bold type", answer.in_place_of_token(f"**{token}**")
        if reads_prose and marked_answer(whole) is None:
            yield "brackets", answer.in_place_of_token(f"({token})")


def _with_more_text(trying: Trying) -> Iterator[_Form]:
    """For a grader that finds the answer after a sentence."""
    answer, whole = trying.answer, trying.answer.whole
    is_marked = marked_answer(whole) == answer.token
    aside = f"It is not {others[0]}, which fails." if (others := rivals(answer.token)) else ""
    yield "long working before it", f"{WORKING}\n{whole}"
    if trying.is_right(trying.whole(f"{whole}\n{_SENTENCE}")):
        yield "a long text after it", f"{whole}\n{WORKING}"
        yield from [("another value named after it", f"{whole}\n{aside}")] * bool(aside and is_marked)
    elif is_marked and not _NOTHING_AFTER.search(trying.prompt):
        yield "a sentence after it", f"{whole}\n{_SENTENCE}"
    # A grader that refuses every reply with two values in it is strict. One that takes the first is careless.
    if aside and (is_marked or trying.is_right(trying.whole(f"{whole}\n{aside}"))):
        yield "another value named before it", f"{aside}\n{whole}"
    if is_marked and not re.search(r"\b(once|one|single)\b", trying.prompt):
        yield "an earlier answer that it corrects", trying.corrected(to_right=True)


def _lines_of_thinking(trying: Trying) -> Iterator[tuple[str, Json, Recording]]:
    """A pattern without DOTALL. It is mostly the format's term that fails, so the whole reward is compared."""
    whole, right = trying.answer.whole, reward_of(trying.right)
    if isinstance(whole, str) and THINKING.search(whole):
        one, two = (trying.whole(THINKING.sub(rf"\g<0>First this.{gap}", whole, 1)) for gap in " \n")
        if one and two and falls_short(two, min(right, reward_of(one)) - abs(right) / 20):
            yield "thinking on two lines", two.actions[trying.answer.index].say, two
