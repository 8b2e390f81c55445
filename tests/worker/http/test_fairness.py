"""A caller who floods a pool delays and loses only its own requests."""

import threading
from contextlib import asynccontextmanager
from functools import partial

import trio
import trio.testing

from pcx_worker.http import pools
from pcx_worker.http.errors import Overloaded
from pcx_worker.http.fairness import Callers
from pcx_worker.routing.messages import Request
from support.deployment import PATIENCE


@asynccontextmanager
async def held_pool(threads, ran, refused):
    """Gives a pool, and a function that submits jobs which wait until the block has ended."""
    pool, released = pools.ThreadPool("test", threads), threading.Event()

    async def run(job, **options):
        try:
            await pool.run(job, lambda: ran.append(released.wait(PATIENCE) and job), **options)
        except Overloaded:
            refused.append(job)

    async def submit(jobs, **options):
        for job in jobs.split():
            nursery.start_soon(partial(run, job, caller=job[0], **options))
            await trio.testing.wait_all_tasks_blocked()

    async with trio.open_nursery() as nursery:
        try:
            yield pool, submit
        finally:
            released.set()


async def test_callers_take_turns_and_each_keeps_its_own_order():
    async with held_pool(1, ran := [], []) as (_, submit):
        await submit("a1 a2 a3 b1 b2 c1")
    assert ran == ["a1", "b1", "c1", "a2", "b2", "a3"]


async def test_one_caller_leaves_a_thread_for_the_others():
    async with held_pool(3, ran := [], []) as (pool, submit):
        await submit("a1 a2 a3 a4")
        assert await pool.run("other", lambda: len(ran), caller="b") == 0


async def test_a_full_queue_refuses_the_newest_jobs_of_whoever_has_most(monkeypatch):
    monkeypatch.setattr(pools, "MAX_QUEUED", 3)
    async with held_pool(1, ran := [], refused := []) as (_, submit):
        await submit("a1 a2 a3 a4 a5 b1 b2 b3")
    assert (ran, refused) == (["a1", "b1", "a2", "b2"], ["a5", "a4", "a3", "b3"])


async def test_a_job_that_must_run_is_not_displaced(monkeypatch):
    monkeypatch.setattr(pools, "MAX_QUEUED", 2)
    async with held_pool(1, [], refused := []) as (_, submit):
        await submit("a1 a2 a3", must_run=True)
        await submit("b1")
    assert refused == ["b1"]


def test_an_account_is_one_caller_and_made_up_tokens_share_their_address(app):
    callers = Callers(app)

    def caller(token, account_id="", ip="192.0.2.1"):
        headers = {"authorization": token}
        callers.learn(request := Request("GET", "/", "", headers, account_id=account_id))
        request.remote_ip = ip
        return callers.of(request)

    assert caller("login", "ada") == caller("grant", "ada", "192.0.2.2") != caller("other", "bob")
    assert caller("made") == caller("up") != caller("up", ip="192.0.2.2")
    assert len({caller(""), caller("made"), caller("login", "ada")}) == 3


def test_a_revoked_token_stops_queueing_as_its_account(app):
    callers, headers = Callers(app), {"authorization": "token"}
    callers.learn(Request("GET", "/", "", headers, account_id="ada"))
    revoked = Request("GET", "/", "", headers)
    assert callers.of(revoked) == "ada"
    callers.learn(revoked)
    assert callers.of(revoked) == callers.of(Request("GET", "/", "", {"authorization": "made up"}))


def test_guests_behind_a_trusted_proxy_are_told_apart(app):
    settings = app.settings.copy()
    settings.trusted_proxy.headers = ["X-Forwarded-For"]
    app.save(settings)
    guests = (Request("GET", "/", "", {"x-forwarded-for": f"192.0.2.{n}"}) for n in (1, 2, 1))
    assert len(set(map(Callers(app).of, guests))) == 2
