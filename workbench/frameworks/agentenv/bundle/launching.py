"""An env of a bundle as a running world: from its source as its container would start it, or at a URL."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from workbench.frameworks.agentenv import apps
from workbench.frameworks.agentenv.bundle.folder import Server
from workbench.frameworks.agentenv.card import CARD_PATH, is_card, read_card
from workbench.frameworks.agentenv.world import World
from workbench.frameworks.shared.remote_address import Address
from workbench.model.errors import InputError
from workbench.worker.workdir import mirror_in

_NOT_DATA = shutil.ignore_patterns("*.py", ".*", "__pycache__", "Dockerfile*", "env.toml", "requirements.txt", "venv")


def start(servers: list[Server], work: str) -> World:
    served = {}
    for server in servers:
        _copy_data(server.folder, Path(work))
        # Each has a container to itself, so two may have modules of one name.
        own = {entry.stem for entry in server.file.parent.iterdir()} - {server.file.stem}
        for name in _modules_under(server.folder.parent):
            if name.partition(".")[0] in own:
                del sys.modules[name]
        served[server.name] = apps.served_by(str(server.file), server.name)
    return World.start(served, work)


def connect(address: Address, work: str) -> World:
    if not is_card(data := address.json(CARD_PATH)):
        raise InputError(f"{address} has no Environment Card.", "Give the URL of an AgentEnv server or gateway.")
    world = World.connect(read_card(data, address), work)
    world.clear()
    for name, card in world.servers.items():
        if "data/reset" in card.data_methods:
            world.reset_data(name)
    return world


def forget(bundle: Path, work: str) -> None:
    """Drop the modules and files of the servers that ran, as a new container would not have them."""
    for name in _modules_under(bundle / "envs"):
        del sys.modules[name]
    with mirror_in(work) as mirror:
        mirror.empty(keep_showing=True)


def _modules_under(folder: Path) -> list[str]:
    files = ((name, str(getattr(module, "__dict__", {}).get("__file__"))) for name, module in list(sys.modules.items()))
    return [name for name, file in files if file.startswith(f"{folder}{os.sep}") and "site-packages" not in file]


def _copy_data(source: Path, work: Path) -> None:
    """Its relative paths start in its own folder."""
    names = os.listdir(source)
    for name in sorted(set(names) - _NOT_DATA(source, names)):
        with mirror_in(str(work)) as mirror:
            mirror.make_way(str(work / name))
        if (source / name).is_dir():
            shutil.copytree(source / name, work / name, ignore=_NOT_DATA, dirs_exist_ok=True)
        else:
            shutil.copyfile(source / name, work / name)
