"""The public planning toolkit: exact models, imagined rollouts, tree search and a skeleton for learned models."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
