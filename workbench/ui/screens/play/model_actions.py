"""Letting a model or a policy play, and taking over from it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from workbench.model.cancellation import cancellable, raise_if_cancelled
from workbench.model.errors import WorkbenchError
from workbench.ui.screens.play import notices
from workbench.ui.screens.play.base import PlayBase
from workbench.ui.screens.play.controller import Controller, key
from workbench.ui.screens.play.play_actions import PlayActions

if TYPE_CHECKING:
    from workbench.agents.policies import AgentPlan, PolicyPlan, PolicySeat
    from workbench.agents.seat import ModelSeat, Move, SeatPlan
    from workbench.llm.endpoint import Endpoint
    from workbench.play.comparison import Comparison


class ModelActions(Controller):
    TITLE = "Letting a model play"
    BINDINGS = [
        key("full_stop,f3", "model_step", "Model steps", "Let a model take one turn after the selected step."),
        key(
            "greater_than_sign,ctrl+l", "model_run", "Model runs on", "Start or pause it. Send an action to take over."
        ),
        key("M", "choose_model", "Choose model", "Name a model and endpoint, or a policy."),
        key("V", "agents", "Scenarios", "See what is earned on each scenario."),
    ]

    def __init__(self, screen: PlayBase, play_actions: PlayActions, plan: AgentPlan | None) -> None:
        super().__init__(screen)
        self._play_actions = play_actions
        self.plan = plan
        self._model_plan: SeatPlan | None = None
        """The last model's, whose spending limits outlast a policy's turn in the seat."""
        self._seat: ModelSeat | PolicySeat | None = None
        self._spent: tuple[int, int] | None = (0, 0)
        self._stop: threading.Event | None = None
        """Exists while the model is playing. Setting it drops the reply that is on its way."""

    def action_choose_model(self, then: Callable[[], None] | None = None) -> None:
        from workbench.agents.policies import PolicyPlan
        from workbench.agents.seat import SeatPlan
        from workbench.ui.screens.model import ModelDialog

        def chosen(agent: Endpoint | PolicyPlan | None) -> None:
            if agent is not None:
                self.close_model()
                if isinstance(self.plan, SeatPlan):
                    self._model_plan = self.plan
                if isinstance(agent, PolicyPlan):
                    self.plan = agent
                else:
                    self.plan = self._model_plan.at(agent) if self._model_plan else SeatPlan(agent)
                if then:
                    self.screen.call_later(then)

        self.pause()
        self.screen.app.push_screen(ModelDialog(), chosen)

    def action_model_step(self) -> None:
        self._hand_over(1)

    def action_model_run(self) -> None:
        if self._stop is None:
            self._hand_over(None)
        else:
            self.pause()

    def _hand_over(self, turns: int | None) -> None:
        if self.screen.recording is None or self._stop is not None:
            return
        if self.plan is None:
            self.action_choose_model(partial(self._hand_over, turns))
        elif self.screen.recording.steps[self.screen.index].ended:
            self.screen.notify("The episode ends at this step. Reset, or let the model play from an earlier one.")
        else:
            plan, stop = self.plan, threading.Event()
            after = None if self.screen.index == len(self.screen.recording.steps) - 1 else self.screen.index
            limit, self._stop = turns or plan.turn_limit(self.screen.recording), stop

            def confine() -> Comparison | None:
                return self.player.hand_over() if after is None else None

            def confined(replay: Comparison | None) -> None:
                if replay is not None and replay.first_difference:
                    self._stop = None
                    lead = "Not handed over. Do it again to go on from this replay:"
                    self.screen.announce(notices.replayed(lead, replay))
                elif not stop.is_set():
                    self._take_turn(plan, stop, after, limit, turns is None)

            # Before the model is asked, so that no reply is paid for and then dropped.
            self.screen.perform("Handing over", confine, confined, partial(self._failed, "Handing over", stop))

    def _failed(self, doing: str, stop: threading.Event, error: WorkbenchError) -> None:
        if not stop.is_set():
            self._stop = None
            self.screen.report(doing, error)

    def _take_turn(self, plan: AgentPlan, stop: threading.Event, after: int | None, turns: int, runs_on: bool) -> None:
        from workbench.agents.policies import seat_for

        recording = self.screen.recording

        def ask() -> Move:
            assert recording is not None
            self._seat = self._seat or seat_for(plan, self.player.opened, self._spent)
            self._seat.require_consent(self.player.opened)
            with cancellable(stop):
                raise_if_cancelled()
                last = len(recording.steps) - 1
                index = last if after is None else min(after, last)
                return self._seat.choose(recording, index, self.screen.status.report)

        def answered(move: Move) -> None:
            # A reset, branch or reload brings another episode, for which this reply is not meant.
            if not stop.is_set() and (self.screen.recording is not recording or self.screen.pending > 1):
                self.pause()
            elif not stop.is_set():
                self.screen.select(after)
                self._play_actions.send(move.action, move.note, played)

        def played(goes_on: bool) -> None:
            if stop.is_set():
                return
            if goes_on and turns > 1:
                self._take_turn(plan, stop, None, turns - 1, runs_on)
                return
            self._stop = None
            if goes_on and runs_on:
                self.screen.announce(notices.told(f"{plan.label} has had its turns.", "`>` gives it as many again."))

        doing = f"Asking {plan.label}"
        self.screen.perform(doing, ask, answered, partial(self._failed, doing, stop))

    def pause(self) -> bool:
        """Whether it was playing. A step that the environment has been sent is left to end."""
        stop, self._stop = self._stop, None
        if stop is None or self.plan is None:
            return False
        stop.set()
        self.screen.announce(notices.told(f"{self.plan.label} is paused.", "Type to take over. `>` hands back."))
        return True

    def close_model(self) -> None:
        if self._stop is not None:
            self._stop.set()
        seat, self._seat = self._seat, None
        if seat is not None:
            self._spent = getattr(seat, "tokens", self._spent)
            seat.close()

    def action_agents(self) -> None:
        from workbench.ui.screens.agents import AgentsScreen

        self.screen.with_opened(lambda opened: self.screen.app.push_screen(AgentsScreen(opened)))
