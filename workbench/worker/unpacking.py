"""The environment's files, as the app sends them to a worker that cannot see its disk."""

from __future__ import annotations

import base64
import contextlib
import io
import os
import zipfile


def unpack(root: str, archive: str, gone: list[str]) -> None:
    with zipfile.ZipFile(io.BytesIO(base64.b64decode(archive))) as reader:
        for name in (*gone, *reader.namelist()):
            if os.path.isabs(name) or ".." in name.split("/"):
                raise ValueError(f"{name!r} is not a file of the environment's folder")
        os.makedirs(root, exist_ok=True)
        for name in gone:
            with contextlib.suppress(OSError):
                os.unlink(os.path.join(root, name))
        for member in reader.infolist():
            # By rename, since a running instance may be reading the file.
            arriving = reader.extract(member, root + ".arriving")
            os.chmod(arriving, member.external_attr >> 16 & 0o777 | 0o600)
            os.renames(arriving, os.path.join(root, member.filename))
