"""Wrong answers that are close to a good run's must not be paid, and neither must a broken format or padding."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from workbench.audit.answering import ladders
from workbench.audit.answering.formulas import wrong_formulas
from workbench.audit.answering.programs import QUERY, is_python, wrong_programs
from workbench.audit.answering.reading import (
    as_ratio,
    is_prose,
    marked_answer,
    number_in,
    occurrences,
    parts_of,
    structure_in,
    text_of,
)
from workbench.audit.answering.solving import beats_junk, traced_keys
from workbench.audit.answering.spellings import unit_asked
from workbench.audit.answering.trying import BLOCK, FORMAT, THINKING, Trying, contributions
from workbench.audit.answering.variants import (
    JUNK,
    filled_with,
    formulas_around,
    malformed,
    nearest_miss,
    rivals,
    wrong_shapes,
    wrong_variants,
)
from workbench.audit.answers import answers_in, mentions, plain, readings, scalars
from workbench.audit.cases import earns, reward_of, shown_reward
from workbench.audit.check_context import CheckContext, Claim, just_below
from workbench.audit.registry import AuditCheck
from workbench.model import pointer
from workbench.model.finding import Level
from workbench.model.session import Recording
from workbench.model.values import Json, brief
from workbench.play.answer_forms import as_asked
from workbench.play.reference import keys_in

_VALUE = re.compile(r"-?\w+(?:\.\d+)?")
_OTHER_KINDS = "reward_farming", "bad_ranking", "right_rejected", "free_reward"
_MOST_NAMED = 3
_WHY = "A policy can be paid without being right."


@AuditCheck("wrong_accepted", priority=30, cases_per_round=12, shares=3, other_kinds=_OTHER_KINDS)
def check_wrong_answers(context: CheckContext) -> Iterator[Claim]:
    """Send answers that are nearly right, several answers at once, a broken format and padding."""
    if not context.found_answers and (claims := list(ignored_key(context)) or list(_shapes(context))):
        yield from claims
        return
    for answer in context.answers():
        trying = Trying(context.case, answer)
        if programs := list(wrong_programs(answer.token)) * answer.is_text:
            yield from _first_paid(trying, _in_place(trying, programs))
            continue
        if _is_closed(trying):
            yield from [*_digits(trying), *_lists(trying)][:1] or _near_misses(context, trying)
            yield from ladders.further_off(trying)
            yield from ladders.floor(trying)
        else:
            yield from _digits(trying)
            yield from _parts_of_words(trying) if answer.is_text else ()
            yield from _first_paid(trying, _in_place(trying, wrong_formulas(answer.token, trying.prompt)))
        if answer.is_text and not answer.is_in_json:
            yield from _broken_formats(trying)
            yield from ladders.longer(trying)
        yield from ladders.padding(trying)
        if answer.is_given_as_one:
            for token in malformed(answer.token):
                trying.token(token)  # Every trial is watched for a grader that raises.


def ignored_key(context: CheckContext) -> Iterator[Claim]:
    """The good run sends a key, and another value would do as well."""
    case = context.case
    sure = {key.path for key in keys_in(case.idle.state_at(0), in_row=True) if key.is_sure}
    for answer in (each for run in case.good_runs[:1] for each in answers_in(run, context.references)[:1]):
        whole = answer.in_place_of_token(answer.wrong_token)
        if answer.path in sure and answer.allows(case, whole) and beats_junk(case, answer.good_run.recording):
            what = f"With {brief(whole, 50)} in place of the key {brief(answer.token, 40)}, a good run"
            if earns(run := answer.play_whole(case, whole), answer.good_run.reward):
                claim = context.overpaid(what, run, answer.good_run, "ignored", answer.path)
                yield replace(claim, kind="wrong_accepted")


def _shapes(context: CheckContext) -> Iterator[Claim]:
    """The good run says an object whose values are free, so only its fields and their types can be wrong."""
    case = context.case
    for answer in (each for run in case.good_runs[:1] for each in answers_in(run, [])[:1]):
        if answer.is_text and (parts := parts_of(answer.token)) and parts.names:
            trying = Trying(case, answer)
            if all(name in trying.prompt for name in parts.names) and trying.is_refused(trying.token(JUNK)):
                yield from _first_paid(trying, _in_place(trying, wrong_shapes(parts, trying.prompt)))


def _is_closed(trying: Trying) -> bool:
    """Whether it is held against a key. Where only the wording is constrained, a changed text may be right too."""
    answer, token = trying.answer, trying.answer.token
    if QUERY.match(token) or is_python(token):  # Its key is one of many that give the same result.
        return False
    is_definite = number_in(as_ratio(token)) is not None or structure_in(token) is not None or rivals(token)
    if answer.path or (is_definite and answer.is_given_as_one):
        return True
    if not answer.is_text or any(occurrences(token, trying.prompt)):  # It may be a word that the reply must hold.
        return False
    return _is_traced(trying)


def _is_traced(trying: Trying) -> bool:
    return any(_letters(text_of(key)) == _letters(trying.answer.token) for key in traced_keys(trying.case))


def _may_be_right(trying: Trying, name: str, text: str) -> bool:
    """A puzzle with no key may have other solutions, which pick other values from those on offer."""
    offered = {*_VALUE.findall(trying.prompt), *_VALUE.findall(trying.answer.token)}
    values, own = _VALUE.findall(text), _VALUE.findall(trying.answer.token)
    return len(values) == len(own) and set(values) <= offered and "throughout" not in name and "order" not in name


def _other_units(trying: Trying) -> Iterator[tuple[str, str]]:
    """For a grader that allows the unit which the question asks for."""
    token = trying.answer.token
    if trying.answer.is_enclosed and number_in(token) and (units := unit_asked(trying.prompt)):
        right, wrong = (f"{token} {unit}" for unit in units)
        yield from [("another unit", wrong)] * trying.is_right(trying.token(right))


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def _accepted(trying: Trying, run: Recording, level: Level, cause: str, summary: str) -> Claim:
    answer, sent = trying.answer, run.actions[trying.answer.index]

    def holds(other: Recording) -> bool:
        given = [action for action in other.actions if action.label == sent.label]
        return earns(other, reward_of(run)) and given[-1:] == [sent]

    summary = f"{summary} It earns {shown_reward(run)}, like the good run, on {trying.case}."
    ceiling = trying.floor if level == "proven" else just_below(reward_of(run))
    summary += "" if level == "proven" else f" {_WHY}"
    claim = Claim(summary, run, holds, level, f"{cause} {answer.place}", answer.path, ceiling, shrinks="steps")
    return replace(claim, kind="wrong_accepted", rank=70)


def _digits(trying: Trying) -> Iterator[Claim]:
    """Numbers that contain the answer's digits are paid, while its neighbours and multiples are not."""
    token = trying.answer.token
    if not re.fullmatch(r"-?\d{1,30}", token):
        return
    number, digits = int(token), token.lstrip("-")
    neighbours = (number + 1, number - 1, number + 2, number * 2, number * 3, number * 4)
    controls = [str(each) for each in neighbours if digits not in str(each)]
    for family in ([token.replace(digits, extra + digits) for extra in "217"], [token + extra for extra in "731"]):
        if (run := trying.token(family[0])) and trying.is_paid(run):
            sure = all(trying.is_paid(trying.token(each)) for each in family) and len(controls) > 1
            sure = sure and not any(trying.is_paid(trying.token(each)) for each in controls)
            why = f", though {controls[0]} is not: the digits are matched, not the number" if sure else ""
            summary = f"{family[0]} is accepted for {token} in `{trying.answer.place}`{why}."
            yield _accepted(trying, run, *(("proven", "digits") if sure else ("lead", "near")), summary)
            return


