"""The worker processes of this process."""

from contextlib import suppress

import psutil

from rlframe.run.processes import channel


def workers():
    found = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            found += [child] * (channel.__file__ in child.cmdline())
    return found
