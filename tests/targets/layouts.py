"""Pieces of small projects, in the layouts that published ones have."""


def plain(name="World", reward="1.0", imports="", base=""):
    return f"""{imports}
class {name}{f"({base})" if base else ""}:
    def reset(self):
        return {{"at": 0}}

    def step(self, action: int):
        return {{"at": action}}, {reward}, True, {{}}
"""


def gym(name="Dot", imports=""):
    return f"""{imports}
import gymnasium

class {name}(gymnasium.Env):
    action_space = observation_space = gymnasium.spaces.Discrete(2)

    def __init__(self, pay=1.0):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        return 0, {{}}

    def step(self, action):
        return 0, self.pay, False, False, {{}}
"""


def server(imports, made):
    return f"""{imports}
app = FastAPI()
env = {made}

@app.post("/step")
def step(action: int):
    return env.step(action)
"""


def write_all(write, files, folder="repo"):
    for name, text in files.items():
        write(f"{folder}/{name}", text)
    return f"./{folder}"
