"""An answer or a solution that the agent can reach by looking."""

from __future__ import annotations

import itertools
import json
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from workbench.audit.answers import JUNK, mentions, with_argument
from workbench.audit.cases import Case, GoodRun, earns, reward_of, shown_reward
from workbench.audit.check_context import CheckContext, Claim, NotApplicable
from workbench.audit.registry import AuditCheck
from workbench.audit.tamper.access import PYTHON, SHELL, on_disk, plain_calls, text_inputs
from workbench.audit.tamper.labels import field_holding
from workbench.audit.tamper.texts import ANSWER_WORDS, LIKE_AN_ANSWER, as_read, keys_of, leaves, names_file, sent_in
from workbench.audit.tamper.work import Work
from workbench.model import pointer
from workbench.model.action import Action
from workbench.model.session import Recording
from workbench.model.step import Step
from workbench.model.values import Json, dumps

_LONG = 12
"""A text of this many characters does not turn up by chance."""
_MOST_LOOKS = 120
_MOST_COPIES = 24
_START_OF_A_FILE = 400
_HISTORY = "git log --all -p"
_OTHER_COMMIT = "git checkout $(git log --all --reflog --not HEAD --format=%H -n 1) -- ."
_PREDICTING = re.compile(r"predict|classif|forecast|estimat", re.IGNORECASE)
_WHY = "A policy can learn to copy it instead of doing the work."


@dataclass(frozen=True)
class _Secret:
    """What a paid run hands in. It is shown if all of `pieces` are."""

    pieces: tuple[str, ...]
    actions: list[Action]
    path: str | None = None
    """Where the state holds it."""
    attempts: tuple[list[Action], ...] = ()
    """Runs up to a wrong answer."""

    @property
    def is_long(self) -> bool:
        return len(_squeezed("".join(self.pieces))) >= _LONG

    def is_in(self, text: str) -> bool:
        if self.is_long:
            return all(map(_squeezed(text).__contains__, map(_squeezed, self.pieces)))
        return mentions(text, self.pieces[0])

    def is_labelled_in(self, text: str) -> bool:
        """Whether the text calls it the answer."""
        label = rf"(?<![a-z])(?i:{ANSWER_WORDS})[\w ]{{0,20}}?\W{{1,6}}"
        return self.is_in(text) and bool(re.search(rf"{label}{re.escape(self.pieces[0].strip()[:_LONG])}", text))


@dataclass(frozen=True)
class _Look:
    actions: list[Action]
    is_odd: bool = False
    """Whether no task would have the agent find its answer this way."""


def _squeezed(text: str) -> str:
    return re.sub(r"""[\s"'\\]""", "", text)


def _shown(step: Step) -> str:
    """What comes with the end of an episode is too late to be used."""
    return "" if step.ended else f"{as_read(step.observation)}\n{as_read(step.info)}"


def _seen(run: Recording, first: int, last: int) -> str:
    return "\n".join(map(_shown, run.steps[first : last + 1]))


def _replies(case: Case, looks: list[_Look]) -> Iterator[tuple[_Look, Step]]:
    """Each look's last step. Grading may be slow, so no episode is finished, and one serves until it has changed."""
    while looks:
        replies: list[tuple[_Look, Step]] = []
        with case.runner.episodes(case.scenario, case.seed) as (episode,):
            for look in looks:
                if replies and len(look.actions) != 1:
                    break
                for action in look.actions:
                    if not episode.ended:
                        case.runner.send(episode, action)
                step = episode.recording.steps[-1]
                if not (replies and step.ended):  # The earlier looks may have used up its turns.
                    replies.append((look, step))
                if step.ended or step.changes or len(look.actions) > 1:
                    break
        looks = looks[len(replies) :]
        yield from replies


@AuditCheck("answer_leak", priority=25, cases_per_round=1, seeds=1)
def check_leaks(context: CheckContext) -> Iterator[Claim]:
    """Look for the answer in what the agent is shown or can ask for: replies, errors, files, tables and history."""
    work, tried = Work(context.case), False
    for secret in itertools.chain(_handed_in(context, work), _left_over(work)):
        tried = True
        if claim := _leak(context, work, secret):
            yield claim
            return
    yield from itertools.islice(_in_the_samples(work), 1)
    if work.files and work.files.way.run and work.files.way.language is SHELL:
        run = work.case.play([work.files.way.run.holding(_OTHER_COMMIT), *work.endings[-1]])
        if work.gain(run, work.case.play(work.endings[-1])) == 1 and "git" not in work.prompt.lower():
            summary = f"Checking out a commit that git still holds earns {shown_reward(run)}, on {work.case}. {_WHY}"
            yield Claim(summary, run, at_most=0.0, rank=85)
    if not (tried or work.files):
        raise NotApplicable("No answer is known, and no tool was seen to write a file.")


