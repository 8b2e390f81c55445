"""Hours of supervision on Trio's virtual clock: the real keeper and App, and fake workers."""

import itertools
import random
from types import SimpleNamespace

import pytest
import trio

from pcx_supervisor.config.loader import load_config
from pcx_supervisor.config.model import Backoff
from pcx_supervisor.config.paths import StatePaths
from pcx_supervisor.errors import SupervisorError
from pcx_supervisor.lifecycle import keeper as keeper_module
from pcx_supervisor.lifecycle.app import App, Host
from pcx_supervisor.lifecycle.keeper import Keeper, RestartDelays
from pcx_supervisor.lifecycle.states import TRANSITIONS, Event, State, after

HOUR = 3600


class FakeWorker:
    release_id = "release"
    stopping_idle = False
    lock_changes = 0

    def __init__(self):
        self.started_at = trio.current_time()
        self.last_probe, self.answer = {}, {}
        self.delay, self.limit_exceeded, self.ended_at = 0, None, None
        self._ended = trio.Event()

    alive = property(lambda self: not self._ended.is_set())

    def die(self):
        self.ended_at = self.ended_at or trio.current_time()
        self._ended.set()

    async def call(self, op):
        await trio.sleep(self.delay)
        return self.answer

    async def wait(self):
        await self._ended.wait()
        return -9

    async def stop(self, timeout):
        self.die()

    def explain_end(self):
        return "the worker was killed by SIGKILL"

    def sample_cpu(self):
        return 0


@pytest.fixture
async def world(tmp_path, monkeypatch, nursery):
    """Each test must name `autojump_clock` itself: pytest-trio looks for a clock nowhere else."""
    (tmp_path / "apps.toml").write_text('[apps.a]\npath = "a"\nlisten = "127.0.0.1:1"')
    host = Host(
        StatePaths(tmp_path),
        ports=None,
        programs=None,
        recover_upgrade=None,
        migrate_data=None,
        schedule_backups=lambda app: trio.sleep_forever(),
    )
    host.paths.create()
    app = App("a", load_config(tmp_path / "apps.toml"), host)
    app.paths.create()
    app.log = SimpleNamespace(run=trio.sleep_forever, note=lambda *_: None)
    world = SimpleNamespace(app=app, starts=[], broken=False, boot_seconds=0, needs_recovery=False)

    async def spawn(release, migrate):
        await trio.sleep(world.boot_seconds)
        if world.broken:
            raise SupervisorError("bad hook")
        return FakeWorker()

    async def start_app(app, failed_before):
        world.starts.append(trio.current_time())
        if world.needs_recovery:
            async with app.operation("recovery", background=True):
                world.needs_recovery = False
        await app.bring_up(None, migrate="never")
        return Event.BOOTED

    app.spawn = spawn
    monkeypatch.setattr(keeper_module, "start_app", start_app)
    await nursery.start(Keeper(app).run)
    await app.lifecycle.wait_for_start()
    return world


def gaps(moments):
    return [later - earlier for earlier, later in itertools.pairwise(moments)]


def test_every_state_can_be_reached_and_can_lead_back_to_ready():
    def reachable(start):
        found = {start}
        for _ in State:
            found |= {target for state in found for target in TRANSITIONS[state].values()}
        return found

    assert all(reachable(state) == set(State) for state in State)
    assert all(after(state, Event.STOP) is State.STOPPED for state in State)


def test_delays_double_up_to_the_cap_and_are_jittered():
    delays, policy = RestartDelays(random.Random(1)), Backoff(initial=1, max=30)
    found = [delays.next(policy, uptime=None) for _ in range(2000)]
    for delay, ceiling in zip(found, [1, 1, 2, 4, 8, 16, *[30] * 1994], strict=True):
        assert ceiling / 2 <= delay <= ceiling
    assert len(set(found)) == len(found)


async def test_a_broken_app_is_retried_at_the_cap_and_never_given_up(world, autojump_clock):
    world.broken = True
    world.app.worker.die()
    await trio.sleep(24 * HOUR)
    assert all(15 <= gap <= 30 for gap in gaps(world.starts[10:]))
    assert (world.app.state, world.app.lifecycle.reason) == (State.BACKOFF, "bad hook")
    assert 0 < world.app.lifecycle.retry_at - trio.current_time() <= 30
    assert world.app.paths.history.read_text().count("bad hook") == 1
    world.broken = False
    await trio.sleep(30)
    assert (world.app.state, world.app.lifecycle.reason) == (State.READY, None)


