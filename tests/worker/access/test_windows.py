from pcx_worker.access.windows import Windows
from pcx_worker.values.networks import client_key, is_listed


class Clock:
    now = 100.0

    def __call__(self):
        return self.now


def test_a_key_waits_for_the_end_of_its_window():
    clock = Clock()
    windows = Windows(clock=clock)
    assert [windows.take("a", 2, 10) for _ in range(3)] == [0, 0, 10]
    assert windows.take("b", 2, 10) == 0
    clock.now += 9.5
    assert windows.take("a", 2, 10) == 1
    clock.now += 0.5
    assert [windows.take("a", 2, 10) for _ in range(3)] == [0, 0, 10]


def test_the_oldest_window_makes_room():
    windows = Windows(max_keys=2, clock=Clock())
    for key in "abc":
        windows.take(key, 1, 10)
    assert [windows.wait(key, 1) for key in "abc"] == [0, 10, 10]


def test_an_ipv6_subnet_is_one_client():
    assert client_key("2001:db8::1") == client_key("2001:db8::2") != client_key("2001:db8:1::1")
    assert client_key("::ffff:192.0.2.1") == client_key("192.0.2.1") != client_key("192.0.2.2")


def test_lists_hold_addresses_and_subnets():
    listed = ["192.0.2.0/24", "2001:db8::1", "nonsense"]
    assert all(is_listed(ip, listed) for ip in ("192.0.2.9", "::ffff:192.0.2.9", "2001:db8::1"))
    assert not any(is_listed(ip, listed) for ip in ("192.0.3.1", "2001:db8::2", ""))
