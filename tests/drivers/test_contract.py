import pytest

from tests.drivers import worlds
from tests.drivers.contract import DriverContract
from tests.pythons import newest_worker, oldest_worker
from workbench.model.action import Action, Call


class SeededAndSuggesting(DriverContract):
    def test_the_seed_decides_the_start(self, opened):
        starts = []
        for seed in (5, 5, 6):
            with opened.begin(seed=seed) as episode:
                starts.append(episode.recording.steps[0].observation)
        assert starts[0] == starts[1] != starts[2]

    @pytest.mark.parametrize(
        ("call", "words"),
        [
            (Call("stpe", {"action": 1}), "Did you mean 'step'?"),
            (Call("step", {"acton": 1}), "Did you mean 'action'?"),
            (Call("step", {}), "action"),
        ],
    )
    def test_a_mistyped_call_gets_the_nearest_name_and_play_goes_on(self, episode, call, words):
        assert words in episode.send(Action(calls=(call,))).error.message
        assert episode.send(self.world.act(worlds.MOVE)).reward == 1.0


@pytest.mark.slow
class TestSdk(SeededAndSuggesting):
    world = worlds.World(worlds.SDK)


@pytest.mark.slow
class TestSdkWithoutFork(SeededAndSuggesting):
    world = worlds.World(worlds.SDK, fork=False)


@pytest.mark.slow
class TestGymnasium(SeededAndSuggesting):
    world = worlds.World(worlds.GYMNASIUM)


@pytest.mark.slow
class TestSdkOnTheOldestPython(SeededAndSuggesting):
    world = worlds.World(worlds.SDK, python=oldest_worker)


@pytest.mark.slow
class TestGymnasiumOnTheNewestPython(SeededAndSuggesting):
    world = worlds.World(worlds.GYMNASIUM, python=newest_worker)
