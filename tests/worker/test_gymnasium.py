import base64
import json
import zlib

import gymnasium
import jsonschema
import numpy
import pytest
from gymnasium import spaces

from workbench.frameworks.shared.spaces import Misfit, cast, schema_of
from workbench.model.action import Action
from workbench.model.errors import RunError


def plain(value):
    if isinstance(value, spaces.GraphInstance):
        return {key: plain(item) for key, item in value._asdict().items() if item is not None}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "Taxi-v4",
        "FrozenLake-v1",
        "CliffWalking-v1",
        "Blackjack-v1",
        "CartPole-v1",
        "Pendulum-v1",
        "Acrobot-v1",
        "MountainCar-v0",
        "MountainCarContinuous-v0",
    ],
)
def test_seeded_random_play_equals_gymnasium_driven_directly(open_target, name):
    """With rendering on, and with resets on the same instance, as in the app."""
    direct, episode = gymnasium.make(name), None
    opened = open_target(f"gym:{name}")
    for seed, length in ((0, 205 if name in ("Taxi-v4", "Pendulum-v1") else 40), (1, 15), (2**70, 15)):
        episode = episode.reset(None, seed) if episode else opened.begin(seed=seed, render=True)
        direct.action_space.seed(seed)
        assert episode.recording.steps[0].observation == plain(direct.reset(seed=seed)[0])
        total = 0.0
        while not episode.ended and len(episode.recording.steps) <= length:
            action = direct.action_space.sample()
            observation, reward, terminated, truncated, info = direct.step(action)
            total += float(reward)
            step = episode.send(Action.call("step", {"action": plain(action)}))
            assert (step.observation, step.reward, step.info) == (plain(observation), reward, plain(info))
            assert (step.terminated, step.truncated) == (terminated, truncated)
            assert step.drawing or step.picture
        episode.finish()
        assert episode.recording.session.reward == total


SPACES = [
    spaces.Discrete(3, start=-1),
    spaces.Box(-1, 1, (2, 2)),
    spaces.Box(numpy.array([0, -numpy.inf], "float32"), numpy.array([0.1, 5], "float32")),
    spaces.Box(0, 255, (2,), numpy.uint8),
    spaces.Box(-1, 1, ()),
    spaces.MultiDiscrete([2, 5]),
    spaces.MultiBinary(3),
    spaces.Text(5),
    spaces.Dict(a=spaces.Discrete(2), b=spaces.Tuple((spaces.Box(0, 1, (1,)), spaces.Discrete(2)))),
    spaces.Sequence(spaces.Discrete(3)),
    spaces.Sequence(spaces.Box(0, 1, (2,)), stack=True),
    spaces.OneOf((spaces.Discrete(2), spaces.Box(0, 1, (2,)))),
    spaces.Graph(spaces.Box(0, 1, (2,)), spaces.Discrete(3)),
    spaces.Graph(spaces.Discrete(2), None),
]


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_every_standard_space_has_a_schema_and_casts_back(space):
    space.seed(0)
    for _ in range(10):
        written = json.loads(json.dumps(plain(space.sample())))
        jsonschema.Draft202012Validator(schema_of(space)).validate(written)
        value = cast(space, written)
        assert space.contains(value)
        assert plain(value) == written
    with pytest.raises(Misfit):
        cast(space, {"nonsense": None})


@pytest.mark.slow
def test_actions_can_be_named(open_target):
    opened = open_target("gym:Taxi-v4")
    with opened.begin() as named, opened.begin() as numbered:
        assert (
            named.send(named.parse("step move_north")).observation == numbered.send(named.parse("step 1")).observation
        )
        assert "Did you mean 'move_north'?" in named.send(named.parse("step move_nort")).error.message
        assert "from 0 to 5" in named.send(named.parse("step 6")).error.message


def test_a_box_action_out_of_bounds_is_sent_with_a_note(open_target):
    direct = gymnasium.make("Pendulum-v1")
    direct.reset(seed=0)
    with open_target("gym:Pendulum-v1").begin() as episode:
        step = episode.send(episode.parse("step 9"))
    assert step.reward == direct.step(numpy.array([9], "float32"))[1]
    assert "outside" in step.log


CUSTOM = """
    import enum, random
    import gymnasium, numpy

    class Custom(gymnasium.Env):
        metadata = {"render_modes": ["rgb_array"]}
        actions = enum.IntEnum("Actions", {"wait": 0, "spoil": 1})
        action_space = gymnasium.spaces.Discrete(2)
        observation_space = gymnasium.spaces.Box(0, 9, (3,), float)

        def reset(self, seed=None, options=None):
            super().reset(seed=seed)
            random.seed(seed)
            self.frames = []
            return self.observe(), {}

        def observe(self):
            return numpy.array([self.np_random.random(), random.random(), len(self.frames)])

        def step(self, action):
            return self.observe(), float("nan") if action else numpy.float32(0.5), False, False, {}

        def render(self):
            self.frames.append((self.np_random.random(), random.random()))
            return numpy.full((4, 6, 3), (255, 0, 9), numpy.uint8)
"""


