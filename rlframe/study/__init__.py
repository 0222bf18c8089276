"""Experiments on top of runs and models: sweeps, their statistics and plots, and the estimator lab.

Names are imported when they are first used, so that a sweep's workers do not load the lab.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
