from pcx_supervisor.offsite.archive import replica_name


def test_a_replica_sorts_after_one_that_a_fast_clock_named():
    ahead = "00000007-29990114T031502.999999Z"
    assert replica_name(7, after=ahead) == "00000007-29990114T031503.000000Z"
    assert replica_name(7, after=None) < ahead
