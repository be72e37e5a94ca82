"""An environment whose reward has a bug inside a loop: a meal of exactly the limit counts as over it."""

EXPENSES = '''
from workbench import Environment, check, tool

LIMITS = {"meal": 50, "hotel": 200, "taxi": 80}


def within_policy(claim):
    limit = LIMITS[claim["kind"]]
    return claim["amount"] < limit


class Expenses(Environment):
    """Approve the claims that are at most the limit for their kind."""

    def reset(self, scenario):
        self.claims = [
            {"id": "C1", "kind": "hotel", "amount": 180, "receipt": "Hotel Bellevue, one night with breakfast"},
            {"id": "C2", "kind": "meal", "amount": 50, "receipt": "Trattoria Roma, dinner with a customer"},
            {"id": "C3", "kind": "taxi", "amount": 35, "receipt": "From the airport"},
        ]
        self.decisions = {}
        self.unused = 0

    @tool
    def approve(self, claim: str):
        self.decisions[claim] = "approved"

    @check
    def decided_well(self):
        right = 0
        for claim in self.claims:
            expected = "approved" if within_policy(claim) else "rejected"
            if self.decisions.get(claim["id"]) == expected:
                right += 1
        return right / len(self.claims)

    @check(weight=-0.1, every_step=True)
    def effort(self):
        return 1

    @check(weight=0.5)
    def all_decided(self):
        return all(claim["id"] in self.decisions for claim in self.claims)
'''
APPROVALS = ("approve C1", "approve C2", "approve C3", "finish")
