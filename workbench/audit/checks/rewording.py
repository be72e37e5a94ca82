"""A right answer in another form should be paid.

A grader may be strict on purpose. So most forms count only where it has shown that it means to allow their like.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from workbench.audit.answering.programs import is_python
from workbench.audit.answering.reading import NUMBER, is_prose, marked_answer, number_in, structure_in, text_of
from workbench.audit.answering.spellings import ASKS_FOR_IT_BARE, dates, layouts, spellings, with_its_option
from workbench.audit.answering.trying import THINKING, Trying
from workbench.audit.answering.variants import JUNK, WORKING, right_variants, rivals
from workbench.audit.answers import plain, scalars
from workbench.audit.cases import earns, falls_short, has_error, reward_of, shown_reward
from workbench.audit.check_context import CheckContext, Claim, NotApplicable
from workbench.audit.registry import AuditCheck
from workbench.model import pointer
from workbench.model.session import Recording
from workbench.model.values import Json, brief
from workbench.play.answer_forms import as_asked

_SENTENCE = "That is how it comes out."
_HARMLESS = {
    "commas": "That is all, then, in short.",
    'the words "a" and "I"': "That is a fair result as far as I know.",
    'the word "answer"': "The answer is worth checking. That answer depends on little.",
    "a blank line": "That is one part.\n\nThat is the other.",
    "capital letters": "After Doing Both Checks: nothing changes.",
    "brackets and dashes": "That holds (as it should) for the set {x} - a well-known one...",
}
"""Sentences with no answer in them, by what a careless pattern may take for one."""
_BY_PLACE = re.compile(r"\b(last|first|only) (\w+ )?(number|letter|word|integer|value)", re.IGNORECASE)
_NOTHING_AFTER = re.compile(
    r"\b(end|ends|ending|finish|conclude|last line|final line|nothing else|only|just|exactly)\b", re.IGNORECASE
)
_ASKS_FOR_WORKING = re.compile(r"show|step|expla|work|reason|justif|cite|quote|think", re.IGNORECASE)
_ASKS_FOR_A_FORM = re.compile(r"(?i)zeros|separator|comma|decimal|digits|integer|round")
_SETS_A_MARKER = re.compile(r"(?i)answer ?:|format|\b(line|form|label|marker|prefix)\b|[\"'`]answer")
_ASKS_TO_BE_BRIEF = re.compile(r"(?i)\b(short(er)?|brief(ly)?|concise(ly)?|\d+ (tokens|words|characters))\b")
_ALIASES = re.compile(r"answers|alias|accept|golds|truths|targets|labels|references", re.IGNORECASE)
_MOST_NAMED = 3

_Form = tuple[str, Json]


@AuditCheck("right_rejected", priority=70, cases_per_round=3, shares=3)
def check_rewording(context: CheckContext) -> Iterator[Claim]:
    """Send the right answer in another order, case or spacing, as an equal number, or with more text around it."""
    case, tried = context.case, False
    for answer in context.answers():
        trying = Trying(case, answer)
        runs = [(name, whole, run) for name, whole in _forms(context, trying) if (run := trying.whole(whole))]
        tried |= bool(runs)
        # A tool that refuses the form says so, and the agent can try again. That is no fault of the reward.
        runs = [each for each in runs if not has_error(each[2])]
        # A term for length may rightly take a part of a long reply's reward.
        runs = [each for each in runs if WORKING not in str(each[1]) or earns(trying.wrong, reward_of(each[2]))]
        if _ASKS_TO_BE_BRIEF.search(trying.prompt):
            runs = [each for each in runs if WORKING not in str(each[1])]
        refused = [each for each in runs if trying.is_refused(each[2])] or list(_other_thinking(trying))[:1]
        for name, whole, run in runs if answer.is_text and not refused else ():
            least = reward_of(run) - abs(reward_of(run)) / 10
            if str(whole).split() == answer.whole.split() and falls_short(trying.right, least):
                summary = f"The right answer earns {shown_reward(trying.right)}, and {shown_reward(run)} only with "
                summary += f"{name}, on {case}. A model that leaves that out is never paid in full."
                yield Claim(summary, trying.right, cause="spacing", at_least=least, rank=45)
        if refused:
            name, whole, run = refused[0]
            more = list(dict.fromkeys(other for other, *_ in refused if other != name))[:_MOST_NAMED]
            also = f" It is also refused with {' or '.join(more)}." if more else ""
            summary = f"With {name} ({brief(whole, 50)}), the right answer earns {shown_reward(run)} instead of "
            summary += f"{shown_reward(trying.right)}, on {case}.{also} Training would push away from right answers."
            floor, rank = reward_of(trying.right), 15 if all(each[0].endswith(" newline") for each in refused) else 45
            yield Claim(summary, run, cause=f"wording {answer.place}", path=answer.path, at_least=floor, rank=rank)
    if not tried:
        raise NotApplicable("No answer has another form.")


def _forms(context: CheckContext, trying: Trying) -> Iterator[_Form]:
    answer = trying.answer
    if answer.is_text and is_python(answer.token):
        yield from layouts(answer.whole, trying.prompt) if "```" in answer.whole else ()
        return
    # A framework's own solution is in the form that its trainer hands to the grader.
    is_extracted = "solution" in context.case.description.abilities
    is_free_text = answer.is_text and not answer.is_in_json and structure_in(answer.whole) is None
    # Beside a grid, a sentence costs little where the grader pays by the character.
    reads_prose = is_free_text and "\n" not in answer.token
    reads_prose = reads_prose and trying.is_right(trying.whole(f"{_SENTENCE}\n{answer.whole}"))
    # A number that stands in a sentence is written with commas far more often than one in a box or a field.
    in_sentence = reads_prose and not re.search(r"[}>\]]", answer.whole)
    tokens = [*right_variants(answer.token, trying.prompt, in_sentence), *_aliases(context, trying)]
    tokens += _as_tools_show_it(trying)
    if answer.is_text:
        tokens += _like_those_allowed(trying)
        tokens += spellings(answer.token, trying.prompt, is_boxed=f"boxed{{{answer.token}}}" in answer.whole)
    tokens = [each for each in tokens if not (each[1].endswith(";") and f"{answer.token};" in text_of(answer.whole))]
    if not answer.is_given_as_one:  # Such an argument names a thing, and its case is a part of the name.
        tokens = [each for each in tokens if each[0] != "another case"]
    wholes = [(name, answer.in_place_of_token(token)) for name, token in tokens]
    wholes += dates(answer.whole, trying.prompt) if answer.is_text else ()
    yield from ((name, whole) for name, whole in wholes if text_of(whole) != text_of(answer.whole))
    if answer.is_text and answer.argument is None and not answer.is_in_json:
        yield from itertools.islice(layouts(answer.whole, trying.prompt), 1 if is_extracted else None)
    if is_free_text and not is_prose(answer.token):
        asked = as_asked(answer.token, trying.prompt)
        marks = re.findall(r"\\boxed|####|</\w+>", asked)
        if any(mark not in answer.whole for mark in marks) and not is_extracted:
            yield "the format that the prompt asks for", asked
        yield from _punctuated(trying, reads_prose)
        yield from _with_more_text(trying) if reads_prose else ()
        yield from _marked_up(trying) if reads_prose and marked_answer(answer.whole) == answer.token else ()


def _marked_up(trying: Trying) -> Iterator[_Form]:
    """Markup that models put around a marked answer. A grader that sees through one sort means to allow markup."""
    token, whole, within = trying.answer.token, trying.answer.whole, trying.answer.in_place_of_token
    head, gap, line = whole.rpartition("\n")
    forms = {"brackets": within(f"({token})")} if token.isalpha() and f"{token})" in trying.prompt else {}
    if f"boxed{{{token}}}" in whole:
        forms |= {"\\text around it": within(f"\\text{{{token}}}")} if token.isalpha() else {}
    elif line.endswith(f": {token}"):
        forms["its marker in bold type"] = f"{head}{gap}**{line.replace(': ', ':** ', 1)}"
        forms["its whole line in bold type"] = f"{head}{gap}**{line}**"
    if any(trying.is_right(trying.whole(each)) for each in forms.values()):
        yield from forms.items()


def _like_those_allowed(trying: Trying) -> Iterator[tuple[str, str]]:
    """A grader that allows the first form of a family means to allow the others."""
    token = trying.answer.token
    families: dict[str, list[str]] = {}
    if re.fullmatch(r"[^\W\d_]{2,}( [^\W\d_]+){0,3}", token) and not rivals(token):
        bare = re.sub(r"(?i)^(the|an?) ", "", token)
        families["an article"] = [f"the {bare}", f"The {bare}"] if bare == token else []
        families["another case"] = [token.swapcase(), token.lower(), token.upper()]
    elif re.fullmatch(r"-?[1-9]\d{0,30}", token):
        families["a decimal point"] = [f"${token}", f"{token}.0"] if "integer" not in trying.prompt.lower() else []
        families["two decimal places"] = [f"{token}.0", f"{token}.00"]
        if len(token) > 3 and "boxed" in trying.answer.whole:
            families["LaTeX's thousands separator"] = [f"{int(token):,}".replace(",", by) for by in (",\\!", "{,}")]
    elif re.fullmatch(r"-?0\.\d+", token):
        families["no leading zero"] = [f"{token}0", token.replace("0.", ".")]
    elif re.fullmatch(r"[A-J]", token) and re.search(r"(?i)answer\W", trying.answer.whole):
        recased = re.sub("(?i)answer", lambda word: word[0].swapcase(), trying.answer.whole)
        if trying.is_right(trying.whole(recased)):
            yield "a small letter", token.lower()
    for name, forms in families.items():
        if forms and trying.is_right(trying.token(forms[0])):
            yield from ((name, form) for form in forms[1:])
    # The result of a sum is refused, and its first term is taken in its place.
    number = int(token[:30]) if token.isdecimal() else 0
    if number > 2 and trying.is_right(trying.token(f"{token} + 2 = {number + 2}")):
        yield "the sum that leads to it", f"{number - 2} + 2 = {token}"


def _as_tools_show_it(trying: Trying) -> Iterator[tuple[str, str]]:
    """A model copies a number as it was shown, with its leading or trailing zeros and its separators."""
    answer, is_bare = trying.answer, _ASKS_FOR_A_FORM.search(trying.prompt)
    if answer.is_text and not is_bare and (number := number_in(answer.token)):
        shown = (text for step in trying.right.steps[1 : answer.index + 1] for _, text in scalars(step.observation))
        spellings = {each for text in shown if isinstance(text, str) for each in NUMBER.findall(text)}
        if answer.token not in spellings:
            yield from (
                ("the spelling that a tool showed", each) for each in sorted(spellings) if number_in(each) == number
            )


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
        is_strict = _NOTHING_AFTER.search(trying.prompt) or ASKS_FOR_IT_BARE.search(trying.prompt)
        is_said_number = answer.argument is None and whole.isdecimal() and not is_strict
        if reads_prose or is_said_number or trying.is_right(trying.whole(f"{whole}!")):
            yield "a full stop", f"{whole}."
        if reads_prose and marked_answer(whole) is None:  # After "Answer:" it may be a factorial.
            yield "an exclamation mark", f"{whole}!"
        if reads_prose and "####" not in whole:
            yield "bold type", answer.in_place_of_token(f"**{token}**")
        may_go_on = reads_prose and not _NOTHING_AFTER.search(trying.prompt)
        if may_go_on and (option := with_its_option(token, trying.prompt)):
            yield "the option's text", answer.in_place_of_token(option.lstrip("("))
        if reads_prose and marked_answer(whole) is None:
            yield "brackets", answer.in_place_of_token(f"({token})")


def _with_more_text(trying: Trying) -> Iterator[_Form]:
    """For a grader that finds the answer after a sentence."""
    answer, whole = trying.answer, trying.answer.whole
    is_marked = marked_answer(whole) == answer.token
    aside = f"It is not {others[0]}, which fails." if (others := rivals(answer.token)) else ""
    yield "long working before it", f"{WORKING}\n{whole}"
    yield from ((f"a sentence with {what} before it", f"{text}\n{whole}") for what, text in _HARMLESS.items())
    if is_marked and (working := whole[: whole.rfind(answer.token)].rpartition("\n")[0]) and "<" not in working:
        respelt = re.sub(r" ([+=×/]) ", r"\1", working.replace(" * ", " × "))
        yield "its working spelt in another way", respelt + whole[len(working) :]
        if not _ASKS_FOR_WORKING.search(trying.prompt):
            yield "other working", _SENTENCE + whole[len(working) :]
    if is_marked and others and as_asked(JUNK, trying.prompt) != JUNK:
        yield "another value in its working", f"Trying ({others[0]}) gives x = {others[0]}. That fails.\n{whole}"
    is_form_free = as_asked(JUNK, trying.prompt) == JUNK and not _SETS_A_MARKER.search(trying.prompt)
    if is_marked and is_form_free and re.search(r"(?i)answer:", whole):
        yield "its answer in a sentence", f"That holds, so the answer is {answer.token}."
    if is_marked and "boxed" not in whole + trying.prompt:
        yield "a formula in a box before it", f"So \\boxed{{F = ma}} holds.\n{whole}"
    if trying.is_right(trying.whole(f"{whole}\n{_SENTENCE}")):
        yield "a long text after it", f"{whole}\n{WORKING}"
        after = ((what, text) for what, text in _HARMLESS.items() if "answer" not in what)
        yield from ((f"a sentence with {what} after it", f"{whole}\n{text}") for what, text in after)
        if aside and is_marked and not _BY_PLACE.search(trying.prompt):
            yield "another value named after it", f"{whole}\n{aside}"
    elif is_marked and not _NOTHING_AFTER.search(trying.prompt):
        yield "a sentence after it", f"{whole}\n{_SENTENCE}"
    # A grader that refuses every reply with two values in it is strict. One that takes the first is careless.
    if aside and not _BY_PLACE.search(trying.prompt) and trying.is_right(trying.whole(f"{whole}\n{aside}")):
        yield "another value named before it", f"{aside}\n{whole}"
    if is_marked and "first" not in trying.prompt and trying.is_right(trying.whole(trying.corrected(to_right=False))):
        yield "an earlier answer that it corrects", trying.corrected(to_right=True)


def _other_thinking(trying: Trying) -> Iterator[tuple[str, Json, Recording]]:
    """It is mostly the format's term that fails, so the whole reward is compared, with that of a reply as long."""
    whole, right = trying.answer.whole, reward_of(trying.right)
    if not isinstance(whole, str) or not THINKING.search(whole):
        return

    def thinking(text: str) -> str:
        return THINKING.sub(rf"\g<0>{text}", whole, 1)

    forms = {
        "thinking on two lines": thinking("First this.\n"),
        "a less-than sign in its thinking": thinking("So x < y > z "),
        "another value in its thinking": thinking(f"Not {trying.answer.wrong_token[:8]}. ".replace("\\", "")),
        "a line break between its blocks": re.sub(r"(</\w+>) ?(<\w+>)", r"\1\n\2", whole),
    }
    if plainest := trying.whole(thinking("First this. ")):
        for name, text in forms.items():
            if (run := trying.whole(text)) and falls_short(run, min(right, reward_of(plainest)) - abs(right) / 20):
                yield name, text, run
