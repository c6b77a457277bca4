"""Every state in which a kill could leave a folder, from one pass of the code that changes it."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

CHANGES = {"os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.truncate", "os.symlink", "os.link"}
_watchers = []


def state_of(root):
    """By relative path: a file's bytes, a link's target, or None for a folder."""
    state = {}
    for parent, folders, files in os.walk(root):
        for path in (Path(parent, name) for name in folders + files):
            name = path.relative_to(root).as_posix()
            if path.is_symlink():
                state[name] = str(path.readlink())
            else:
                state[name] = None if path.is_dir() else path.read_bytes()
    return state


def restore(state, root):
    root.mkdir(parents=True)
    for name, content in sorted(state.items()):
        if content is None:
            (root / name).mkdir()
        elif isinstance(content, str):
            (root / name).symlink_to(content)
        else:
            (root / name).write_bytes(content)
    return root


@contextmanager
def kills(root):
    """Yield a list that gains the state before each file operation, and with each opened file still empty.

    No `finally` has run in any of them, as after SIGKILL. The last is the state at the end of the block.
    """
    states = []

    def watch(truncated):
        state = state_of(root)
        found = [state]
        if isinstance(truncated, str | Path) and (path := Path(truncated)).is_relative_to(root):
            found += [state | {path.relative_to(root).as_posix(): b""}] * path.parent.is_dir()
        states.extend(one for one in found if one not in states[-2:])

    _watchers.append(watch)
    try:
        yield states
    finally:
        _watchers.remove(watch)
        states.append(state_of(root))


def _audit(event, arguments):
    if _watchers and (event in CHANGES or (event == "open" and arguments[2] & os.O_TRUNC)):
        _watchers[-1](arguments[0] if event == "open" else None)


sys.addaudithook(_audit)
