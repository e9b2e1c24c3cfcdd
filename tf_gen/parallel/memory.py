"""How much of the host's memory this process may use."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

# By a control group's controller: the folder of its tree, and the file with its limit. Version 2 names none.
_LIMITS = {"": ("", "memory.max"), "memory": ("memory", "memory.limit_in_bytes")}


def group_limits(
    groups: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")
) -> Iterator[int]:
    """The memory limits of this process's control groups and of those above them, as Slurm and Docker set."""
    if not groups.exists():
        return
    for line in groups.read_text().splitlines():
        _, controller, group = line.split(":", 2)
        if controller in _LIMITS:
            tree, name = _LIMITS[controller]
            inner = Path(group.lstrip("/"))
            for file in (root / tree / folder / name for folder in (inner, *inner.parents)):
                if os.access(file, os.R_OK) and (text := file.read_text().strip()).isdecimal():
                    yield int(text)


def host_bytes() -> int:
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *group_limits()])