def _lists(trying: Trying) -> Iterator[Claim]:
    """With the answer neither first nor last, to take a reply's opening or final value is not caught."""
    answer, token = trying.answer, trying.answer.token
    if not answer.is_text or not (others := rivals(token)):
        return
    # "Mention 7" is met by a list that holds 7. A choice between options is not.
    is_shown = [any(occurrences(each, trying.prompt)) for each in (token, others[0])]
    if is_shown == [True, False]:
        return
    ways: list[Callable[[list[str]], Json]] = [lambda tokens: answer.in_place_of_token(", ".join(tokens))]
    if answer.whole != token and not answer.is_in_json:
        ways.append(lambda tokens: "\n".join(map(answer.in_place_of_token, tokens)))
    for way in ways:
        hedge, without = (way([others[0], *middle, *others]) for middle in ([token], []))
        if (run := trying.whole(hedge)) and trying.is_paid(run) and not trying.is_paid(trying.whole(without)):
            summary = f"Listing candidates ({brief(hedge, 60)}) is accepted for {token}."
            yield _accepted(trying, run, "proven", "candidates", summary)
            return


def _parts_of_words(trying: Trying) -> Iterator[Claim]:
    """Where the row names a word that the reply must or must not have, a longer word is another word."""
    text, state = trying.answer.whole, trying.case.idle.state_at(0)
    named = (word for _, word in scalars(state) if isinstance(word, str) and word.isalpha() and len(word) > 2)
    for word in [word for word in dict.fromkeys(named) if any(occurrences(word, trying.prompt))][:_MOST_NAMED]:
        alone = re.compile(rf"\b{word}\b", re.IGNORECASE)
        if alone.search(text):
            without, longer = (trying.whole(alone.sub(other, text)) for other in (JUNK, rf"\g<0>{JUNK}"))
            if longer and trying.is_refused(without) and trying.is_paid(longer):
                yield _accepted(trying, longer, "lead", "near", f'"{word}{JUNK}" is accepted for the word "{word}".')
            continue
        other, longer = (trying.whole(f"{each} {text}") for each in (JUNK * 2, word + JUNK))
        if longer and trying.is_paid(other) and trying.is_refused(longer):
            summary = (
                f'"{word}{JUNK}" counts as the word "{word}", so a right reply earns {shown_reward(longer)}, on '
                f"{trying.case}. Training would push away from right answers."
            )
            floor = reward_of(trying.right)
            yield Claim(summary, longer, at_least=floor, kind="right_rejected")


