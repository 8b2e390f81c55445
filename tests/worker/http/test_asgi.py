"""The worker as a standard ASGI app with blueprints, on stock Hypercorn and on its own listener."""

import re
import socket
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import httpx
import hypercorn.trio
import pytest
import quart
import trio
from hypercorn.config import Config

from pcx_worker import pages
from pcx_worker.errors import ForbiddenError
from pcx_worker.http.listener import Listener
from pcx_worker.http.pipeline import Pipeline
from pcx_worker.http.relay import Relay, RelayEndpoint
from pcx_worker.lifecycle.launch import boot
from pcx_worker.options import Options
from pcx_worker.pages import blueprints, quart_app
from pcx_worker.routing import actions
from support.deployment import PATIENCE
from support.lifecycle_app import ADA, NOTES, LifecycleApp, titles
from support.streams import Stream

forms = quart.Blueprint("forms", __name__, url_prefix="/forms")


@forms.post("/<kind>")
async def add_note(kind):
    title = (await quart.request.form)["title"]
    app = quart_app.current_event().app
    await quart_app.run_sync(app.create, "notes", {"title": title})
    page = await quart.render_template_string("<p>{{ kind }}: {{ t }}</p>", kind=kind, t=title)
    response = await quart.make_response(page, 201)
    response.headers.setlist("Set-Cookie", ["a=1", "b=2"])
    return response


@forms.get("/fail/<how>")
def fail(how):
    if how == "abort":
        quart.abort(410)
    raise {"forbid": ForbiddenError, "crash": KeyError, "exit": SystemExit}[how]


async def until(condition):
    with trio.fail_after(PATIENCE):
        while not condition():
            await trio.sleep(0.005)


@asynccontextmanager
async def serving(notes, server):
    folders = (notes.folder / f"pb_{name}" for name in ("data", "migrations", "hooks", "public"))
    runtime = boot(Options(*folders, notes.folder / "pocketcontext.json"), "never")
    routes = {"POST /forms/{kind}": actions.WRITE, "GET /forms/fail/{how}": actions.OPEN}
    blueprints.register(runtime, f"{__name__}:forms", routes, body_limit=100)
    asgi_app = pipeline = Pipeline(runtime)
    sock = socket.create_server(("127.0.0.1", 0))
    port = sock.getsockname()[1]
    with runtime.closing:
        async with trio.open_nursery() as nursery:
            if server == "stock":
                config = Config.from_mapping(bind=f"fd://{sock.detach()}", errorlog=None)
                await nursery.start(partial(hypercorn.trio.serve, asgi_app, config))
            else:
                asgi_app = RelayEndpoint(asgi_app) if server == "relay" else asgi_app
                nursery.start_soon(Listener(sock, asgi_app).serve)
            url = f"http://127.0.0.1:{port}"
            async with httpx.AsyncClient(
                base_url=url, timeout=PATIENCE, trust_env=False, verify=False
            ) as http:
                yield SimpleNamespace(
                    http=http,
                    runtime=runtime,
                    app=runtime.app,
                    pipeline=pipeline,
                    port=port,
                    asgi_app=asgi_app,
                )
            await until(lambda: not pipeline.in_flight)
            nursery.cancel_scope.cancel()


@pytest.fixture(params=["stock", "own"])
async def worker(request, notes):
    async with serving(notes, request.param) as served:
        yield served


async def test_a_write_can_be_read_as_a_record_by_sql_and_as_a_file(worker):
    http, content = worker.http, bytes(range(256)) * 4000
    made = await http.post(NOTES, data={"title": "one"}, files={"attachment": ("a.bin", content)})
    note = made.json()
    assert (await http.get(NOTES)).json()["items"] == [note]
    assert (
        await http.get(f"/api/files/notes/{note['id']}/{note['attachment']}")
    ).content == content
    login = await http.post("/api/collections/users/auth-with-password", json=ADA)
    rows = await http.post(
        "/api/context/query",
        json={"sql": "SELECT title FROM notes"},
        headers={"Authorization": login.json()["token"]},
    )
    assert rows.json()["rows"] == [["one"]]


async def test_a_realtime_stream_delivers_and_ends_when_its_client_disconnects(worker):
    def listen():
        # httpx's asynchronous client leaves its generators open when a stream is cut short.
        options = {"base_url": worker.http.base_url, "headers": worker.http.headers}
        with httpx.Client(**options, trust_env=False) as http, Stream(http, "notes") as stream:
            http.post(NOTES, json={"title": "news"})
            return stream.next()

    assert "news" in str(await trio.to_thread.run_sync(listen))
    await until(lambda: not worker.app.realtime.clients)


