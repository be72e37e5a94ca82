"""A small SDK environment that tests edit while it runs."""

DESK = """
    from workbench import Environment, check, tool
    import rules

    class Desk(Environment):
        scenarios = "cases.yaml"

        def reset(self, scenario):
            self.paid, self.notes = 0, {}
            self.due = scenario["due"]

        @tool
        def look(self) -> dict:
            return {"due": self.due, "paid": self.paid}

        @tool
        def pay(self, amount: int) -> str:
            self.paid += amount
            return "paid"

        @check(weight=0.5, every_step=True)
        def tidy(self):
            return 0

        @check
        def amount(self):
            owed = self.due
            if not self.paid:
                return 0, "nothing paid"
            return rules.enough(self.paid, owed), f"paid {self.paid}"
"""
RULES = "def enough(paid, owed):\n    return paid >= owed\n"
CASES = "- {id: kettle, prompt: Pay me., due: 40}\n- {id: lamp, prompt: Me too., due: 15}\n"


def write_desk(write):
    write("environments/desk/rules.py", RULES)
    write("environments/desk/cases.yaml", CASES)
    write("environments/desk/environment.toml", 'format = 1\ntarget = "environment.py"\n')
    return write("environments/desk/environment.py", DESK).parent


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def record(opened, *lines, scenario=None, seed=0):
    with opened.begin(scenario, seed) as episode:
        episode.keep(opened.store, "run").play(map(episode.parse, lines))
    return episode.recording