async def test_only_stable_uptime_resets_the_backoff(world, autojump_clock):
    async def crash_after(seconds):
        await trio.sleep(seconds)
        worker = world.app.worker
        worker.die()
        await world.app.lifecycle.until(lambda: world.app.worker)
        return world.starts[-1] - worker.ended_at

    waits = [await crash_after(1) for _ in range(10)]
    assert waits[0] == 0
    assert min(waits[-2:]) >= 15
    assert await crash_after(31) == 0
    assert world.app.lifecycle.restarts == 11


async def test_a_hung_worker_is_unhealthy_and_then_replaced(world, autojump_clock):
    hung = world.app.worker
    hung.delay = HOUR
    await trio.sleep(8)
    assert world.app.state is State.UNHEALTHY
    assert "did not answer its health probe in 5s" in world.app.lifecycle.reason
    await trio.sleep(14)
    assert hung.ended_at - hung.started_at == 3 * (2 + 5)
    assert world.app.state is State.READY


async def test_a_busy_worker_is_not_a_dead_one(world, autojump_clock):
    busy = world.app.worker
    busy.answer = {"inFlight": 5000, "shed": 10**6, "writer": {"name": "batch", "seconds": 10}}
    for _ in range(100):
        busy.delay = HOUR
        await world.app.lifecycle.until(lambda: world.app.state is State.UNHEALTHY)
        busy.delay = 4.9
        await world.app.lifecycle.until(lambda: world.app.state is State.READY)
    assert world.app.worker is busy


@pytest.mark.parametrize(("key", "seconds"), [("writer", 31), ("oldest", 121)])
async def test_code_that_never_returns_is_named_and_costs_a_restart(
    world, autojump_clock, key, seconds
):
    wedged = world.app.worker
    wedged.answer = {key: {"name": "hook loop.py", "seconds": seconds - 2}}
    await trio.sleep(60)
    assert wedged.alive
    wedged.answer[key]["seconds"] = seconds
    await trio.sleep(7)
    assert not wedged.alive
    assert "hook loop.py has" in world.app.paths.history.read_text()


async def test_a_senseless_answer_costs_that_worker_and_not_the_supervisor(world, autojump_clock):
    senseless = world.app.worker
    senseless.answer = {"writer": "nonsense"}
    await trio.sleep(10)
    assert (senseless.alive, world.app.state) == (False, State.READY)


async def test_nothing_is_probed_or_restarted_while_an_operation_has_taken_over(
    world, autojump_clock
):
    async with world.app.taken_over():
        world.app.worker.die()
        await trio.sleep(HOUR)
        assert (world.app.state, len(world.starts)) == (State.UPGRADING, 1)
    assert await world.app.lifecycle.wait_for_start() is State.READY


@pytest.mark.parametrize("broken", [False, True])
async def test_an_operation_lets_a_worker_that_is_coming_up_succeed_or_fail(
    world, autojump_clock, broken
):
    world.boot_seconds, world.broken = 10, broken
    async with world.app.operation("upgrade"):
        world.app.worker.die()
        await trio.sleep(1)
        async with world.app.taken_over():
            assert trio.current_time() == 10
            await trio.sleep(HOUR)
            assert (world.app.state, bool(world.app.worker)) == (State.UPGRADING, not broken)


async def test_an_operation_does_not_wait_for_a_start_that_waits_for_it(world, autojump_clock):
    world.needs_recovery = True
    async with world.app.operation("upgrade"):
        world.app.worker.die()
        await trio.sleep(1)
        async with world.app.taken_over():
            assert (trio.current_time(), world.app.worker) == (1, None)
    assert await world.app.lifecycle.wait_for_start() is State.READY


async def test_a_second_command_is_refused_but_background_work_waits(
    world, autojump_clock, nursery
):
    async def hold(name, **options):
        async with world.app.operation(name, **options):
            await trio.sleep(60)

    nursery.start_soon(hold, "upgrade")
    await trio.sleep(1)
    with pytest.raises(SupervisorError, match="busy with `upgrade`"):
        await hold("restore")
    await hold("backup", background=True)
    assert trio.current_time() == 120
