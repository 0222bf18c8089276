"""The public toolkit of compiled envs: one definition gives a Gymnasium env, a vector env and an exact model."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