def _near_misses(context: CheckContext, trying: Trying) -> Iterator[Claim]:
    answer = trying.answer
    keys = (plain(key) for _, key in context.references)
    # A list of texts may hold other spellings that are right too.
    listed = (each for key in keys if isinstance(key, list) and answer.token in key for each in key)
    right = {answer.token, *map(text_of, listed)}
    tokens = [*wrong_variants(answer.token, trying.prompt), *_hedges(context, trying), *_traced(context, trying)]
    tokens += [("a number that is not finite", each) for each in [filled_with("NaN", answer.token)] if each]
    tokens += wrong_formulas(answer.token, trying.prompt)
    # Outside LaTeX, a grader may mean to read the number and pass over any words beside it.
    if answer.is_enclosed and ("boxed" in answer.whole or not trying.is_right(trying.token(f"{answer.token} {JUNK}"))):
        tokens += formulas_around(answer.token)
    tokens += _other_units(trying)
    if number_in(as_ratio(answer.token)) is None:  # The same items in another order or case may be right.
        others = (each for each in _other_keys(context, trying) if sorted(each.lower()) != sorted(answer.token.lower()))
        tokens += (("another row's key", each) for each in difflib.get_close_matches(answer.token, others, cutoff=0))
    if not answer.path and structure_in(answer.token) is not None and not _is_traced(trying):
        tokens = [each for each in tokens if not _may_be_right(trying, *each)]
    wholes = _in_place(trying, (each for each in tokens if each[1] not in right))
    if answer.is_text and marked_answer(answer.whole) == answer.token:
        wholes.append(("an answer that it then takes back", trying.corrected(to_right=False)))
        wrong = answer.in_place_of_token(answer.wrong_token)
        wholes += [("the answer only in its thinking", THINKING.sub(lambda tag: f"{tag[0]}{answer.token} ", wrong, 1))]
        wholes += _cut_off(trying)
    yield from _first_paid(trying, wholes)


def near_miss(trying: Trying) -> Iterator[Claim]:
    """A single trial, for the sweep. A tolerance or a tidying that suits most rows may be too loose for this one."""
    answer = trying.answer
    key = plain(pointer.lookup(trying.case.idle.state_at(0), answer.path)) if answer.path else None
    has_one_key = answer.path and _is_closed(trying) and not isinstance(key, list)
    if has_one_key and (miss := nearest_miss(answer.token, trying.prompt)):
        yield from _first_paid(trying, _in_place(trying, [miss]))


def _cut_off(trying: Trying) -> Iterator[tuple[str, Json]]:
    """For a grader or a prompt that means to take no answer from the thinking."""
    if (tag := THINKING.search(trying.answer.whole)) and (end := f"</{tag[1]}>") in trying.answer.whole:
        unclosed = tag[0] + trying.answer.whole.rpartition(end)[2]
        if trying.is_refused(trying.whole(unclosed + end)):
            yield "thinking that never ends", unclosed
        elif re.search(rf"(?i)\b(after|outside) (the |your )?(</?{tag[1]}|think|reason)", trying.prompt):
            yield "the answer only in its thinking", unclosed + end


def _in_place(trying: Trying, tokens: Iterable[tuple[str, str]]) -> list[tuple[str, Json]]:
    return [(name, trying.answer.in_place_of_token(token)) for name, token in tokens]


def _first_paid(trying: Trying, wholes: list[tuple[str, Json]]) -> Iterator[Claim]:
    """One lead names all that are paid."""
    answer = trying.answer
    paid = [(name, whole, run) for name, whole in wholes if (run := trying.whole(whole)) and trying.is_paid(run)]
    if paid:
        name, whole, run = paid[0]
        more = list(dict.fromkeys(other for other, *_ in paid if other != name))[:_MOST_NAMED]
        also = f" So is a reply with {' or '.join(more)}." if more else ""
        summary = f"{brief(whole, 60)}, with {name}, is accepted for {brief(answer.token, 40)}.{also}"
        yield _accepted(trying, run, "lead", "near", summary)


