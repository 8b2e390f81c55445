from pcx_supervisor.offsite.pacing import Pacing

MIB = 1024 * 1024


def copies_in_a_day(size, every):
    pacing = Pacing()
    return sum(not pacing.admit(size, now) for now in range(0, 86_400, every))


def test_three_copies_go_at_once_and_the_fourth_waits_a_second_for_each_mebibyte():
    pacing = Pacing()
    assert [pacing.admit(100 * MIB, now) for now in (0, 0, 0, 0, 40, 100)] == [0, 0, 0, 100, 60, 0]


def test_a_crash_loop_copies_a_large_database_every_quarter_of_an_hour():
    assert copies_in_a_day(10_000 * MIB, every=30) == 2 + 96


def test_a_small_database_never_waits():
    assert copies_in_a_day(5 * MIB, every=30) == 2880