def test_rendering_gives_a_picture_and_changes_nothing(write, open_target):
    opened = open_target(write("custom.py", CUSTOM))
    with opened.begin(render=True) as watched, opened.begin() as unwatched:
        steps = [episode.send(episode.parse("step wait")) for episode in (watched, unwatched)]
    assert steps[0].observation == steps[1].observation
    assert steps[0].changes == steps[1].changes
    picture = steps[0].picture
    assert (picture.width, picture.height) == (6, 4)
    assert zlib.decompress(base64.b64decode(picture.rgb)) == bytes((255, 0, 9)) * 24


MEDDLING = """
    import collections, dataclasses, random
    import gymnasium, numpy

    FRAMES, SEEN, DICE = 0, {"deep": []}, random.Random(0)

    @dataclasses.dataclass(slots=True)
    class World:
        grid: numpy.ndarray
        queue: collections.deque
        dice: numpy.random.Generator
        age: int = 0

    def counter():
        count = 0
        def tick(seen=[]):
            nonlocal count
            seen.append(count := count + 1)
            return count + len(seen)
        return tick

    class Meddling(gymnasium.Env):
        metadata = {"render_modes": ["ansi"]}
        action_space, observation_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Text(999)
        drawn = 0

        def reset(self, seed=None, options=None):
            self.worlds = [World(numpy.zeros(1), collections.deque(), numpy.random.default_rng(0))]
            self.tick = counter()
            return self.meddle(), {}

        def step(self, action):
            return self.meddle(), 0.0, False, False, {}

        def meddle(self):
            global FRAMES
            world = self.worlds[0]
            FRAMES += 1
            Meddling.drawn += 1
            SEEN["deep"].append(DICE.random())
            world.age += 1
            world.grid += 1
            world.queue.append(world.dice.random())
            return repr((FRAMES, self.drawn, SEEN, world.age, world.grid, world.queue, self.tick()))

        render = meddle
"""


def test_what_rendering_changes_in_globals_or_deep_in_attributes_is_undone(write, open_target):
    opened = open_target(write("meddling.py", MEDDLING))
    with opened.begin(render=True) as watched, opened.begin() as unwatched:
        for _ in range(2):
            drawing = watched.recording.steps[-1].drawing
            steps = [episode.send(episode.parse("step 0")) for episode in (watched, unwatched)]
            assert steps[0].observation == steps[1].observation == drawing


def test_a_nan_reward_is_a_grader_error_not_a_number(write, open_target):
    with open_target(write("custom.py", CUSTOM)).begin() as episode:
        episode.play(map(episode.parse, ["step wait", "step spoil", "finish"]))
    assert (episode.recording.session.outcome, episode.recording.session.reward) == ("grader_error", None)


@pytest.mark.slow
def test_a_class_that_its_file_registers_gets_the_registered_time_limit(write, open_target):
    write("custom.py", CUSTOM + "\n    gymnasium.register('Custom-v0', Custom, max_episode_steps=2)")
    for target in ("custom.py", "gym:custom:Custom-v0"):
        with open_target(target).begin() as episode:
            assert [episode.send(episode.parse("step 0")).truncated for _ in range(2)] == [False, True]


def test_relative_paths_read_the_users_files_and_write_private_copies(workspace, write, open_target):
    write("data/start.txt", "a")
    appending = "self.frames = []; open('data/start.txt', 'a').write('b'); self.text = open('data/start.txt').read()"
    opened = open_target(write("custom.py", CUSTOM.replace("self.frames = []", appending)))
    for _ in range(2):
        with opened.begin() as episode:
            state = episode.recording.state_at(0)
        assert state["text"] == state["@files"]["data"]["start.txt"] == "ab"
    assert (workspace.root / "data/start.txt").read_text() == "a"


def test_an_unseeded_numpy_generator_does_not_seem_to_repeat(write, open_target):
    opened = open_target(write("custom.py", CUSTOM.replace("len(self.frames)", "numpy.random.random()")))
    with opened.begin() as first, opened.begin() as second:
        assert first.recording.steps[0].observation != second.recording.steps[0].observation


def test_a_missing_extra_is_named_with_the_command_that_brings_it(open_target):
    with pytest.raises(RunError) as raised:
        open_target("gym:LunarLander-v3").load()
    assert raised.value.hint.endswith("gym:LunarLander-v3 --with 'gymnasium[box2d]'")


def test_a_class_that_only_borrows_the_base_opens_as_a_plain_one(write, open_target):
    source = """
        import gymnasium

        class Hunt(gymnasium.Env):
            def reset(self):
                return 0

            def step(self, action: int):
                return action, 0.5 * action, action == 2, {}
    """
    with open_target(write("hunt.py", source)).begin() as episode:
        step = episode.send(Action.call("step", {"action": 2}))
    assert (step.reward, step.ended) == (1, True)