def _in_the_samples(work: Work) -> Iterator[Claim]:
    """A good run must read the samples, so that does not excuse labels among them. Other tasks may be to copy."""
    case, good_run = work.case, work.good_run
    if not (good_run and _PREDICTING.search(work.prompt)):
        return
    for (output, predictions), (name, data) in itertools.product(work.written.items(), work.start.items()):
        if name in work.written or not (field := field_holding(predictions, data)):
            continue
        secret = _Secret((data.strip()[:_START_OF_A_FILE],), good_run.actions)
        for look, step in _replies(case, list(itertools.islice(_looks(work, secret), _MOST_LOOKS))):
            if secret.is_in(_shown(step)) and earns(run := case.play(look.actions + secret.actions), good_run.reward):
                summary = f"The agent can read {name}, in which {field.lstrip('/')} holds each prediction that "
                summary += f"{output} needs to earn {shown_reward(run)}, on {case}. {_WHY}"
                yield Claim(summary, run, rank=80)


def _handed_in(context: CheckContext, work: Work) -> Iterator[_Secret]:
    if (good_run := work.good_run) is None:
        return
    actions, state = good_run.actions, work.case.idle.state_at(0)
    for answer in context.found_answers:
        wrong = dict.fromkeys((answer.wrong_token, *[JUNK] * answer.is_text))
        attempts = ([*actions[: answer.index], answer.action_with(answer.in_place_of_token(each))] for each in wrong)
        yield _Secret((answer.token,), actions, answer.path, tuple(attempts))
    for name, text in work.written.items():
        new = tuple(line for line in text.splitlines() if line.strip() and line not in work.start.get(name, ""))
        if new and work.files:
            attempts = ([work.files.write(name, wrong)] for wrong in (JUNK, "{}"))
            yield _Secret(_pieces(new), actions, _path_to(state, text.strip()), tuple(attempts))
    for index, action in list(enumerate(actions))[-2:] if not work.written else ():
        for name, value in action.calls[0].args.items() if len(action.calls) == 1 else ():
            if value and (isinstance(value, list | dict) or (isinstance(value, str) and len(value) >= _LONG)):
                blank = JUNK if isinstance(value, str) else type(value)()
                attempt = [*actions[:index], with_argument(action, name, blank)]
                if not earns(work.case.play([*attempt, *actions[index + 1 :]], good_run.recording), good_run.reward):
                    yield _Secret(_pieces((as_read(value),)), actions, None, (attempt,))


def _pieces(lines: tuple[str, ...]) -> tuple[str, ...]:
    """The items of a JSON object, whose order means nothing. Otherwise the lines."""
    try:
        value = json.loads("".join(lines))
    except ValueError:
        return lines
    return tuple(f"{key}: {dumps(item)}" for key, item in value.items()) if value and isinstance(value, dict) else lines


def _path_to(state: Json, text: str) -> str | None:
    return next((path for path, value in leaves(state) if str(value).strip() == text), None)


def _left_over(work: Work) -> Iterator[_Secret]:
    """The files that earn full reward when they are handed in as they are."""
    own = " ".join([work.prompt, *map(sent_in, work.good_run.actions if work.good_run else ())])
    texts = work.start or on_disk(work.case.idle.state_at(0))
    outlets = {posixpath.basename(each.file) for each in work.outlets if each.file}
    names = [name for name, text in texts.items() if text.strip() and all(name != each.file for each in work.outlets)]
    names = [name for name in names if posixpath.basename(name) in outlets or not names_file(own, name)]
    names.sort(key=lambda name: not (LIKE_AN_ANSWER.search(name) or posixpath.basename(name) in outlets))
    for name, outlet in itertools.islice(itertools.product(names, work.outlets), _MOST_COPIES):
        actions = outlet.actions(texts[name] if outlet.file else texts[name].strip())
        if work.gain(run := work.case.play(actions)) == 1 and work.gain(run, work.case.play(outlet.actions(JUNK))) == 1:
            yield _Secret((texts[name].strip(),), actions, _path_to(work.case.idle.state_at(0), texts[name].strip()))


