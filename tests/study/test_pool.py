from rlframe import ProcessPool
from rlframe.machine import cores


def test_each_process_of_a_pool_has_its_share_of_the_cores():
    for workers, share in (1, cores()), (cores() + 1, 1):
        with ProcessPool(workers) as pool:
            assert pool.submit(cores).result() == share