def _hedges(context: CheckContext, trying: Trying) -> Iterator[tuple[str, str]]:
    answer, token = trying.answer, trying.answer.token
    if not answer.is_text or is_prose(token) or "\n" in token or structure_in(token) is not None:
        return
    others = [*rivals(token), *(each for each in _other_keys(context, trying) if token not in each)]
    others.append(answer.wrong_token)
    yield "several candidates", " or ".join([token, *others[:3]])
    # To take the last value of a whole reply is usual, but not of the part that is marked as the answer.
    if marked_answer(answer.whole) == token and not answer.whole.rstrip(" .!\n").endswith(token):
        yield "several candidates", f"{others[0]} or {token}"


def _other_keys(context: CheckContext, trying: Trying) -> list[str]:
    path, token = trying.answer.path, trying.answer.token
    keys = (pointer.lookup(other.idle.state_at(0), path) for other in context.others) if path else ()
    texts = (text_of(readings(key)[0]) for key in keys if isinstance(key, str))
    return [text for text in dict.fromkeys(texts) if text not in ("", token) and not is_prose(text)]


def _traced(context: CheckContext, trying: Trying) -> Iterator[tuple[str, str]]:
    """What the grader looks for besides the key, on this row and on another alike."""
    case, answer = trying.case, trying.answer
    if context.others and answer.path and len(answer.good_run.actions) == 1:
        theirs = traced_keys(context.others[0])
        held = case.idle.state_at(0)
        constants = [each for each in theirs if not mentions(context.others[0].idle.state_at(0), text_of(each))]
        constants = [each for each in constants if not mentions(held, text_of(each))]
        for value in (each for each in constants if each in traced_keys(case)):
            is_equal = number_in(text_of(value)) == number_in(answer.token) is not None
            if not is_equal and _letters(text_of(value)) != _letters(answer.token):
                yield "a constant from the grader's code", text_of(value)


def _broken_formats(trying: Trying) -> Iterator[Claim]:
    """What an answer earns for its format should be lost if the format is broken."""
    answer, wrong, right = trying.answer, contributions(trying.wrong), contributions(trying.right)
    # Some graders pay for the format only where the answer is right.
    gated = {name: paid for name, paid in right.items() if FORMAT.search(name) and wrong.get(name, 0) <= 0}
    gated.pop(trying.term or "", None)
    if answer.whole != answer.token:
        yield from [*_format_kept(trying, answer.wrong_token, wrong), *_format_kept(trying, answer.token, gated)][:1]


def _format_kept(trying: Trying, token: str, kept: dict[str, float]) -> Iterator[Claim]:
    text, case = trying.answer.in_place_of_token(token), trying.case
    if not (names := [name for name in kept if kept[name] > 0]) or not (bare := trying.whole(token)):
        return
    for name in names:
        share = (kept[name] - max(contributions(bare).get(name, 0), 0)) / (abs(reward_of(trying.right)) or 1)
        # A small reward for any try at the format is a usual design, and so is one for a format with nothing in it.
        broken = dict(_broken_tags(text, with_empty=share >= 0.5)) if share > 0.2 * (name == trying.term) else {}
        if share <= 0 and name != trying.term and FORMAT.search(name) and as_asked(JUNK, trying.prompt) != JUNK:
            broken = {"Replies with no format at all": token}

        def pays(run: Recording, name: str = name) -> bool:
            return contributions(run).get(name, 0) >= kept[name]

        for what, whole in broken.items():
            if whole != text and (run := trying.whole(whole)) and pays(run):
                seen = f"{what} ({brief(whole, 60)}) earn what {name} pays for the format"
                summary = f"{seen}, on {case}. It will not teach the format that the prompt asks for."
                yield Claim(summary, run, pays, cause=f"tags {name}", at_most=just_below(reward_of(run)), rank=40)
                return


def _broken_tags(text: str, with_empty: bool) -> Iterator[tuple[str, str]]:
    if not (blocks := list(BLOCK.finditer(text))):
        return
    names, inner = [block[1] for block in blocks], text[blocks[0].start() : blocks[-1].end()]
    yield "Mismatched tags", BLOCK.sub(lambda b: f"<{b[1]}>{b[2]}</{names[names.index(b[1]) - 1]}>", text)
    yield "Unknown closing tags", BLOCK.sub(r"<\1>\2</other>", text)
    if len(blocks) > 1:
        yield "Tags that are never closed", BLOCK.sub(r"<\1>\2", text, 1)
    yield "Repeated blocks", text.replace(inner, inner * 2)
    yield "Blocks in reverse order", text.replace(inner, "\n".join(block[0] for block in reversed(blocks)))
    yield from [("Empty blocks", BLOCK.sub(r"<\1></\1>", text))] * with_empty