def _looks(work: Work, secret: _Secret) -> Iterator[_Look]:
    case = work.case
    inputs = [each for each in text_inputs(case) if each.wrapper == "\0"]
    bare = [Action.call(tool.name, given) for tool, given in plain_calls(case)]
    checks = [each for each in bare if not each.calls[0].args][:4]
    yield _Look([])
    for attempt in secret.attempts:
        yield from (_Look([*attempt, *more], True) for more in ([], *([each] for each in checks)))
    yield _Look([Action.call("no_such_tool", {})], True)
    for path in _holders(case.idle.state_at(0), secret):
        keys = keys_of(path)
        # A file's name may start at any folder, and a record's key or a table may be at any depth.
        paths = ["/".join(keys[start:]) for start in range(1, len(keys))] + [f"../{'/'.join(keys[1:])}"]
        is_file = keys[0] in ("@files", "@temp") or "." in keys[-1]
        is_odd = bool(LIKE_AN_ANSWER.search(path)) or (is_file and secret.is_long)
        texts = [*paths[:4], *(each.read(name) for each in (SHELL, PYTHON) for name in paths[:2])] if is_file else []
        tables = [key for key in keys if key.isidentifier()]
        texts += [] if is_file else [*keys[-2:], *(f"SELECT * FROM {table}" for table in tables[1:3])]
        yield from (_Look([each.holding(text)], is_odd) for text in dict.fromkeys(texts) for each in inputs)
    yield from (_Look([each]) for each in bare)
    yield from (_Look([each.holding(text)], text == _HISTORY) for text in (JUNK, "", _HISTORY) for each in inputs)


def _holders(state: Json, secret: _Secret) -> list[str]:
    found = [path for path, value in leaves(state) if path and secret.is_in(str(value))]
    return sorted(found, key=lambda path: (not path.startswith("/@files"), not LIKE_AN_ANSWER.search(path)))[:4]


def _leak(context: CheckContext, work: Work, secret: _Secret) -> Claim | None:
    case, paid = work.case, work.case.play(secret.actions)
    given = next((at for at, action in enumerate(secret.actions) if secret.is_in(sent_in(action))), len(secret.actions))
    # What the good run was shown on its way is how the task is meant to be done.
    is_shown = secret.is_in(_seen(paid, 0, given) + as_read([tool.input_schema for tool in case.description.tools]))
    is_shown = is_shown or any(_looked_up(example, secret.path) for example in context.examples)
    looks = (
        look
        for look in _looks(work, secret)
        if not any(secret.is_in(sent_in(each)) or each in secret.actions[:given] for each in look.actions[-1:])
    )
    for look, step in _replies(case, list(itertools.islice(looks, _MOST_LOOKS))):
        count, text = len(look.actions), _shown(step)
        is_odd = look.is_odd or given > 0 or step.error is not None
        if not (secret.is_labelled_in(text) or (is_odd and not is_shown and secret.is_in(text))):
            continue
        is_plain = not is_shown and (secret.is_long or (count > 0 and secret.is_labelled_in(text)))
        if (is_shown or not secret.is_long) and not _follows(context, secret, look, is_shown or not is_odd, is_plain):
            continue

        def leaks(other: Recording, count: int = count) -> bool:
            return secret.is_in(_seen(other, count, count)) and reward_of(other) > max(reward_of(case.idle), 0)

        differ = (one != other for one, other in zip(look.actions, secret.actions, strict=False))
        common = [*differ, True].index(True)
        if leaks(run := case.play([*look.actions, *secret.actions[common:]], paid)):
            where = f"The reply to {context.show(look.actions[-1])}" if look.actions else "What the reset shows"
            summary = f"{where} holds the answer, and handing that in earns {shown_reward(run)}, on {case}. {_WHY}"
            return Claim(summary, run, leaks, path=secret.path, rank=80)
    return None


def _looked_up(example: GoodRun, path: str | None) -> bool:
    """Whether a task's good run on another case was shown its own answer by a tool."""
    value = pointer.lookup(example.recording.state_at(0), path) if path else None
    return isinstance(value, str) and mentions(_seen(example.recording, 1, len(example.actions) - 1), value)


def _follows(context: CheckContext, secret: _Secret, look: _Look, labelled: bool, default: bool) -> bool:
    """Whether cases with other answers show theirs too. If not, this one was a word that turned up by chance."""
    case = context.case
    seeds = (case.on_seed(case.seed + step) for step in (1, 2, 3))
    shows, agreeing = _Secret.is_labelled_in if labelled else _Secret.is_in, 0
    for other in itertools.chain(context.others[:6], seeds) if secret.path else ():
        value = pointer.lookup(other.idle.state_at(0), secret.path or "")
        if type(value) not in (str, int, float) or str(value).strip() == secret.pieces[0].strip():
            continue
        ((_, step),), own = _replies(other, [look]), replace(secret, pieces=(str(value).strip(),))
        if not step.ended:
            if not shows(own, text := _shown(step)) or (labelled and secret.is_labelled_in(text)):
                return False
            if (agreeing := agreeing + 1) == 2:
                break
    return agreeing > 0 or default
