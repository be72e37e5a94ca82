"""The bubblewrap engine on a real root file system, below Harbor."""

import contextlib
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from tests.interop.harbor_base import base_folder
from workbench.frameworks.harbor.bubblewrap import transfer
from workbench.frameworks.harbor.bubblewrap.building import Builder
from workbench.frameworks.harbor.bubblewrap.container import Container, ContainerError
from workbench.frameworks.harbor.bubblewrap.dockerfile import PATH, Unsupported, read_dockerfile

DOCKERFILE = """\
# A comment
ARG VERSION=1
from debian:12
ENV GREETING="hello there" PATH=/opt/bin:$PATH
WORKDIR /app
COPY data data
COPY --chmod=700 *.sh /opt/bin/
RUN echo "$GREETING ${VERSION}" \\
    # Left out
    > said.txt && rm /etc/debian_version
COPY ["data/a.txt", "b.txt"]
RUN cat <<'END' > note.txt
# kept $HOME
END
RUN useradd -m ada
USER ada
CMD ["sleep", "1"]
"""


def sh(container, command, **options):
    said = bytearray()
    options.setdefault("variables", {"PATH": PATH})
    return container.run(("bash", "-c", command), said.extend, **options), said.decode()


@pytest.fixture
def container(tmp_path):
    (folder := tmp_path / "container").mkdir()
    with contextlib.closing(Container([base_folder()], folder, network=False)) as container:
        yield container


def is_running(mark):
    return subprocess.run(["pgrep", "-f", f"^sleep {mark}"], capture_output=True).returncode == 0


def test_it_sees_no_file_key_or_network_of_the_user(container, tmp_path):
    _, said = sh(
        container, f"ls {tmp_path} {Path(__file__)}; env; cat /proc/1/environ; ls /sys/class/net; cat /proc/net/dev"
    )
    assert said.count("No such file") == 3 and "PYTEST" not in said
    assert [line.split(":")[0].strip() for line in said.splitlines() if line.endswith(" 0")] == ["lo"]
    assert sh(container, "echo 1 > /made; rm /etc/debian_version; exit 3")[0] == 3
    assert (container.upper / "made").exists() and (base_folder() / "etc/debian_version").exists()


def test_a_command_that_hangs_floods_or_kills_everything_leaves_it_usable(container):
    with pytest.raises(TimeoutError):
        sh(container, "trap '' TERM; sleep 9001 | cat", timeout=0.3)
    code, said = sh(container, "yes", most=1 << 20)
    assert code and said.endswith("stopped after 1 MB of output.]\n") and len(said) < 2 << 20
    assert sh(container, "pkill -KILL bash; kill -KILL -1 0")[0] == 137
    assert sh(container, 'cat; pgrep sleep; echo "it\'s $((6 * 7))" >&2') == (0, "it's 42\n")


def test_a_daemon_lives_between_commands_and_ends_with_the_sandbox(container):
    mark = f"9{os.getpid()}"
    assert sh(container, f"setsid sleep {mark} & (while :; do echo noise; done) & echo started")[0] == 0
    assert sh(container, f"until pgrep -f '^sleep {mark}' >/dev/null; do :; done", timeout=60) == (0, "")
    container.close()
    assert not is_running(mark)


def test_nothing_is_left_running_or_mounted_after_a_kill(tmp_path):
    mark = f"8{os.getpid()}"
    code = (
        "import sys, pathlib; from workbench.frameworks.harbor.bubblewrap.container import Container;"
        "base, folder = map(pathlib.Path, sys.argv[1:3]);"
        "Container([base], folder, False).run(['bash', '-c', f'setsid sleep {sys.argv[3]} & sleep 900'], len)"
    )
    with subprocess.Popen([sys.executable, "-c", code, base_folder(), tmp_path, mark]) as owner:
        while not is_running(mark):
            assert owner.poll() is None
            time.sleep(0.05)
        owner.kill()
    assert any(time.sleep(0.05) or not is_running(mark) for _ in range(600))
    assert str(tmp_path) not in Path("/proc/mounts").read_text()


def test_links_lead_out_in_neither_direction(container, tmp_path):
    (secret := tmp_path / "secret").write_text("mine")
    (sent := tmp_path / "sent").mkdir()
    (sent / "link").symlink_to(secret)
    transfer.upload(container, transfer.with_contents(sent), "/in")
    assert sh(container, "cat /in/link; echo theirs > /in/file; ln -s file /in/near")[1].endswith("directory\n")
    transfer.download(container, "/in", tmp_path / "got", is_folder=True)
    assert {each.name: each.read_text() for each in (tmp_path / "got").iterdir()} == dict.fromkeys(
        ("file", "near"), "theirs\n"
    )
    transfer.download(container, "/in/near", tmp_path / "one", is_folder=False)
    assert (tmp_path / "one").read_text() == "theirs\n"
    with pytest.raises(FileNotFoundError):
        transfer.download(container, "/in/link", tmp_path / "two", is_folder=False)


def test_a_build_follows_the_dockerfile_and_repeats_only_what_changed(tmp_path, write, workspace):
    for name in ("data/a.txt", "data/answer.key", "tool.sh"):
        write(f"context/{name}", "echo tool\n")
    write("context/.dockerignore", "# Not for the agent\n\n**/*.key\n")

    def build(text):
        steps, settings = read_dockerfile(text)
        done = []
        builder = Builder(workspace.root / "context", tmp_path / "cache", done.append, threading.Event())
        return builder.layers(base_folder(), steps), settings, done

    layers, settings, done = build(DOCKERFILE)
    assert len(done) == 7 and build(DOCKERFILE) == (layers, settings, [])
    assert build(DOCKERFILE.replace("useradd -m", "useradd"))[2] == ["Building, step 7 of 7: RUN useradd ada"]
    (tmp_path / "played").mkdir()
    with contextlib.closing(Container(layers, tmp_path / "played", False)) as container:
        command = (
            "whoami; echo ~ $VERSION; cat said.txt note.txt b.txt; ls data; stat -c %a /opt/bin/*; ls /etc/debian*"
        )
        said = sh(container, command, **vars(settings))[1].splitlines()
    assert said[:-1] == ["ada", "/home/ada", "hello there 1", "# kept $HOME", "echo tool", "a.txt", "700"]
    assert "No such file" in said[-1]
    with pytest.raises(ContainerError, match="exit code 4 at 'RUN echo why; exit 4':\nwhy"):
        build("FROM x\nRUN echo why; exit 4")
    with pytest.raises(ContainerError, match="is not in"):
        build("FROM x\nCOPY ../context/tool.sh /")


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("FROM y AS other", "several stages"),
        ("COPY --from=y /a /b", "COPY --from"),
        ("ENTRYPOINT ['x']", "ENTRYPOINT"),
        ("ADD https://example.com/a /a", "ADD https"),
        ("RUN --mount=type=secret,id=a true", "--mount=type=secret"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(line, named):
    with pytest.raises(Unsupported, match=named):
        read_dockerfile(f"FROM x\n{line}\n")
