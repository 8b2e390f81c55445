"""Which of Litestream's files are sent."""

from pcx_supervisor.offsite.archive import Segment
from pcx_supervisor.offsite.replication import unsent

SINGLE = [Segment(0, txid, txid, 0, 1) for txid in (1, 2, 3)]
MERGED = Segment(1, 1, 3, 0, 1)


def test_a_merged_file_does_not_send_the_database_again():
    assert unsent([MERGED, *SINGLE], 1) == SINGLE[1:]


def test_a_merged_file_stands_in_for_transactions_that_are_gone():
    assert unsent([MERGED, SINGLE[2]], 1) == [MERGED]
    assert unsent([MERGED, SINGLE[1]], 1) == [MERGED]
    assert unsent([MERGED, *SINGLE], 3) == []
