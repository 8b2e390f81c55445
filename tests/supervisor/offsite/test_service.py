"""The lease, when checks of it overlap a handoff or a reload, or an answer is lost."""

import contextlib

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from pcx_supervisor.config.loader import load_config
from pcx_supervisor.config.paths import StatePaths
from pcx_supervisor.lifecycle.app import App, Host
from pcx_supervisor.logs.reporter import Unattended
from pcx_supervisor.offsite.bucket import Unreachable
from pcx_supervisor.offsite.lease import LeaseLost
from pcx_supervisor.offsite.service import service_of


@pytest.fixture
def service_on(site, tmp_path):
    """Makes a host's service. All of them share one bucket."""
    (bucket := tmp_path / "bucket").mkdir()
    site.add("a", offsite={"url": f"file://{bucket}"})

    def make(host):
        paths = StatePaths(tmp_path / host)
        app = App("a", load_config(site.config), Host(paths, *[None] * 5))
        app.paths.root.mkdir(parents=True, exist_ok=True)
        return service_of(app)

    return make


def failures(service):
    return [entry["message"] for entry in service.app.history.latest_entries() if entry["failed"]]


async def refused(service):
    with pytest.raises(LeaseLost):
        await service.confirm_lease()


def after_next_lease(service, action):
    """Runs `action` once the bucket has stored the next lease, before its answer arrives."""
    bucket = service.archive.bucket
    create = bucket.create

    async def create_and_act(key, content):
        bucket.create = create
        created = await create(key, content)
        await action()
        return created

    bucket.create = create_and_act


async def test_a_check_that_overlaps_a_handoff_reports_no_failure(service_on):
    service = service_on("old")
    await service.confirm_lease()

    async def begin_a_check():
        checks.start_soon(refused, service)
        await wait_all_tasks_blocked()

    after_next_lease(service, begin_a_check)
    async with trio.open_nursery() as checks:
        await service.hand_off()
    assert service.barred.startswith("the app was handed off")
    assert failures(service) == []
    assert (await service_on("new").lease.other_holder()).released


async def test_checks_that_overlap_report_a_lost_lease_once(service_on):
    service = service_on("old")
    await service.confirm_lease()
    await service_on("new").lease.seize()
    async with trio.open_nursery() as checks:
        for _ in range(3):
            checks.start_soon(refused, service)
    assert failures(service) == [service.barred]
    assert "took the lease" in service.barred


async def test_a_lost_lease_is_no_failure_of_the_drill(service_on):
    service = service_on("old")
    await service.confirm_lease()
    await service.hand_off()
    with pytest.raises(LeaseLost, match="handed off"):
        await service.drill(Unattended(app="a"))
    assert failures(service) == []


@pytest.mark.parametrize("recovered_elsewhere", [False, True])
async def test_a_handoff_whose_answer_is_lost_leaves_one_owner(service_on, recovered_elsewhere):
    old, new = service_on("old"), service_on("new")
    await old.confirm_lease()

    async def lose_the_answer():
        raise Unreachable("no answer")

    after_next_lease(old, lose_the_answer)
    with pytest.raises(Unreachable):
        await old.hand_off()
    if recovered_elsewhere:
        await new.lease.seize()
    for service in (old, new):
        with contextlib.suppress(LeaseLost):
            await service.confirm_lease()
    assert (bool(old.barred), bool(new.barred)) == (recovered_elsewhere, not recovered_elsewhere)


async def test_a_handoff_that_the_client_retries_succeeds(service_on):
    service = service_on("old")
    await service.confirm_lease()
    bucket = service.archive.bucket
    create = bucket.create

    async def create_twice(key, content):
        bucket.create = create
        await create(key, content)
        return await create(key, content)

    bucket.create = create_twice
    await service.hand_off()
    assert (await service_on("new").lease.other_holder()).released


async def test_a_put_that_arrives_after_the_next_has_begun_bars_nobody(service_on):
    service = service_on("old")
    await service.confirm_lease()
    bucket, delayed = service.archive.bucket, []
    create = bucket.create

    async def time_out(key, content):
        delayed.append((key, content))
        raise Unreachable("no answer")

    async def come_second(key, content):
        bucket.create = create
        await create(*delayed[0])
        return await create(key, content)

    bucket.create = time_out
    with pytest.raises(Unreachable):
        await service.hand_off()
    bucket.create = come_second
    await service.hand_off()
    assert failures(service) == []


async def test_a_command_that_a_reload_overtakes_fails_and_leaves_the_lease(service_on, site):
    old = service_on("old")
    await old.confirm_lease()
    site.apps["a"]["offsite"]["max_lag"] = "6m"
    site.save()
    old.app.file_config = load_config(site.config)
    new = service_of(old.app)
    for step in (old.confirm_lease, old.hand_off, lambda: old.wait_until(lambda: False)):
        with pytest.raises(LeaseLost, match="a reload changed the app meanwhile"):
            await step()
    await new.confirm_lease()
    with pytest.raises(LeaseLost):
        old.state.save(drilled_at=1.0)
    await service_on("old").confirm_lease()  # As the next supervisor does.
    assert failures(new) == []
