import pytest

from pcx_worker.errors import StartupError
from pcx_worker.routing.router import Middleware, Router

PATTERNS = ["/a/{x}", "/a/b", "/a/{x}/c", "/files/{path...}", "/tree/", "/exact/{$}"]


@pytest.fixture
def router():
    router = Router()
    for pattern in PATTERNS:
        router.add("GET", pattern, print)
    return router


@pytest.mark.parametrize(
    ("path", "pattern", "params"),
    [
        ("/a/b", "/a/b", {}),
        ("/a/z", "/a/{x}", {"x": "z"}),
        ("/a/b/c", "/a/{x}/c", {"x": "b"}),
        ("/a/one%2Ftwo", "/a/{x}", {"x": "one/two"}),
        ("/files/x/y.txt", "/files/{path...}", {"path": "x/y.txt"}),
        ("/tree/deep/er", "/tree/", {"": "deep/er"}),
        ("/exact/", "/exact/{$}", {}),
        ("/exact/more", "/", {}),
        ("/a/", "/", {}),
    ],
)
def test_the_most_specific_route_matches(router, path, pattern, params):
    match = router.match("GET", path)
    assert (match.route.pattern, match.params) == (pattern, params)


def test_head_is_served_by_get_and_other_methods_are_not(router):
    assert router.match("HEAD", "/a/b").route.pattern == "/a/b"
    assert router.match("POST", "/a/b").route.pattern == "/"


def test_an_apps_route_takes_the_place_of_a_built_in_one_in_either_order(router):
    router.add("GET", "/a/b", repr, custom=True)
    router.add("GET", "/up", repr, custom=True)
    router.add("GET", "/up", print)
    assert {router.match("GET", path).route.handler for path in ("/a/b", "/up")} == {repr}


@pytest.mark.parametrize("pattern", ["/a/b", "no-slash", "/a/x{y}"])
def test_a_repeated_or_malformed_pattern_stops_the_start(router, pattern):
    with pytest.raises(StartupError, match="route"):
        router.add("GET", pattern, print)


def test_middleware_runs_by_priority_and_a_routes_own_replaces_one_of_its_id(router):
    router.use(Middleware(abs, priority=5))
    router.use(Middleware(min, id="limit"))
    router.add("GET", "/own", print, Middleware(max, id="limit"))
    assert router.chain(router.match("GET", "/own").route) == (max, abs, print)
