"""A quiz with a different fault in each of a few rows."""

SOURCE = '''
"""Add two numbers."""
from workbench import Environment, check, tool

class Quiz(Environment):
    scenarios = [{"id": f"q{n}", "prompt": f"What is {n} + 1?", "answer": str(n + 1)} for n in range(8)]
    scenarios[7]["answer"] = ""

    def reset(self, scenario):
        self.row, self.given = scenario, None
        return scenario["prompt"]

    @tool
    def submit(self, answer: str):
        self.given = answer

    @check
    def correct(self):
        name = self.row["id"]
        if name == "q2" and self.given:
            raise ValueError("no number")
        return name == "q5" or (name != "q3" and self.given == self.row["answer"])
'''