async def test_a_waiting_write_is_dropped_when_its_client_disconnects(worker, notes):
    worker.app.db.gate.lock()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(partial(worker.http.post, NOTES, json={"title": "never"}))
        await until(lambda: worker.pipeline.waiting.count)
        nursery.cancel_scope.cancel()
    await until(lambda: not worker.pipeline.in_flight)
    worker.app.db.gate.unlock()
    assert titles(notes.data) == []


@pytest.mark.parametrize(
    ("path", "file", "kind"),
    [
        ("/_/", "templates/account.html", "html"),
        ("/_/auth.js", "assets/auth.js", "javascript"),
        ("/_/auth.css", "assets/auth.css", "css"),
    ],
)
async def test_the_account_page_has_its_own_headers_and_the_middlewares(notes, path, file, kind):
    async with serving(notes, "own") as worker:
        answer = await worker.http.get(path, headers={"Origin": "https://app.example.com"})
        head = await worker.http.head(path)
    assert answer.content == Path(pages.__file__).parent.joinpath(file).read_bytes()
    assert answer.headers["content-type"] == f"text/{kind}; charset=utf-8"
    assert "script-src 'self'" in answer.headers["content-security-policy"]
    assert answer.headers["x-content-type-options"] == "nosniff"
    assert answer.headers["access-control-allow-origin"] == "*"
    assert head.headers["content-length"] == str(len(answer.content))


async def test_each_view_has_a_route_and_each_route_a_view(notes):
    async with serving(notes, "own") as worker:
        rules = quart_app.create_app(worker.runtime).url_map.iter_rules()
        views = {
            (method, re.sub(r"<(\w+)>", r"{\1}", rule.rule))
            for rule in rules
            for method in rule.methods - {"HEAD", "OPTIONS"}
        }
        assert views == {
            (route.method, route.pattern.removesuffix("{$}"))
            for route in worker.app.router.routes
            if route.handler is blueprints.pass_to_quart
        }


async def test_an_app_can_replace_a_blueprints_route_and_wrap_the_others(worker):
    worker.app.route("GET", "/_/auth.css")(lambda e: e.text(200, "the app's"))

    @worker.app.middleware()
    def around(e):
        e.next()
        e.response.headers["cache-control"] = f"saw {e.response.status}"

    assert (await worker.http.get("/_/auth.css")).text == "the app's"
    assert (await worker.http.get("/forms/fail/abort")).headers["cache-control"] == "saw 410"


async def test_a_view_writes_within_its_body_limit_and_its_template_escapes(worker, notes):
    answer = await worker.http.post("/forms/memo", data={"title": "<b>"})
    assert (answer.status_code, answer.text) == (201, "<p>memo: &lt;b&gt;</p>")
    assert answer.headers.get_list("set-cookie") == ["a=1", "b=2"]
    assert (await worker.http.post("/forms/memo", data={"title": "x" * 100})).status_code == 413
    assert (await worker.http.post("/forms/a%2Fb", data={"title": "x"})).status_code == 404
    assert titles(notes.data) == ["<b>"]


async def test_a_views_error_is_answered_like_any_routes(worker):
    for how, status in (("forbid", 403), ("crash", 500)):
        assert (await worker.http.get(f"/forms/fail/{how}")).json()["status"] == status
    assert (await worker.http.get("/forms/fail/exit")).status_code == 500
    assert (await worker.http.get("/_/")).status_code == 200


async def test_a_views_write_waits_for_the_gate_and_follows_a_hand_over(
    worker, notes, tmp_path, tmp_path_factory
):
    async def post():
        assert (await worker.http.post("/forms/memo", data={"title": "late"})).status_code == 201

    newer = LifecycleApp(tmp_path / "newer").give_data(tmp_path_factory)
    worker.app.db.gate.hold()
    async with serving(newer, "relay") as successor, trio.open_nursery() as nursery:
        nursery.start_soon(post)
        await until(lambda: worker.pipeline.waiting.count)
        assert worker.pipeline.in_flight == 1
        worker.pipeline.relay = Relay(successor.port, successor.asgi_app.secret)
        worker.pipeline.waiting.close()
    assert (titles(notes.data), titles(newer.data)) == ([], ["late"])
