"""Lets plain torch code be random, without reading or disturbing the global stream."""

import os
from threading import RLock

import torch


def global_generator(device: torch.device) -> torch.Generator:
    return torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator


class GeneratorScope:
    """Inside the block torch's global generator continues ``generator``; outside it is untouched."""

    lock = RLock()
    """Threads share the global generator, so they take turns."""

    def __init__(self, generator: torch.Generator) -> None:
        self.own, self.shared = generator, global_generator(generator.device)

    def __enter__(self) -> None:
        self.held = GeneratorScope.lock
        self.held.acquire()
        self.saved = self.shared.get_state()
        self.shared.set_state(self.own.get_state())

    def __exit__(self, *exception: object) -> None:
        self.own.set_state(self.shared.get_state())
        self.shared.set_state(self.saved)
        self.held.release()


if hasattr(os, "register_at_fork"):  # The thread that holds the lock does not live on in a child.
    os.register_at_fork(after_in_child=lambda: setattr(GeneratorScope, "lock", RLock()))
