"""The public torch toolkit: skeletons of deep agents, policies, distributions and the update executor.

The names are listed in ``__init__.pyi``, and imported at their first use. So the specs here validate without torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
