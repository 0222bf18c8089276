"""Lets plain torch code be random, without reading or disturbing the global stream."""

import torch


class Drawing:
    """Inside the block torch's global generator continues ``generator``; outside it is untouched."""

    def __init__(self, generator: torch.Generator) -> None:
        self.own, device = generator, generator.device
        self.shared = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator

    def __enter__(self) -> None:
        self.saved = self.shared.get_state()
        self.shared.set_state(self.own.get_state())

    def __exit__(self, *exception: object) -> None:
        self.own.set_state(self.shared.get_state())
        self.shared.set_state(self.saved)
