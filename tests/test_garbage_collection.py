import gc
import weakref

import numpy as np
import pytest

import rlframe
from rlframe import garbage_collection
from rlframe.garbage_collection import collector_paused


@pytest.mark.parametrize("enabled", [True, False])
def test_the_collector_is_left_as_it_was_even_after_an_error(enabled):
    (gc.enable if enabled else gc.disable)()
    try:
        with pytest.raises(KeyError, match="False"), collector_paused():
            raise KeyError(gc.isenabled())
        assert gc.isenabled() == enabled
    finally:
        gc.enable()


def test_a_block_that_imports_nothing_does_not_put_off_a_full_collection():
    gc.collect(1)
    before = gc.get_count()[2]
    with collector_paused():
        pass
    assert gc.get_count()[2] == before > 0


def test_a_finished_agent_with_much_memory_is_freed_before_the_next_run():
    agents, config = [], {"env": "FrozenLake-v1", "agent": "q_learning", "steps": 1, "eval": {"episodes": 0}}

    class Burden:
        @rlframe.hookimpl
        def rlframe_run_end(self, training):
            training.agent.burden = training.agent, np.ones(2 * garbage_collection.GROWTH, np.uint8)
            agents.append(weakref.ref(training.agent))
            gc.collect()  # As after a long run, only a full collection would now look at it.

    rlframe.train(config, hooks=[Burden()])
    rlframe.train(config)
    assert agents[0]() is None
