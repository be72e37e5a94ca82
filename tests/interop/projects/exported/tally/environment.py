import os

from workbench import Environment, check, tool


class Tally(Environment):
    """Returns outside 0..1, a tool named like one of ours, ids that suit no file, and several ways to fail."""

    scenarios = [{"id": "a/b", "prompt": "Count."}, {"id": "A b", "prompt": "Count again."}]

    def reset(self, scenario):
        # Each of these fails if another episode has been here.
        os.mkdir("mine")
        assert not hasattr(Tally, "used") and "TALLY" not in os.environ
        Tally.used = os.environ["TALLY"] = "used"
        self.secret, self.total = "the-combination", 0

    @tool
    def add(self, amount: int) -> int:
        """Add to the total."""
        if amount == 13:
            raise KeyError(self.secret)
        if amount == 17:
            os._exit(0)
        self.total += amount
        return self.total

    @tool
    def say(self) -> int:
        """Tell the seed."""
        return self.seed

    @check(weight=-0.05, every_step=True)
    def turn(self):
        return 1

    @check(weight=0.25)
    def counted(self):
        if self.total == 7:
            raise KeyError(self.secret)
        if self.total == 21:
            try:
                return self.episode.judge("Is it good?", model="judge")
            except Exception:
                return 0
        return self.total + self.seed

    @check(weight=0.5)
    def answered(self):
        return self.episode.reply == "done"
