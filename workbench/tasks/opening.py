"""Opening a task for play, and finding the tasks of an environment."""

from __future__ import annotations

from pathlib import Path

from workbench.drivers.workspace import Workspace, task_files
from workbench.model.target import Options
from workbench.play.bench import Bench
from workbench.play.episode import Episode
from workbench.play.player import Player
from workbench.tasks.file import read_task
from workbench.tasks.playing import begin_task, bench_for, play_task


def player_for_task(
    path: Path, workspace: Workspace, step: int | None = None, setup_only: bool = False, options: Options | None = None
) -> Player:
    """Plays the task's actions into a new session and selects `step`. `setup_only` stops where the task starts."""
    task = read_task(path)
    bench = bench_for(task, workspace, options)

    def played() -> Episode:
        episode = begin_task(task, bench, render=True)
        try:
            play_task(task, bench, episode, setup_only)
        except BaseException:
            episode.close()
            raise
        return episode

    player = Player.on_bench(bench, lambda player: player.take(played(), "task"))
    player.start_step = step
    return player


def tasks_of(bench: Bench) -> list[Path]:
    """The task files in the workspace's folder for this environment, and in the environment's own."""
    resolved = bench.resolved
    folders = [resolved.home, *([Path(resolved.launch.root)] if resolved.launch.owns_root else [])]
    return list({path.resolve(): path for folder in folders for path in task_files(folder / "tasks")}.values())
