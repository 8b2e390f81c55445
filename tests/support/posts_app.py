"""A fictional magazine: made by PocketBase through its API, or by pcx in this process."""

import random
from contextlib import contextmanager

from pcx_worker.options import Options
from pcx_worker.records.fields import field_from_json
from pcx_worker.records.request_info import RequestInfo
from pcx_worker.runtime import open_app
from support.pocketbase import PASSWORD

USERS = "_pb_users_auth_"
ACCOUNTS = ("ada", "ben", "cyd", "dot")
OPEN = dict.fromkeys(("listRule", "viewRule", "createRule", "updateRule", "deleteRule"), "")
WORDS = ["", "alpha", "Alpha", "beta", "50%", "a_b", "it's", 'say "hi"', "back\\slash", "Ünï", "7"]
DATES = ["", "2020-02-29 12:00:00.000Z", "2023-07-01 00:00:00.000Z", "2999-01-01 08:30:00.000Z"]
JSON_VALUES = [
    None, 7, 1.5, True, "alpha", [], [1, "beta", {"a": 2}],
    {"a": 1, "b": {"c": "alpha"}, "list": [7, 8]}, {"a": "", "b": None}, {"a": False},
]  # fmt: skip
KINDS = ["news", "essay", "review"]
LABELS = ["red", "green", "blue"]


def key(name, number=""):
    """A record id that reads well in a failure: `key("post", 3)` is `post00000000003`."""
    return name + str(number).rjust(15 - len(name), "0")


def field(kind, name, **options):
    return {"type": kind, "name": name, **options}


def relation(name, target, most=1, **options):
    return field("relation", name, collectionId=target, maxSelect=most, **options)


def collection(name, fields, **options):
    return {"id": f"c_{name}", "name": name, "type": "base", "fields": fields, **OPEN, **options}


SCHEMA = [
    collection("teams", [field("text", "name"), field("number", "size")]),
    collection("tags", [field("text", "name"), field("number", "weight"), field("date", "since")]),
    collection(
        "sources",
        [field("text", "name"), field("bool", "public")],
        listRule="public = true",
        viewRule='public = true || @request.auth.role = "editor"',
    ),
    collection("vault", [field("text", "name")], **dict.fromkeys(OPEN)),
    collection(
        "posts",
        [
            field("text", "title"),
            field("editor", "body"),
            field("number", "score"),
            field("bool", "live"),
            field("date", "due"),
            field("select", "kind", values=KINDS, maxSelect=1),
            field("select", "labels", values=LABELS, maxSelect=3),
            field("json", "meta"),
            field("geoPoint", "place"),
            field("text", "secret", hidden=True),
            relation("author", USERS),
            relation("readers", USERS, 5),
            relation("team", "c_teams"),
            relation("tags", "c_tags", 5),
            relation("source", "c_sources"),
            relation("sources", "c_sources", 5),
            relation("safe", "c_vault"),
            relation("sponsor", "c_teams", hidden=True),
            field("autodate", "created", onCreate=True),
        ],
    ),
    collection(
        "comments",
        [field("text", "text"), field("number", "stars"), relation("post", "c_posts")],
    ),
    collection(
        "covers",
        [field("text", "caption"), relation("post", "c_posts")],
        indexes=["CREATE UNIQUE INDEX one_cover ON covers (post)"],
    ),
    collection(
        "notes",
        [field("text", "text"), relation("post", "c_posts"), relation("owner", USERS)],
        listRule="owner = @request.auth.id",
        viewRule="owner = @request.auth.id",
    ),
    {
        "id": "c_tallies",
        "name": "tallies",
        "type": "view",
        "listRule": "",
        "viewRule": "",
        "viewQuery": "SELECT p.id, p.id AS post, p.title, p.tags, count(c.id) AS comments,"
        " max(c.stars) AS best, min(c.text) AS first FROM posts p"
        " LEFT JOIN comments c ON c.post = p.id GROUP BY p.id",
    },
]
USER_FIELDS = [
    field("select", "role", values=["editor", "writer"], maxSelect=1),
    field("number", "level"),
    relation("teams", "c_teams", 5),
]
USER_RULES = {"listRule": "", "viewRule": "", "manageRule": '@request.auth.role = "editor"'}


@contextmanager
def opened(folder):
    """The magazine as an app in this process, with a superuser whose id is `key("root")`."""
    folders = (folder / name for name in ("pb_data", "pb_migrations", "pb_hooks", "pb_public"))
    with open_app(Options(*folders, context_config=None)) as app:
        with app.transaction():
            app.import_collections(SCHEMA[:1])
            users = app.find_collection("users")
            users.update(USER_RULES)
            users.add_fields(*map(field_from_json, USER_FIELDS))
            app.save(users)
            app.import_collections(SCHEMA[1:])
            root = "_superusers", {"id": key("root"), "email": "root@example.com"}
            for name, values in (root, *_records()):
                record = app.new_record(name, values)
                if record.collection.is_auth:
                    record.set_random_password()
                app.save(record)
        yield app


def request(app, account=None, body=None, **query):
    """What rules see of a request by the account with that name."""
    collection = "_superusers" if account == "root" else "users"
    auth = app.find_record(collection, key(account)) if account else None
    return RequestInfo(auth=auth, body=body or {}, query=query)


def build(server):
    """Fills a running PocketBase, and returns a token for each account by name."""
    users = server.expect("GET", "/api/collections/users")
    server.expect("POST", "/api/collections", json=SCHEMA[0])
    next(each for each in users["fields"] if each["name"] == "password")["cost"] = 4
    extended = {"fields": users["fields"] + USER_FIELDS, **USER_RULES}
    server.expect("PATCH", "/api/collections/users", json=extended)
    for definition in SCHEMA[1:]:
        server.expect("POST", "/api/collections", json=definition)
    batch = {"enabled": True, "maxRequests": 50, "timeout": 30}
    server.expect("PATCH", "/api/settings", json={"batch": batch})
    for name, record in _records():
        login = {"password": PASSWORD, "passwordConfirm": PASSWORD} if name == "users" else {}
        server.expect("POST", f"/api/collections/{name}/records", json=record | login)
    return {name: server.log_in("users", f"{name}@example.com") for name in ACCOUNTS}


def _records():
    rng = random.Random(3)
    pick = rng.choice

    def some(values):
        return rng.sample(values, rng.randint(0, 3))

    teams, tags, sources, posts = (
        [key(name, n) for n in range(count)]
        for name, count in (("team", 3), ("tag", 6), ("source", 4), ("post", 24))
    )
    users = [key(name) for name in ACCOUNTS]
    for n, team in enumerate(teams):
        yield "teams", {"id": team, "name": WORDS[n], "size": n}
    for n, tag in enumerate(tags):
        yield "tags", {"id": tag, "name": WORDS[n], "weight": n % 3, "since": pick(DATES)}
    for n, source in enumerate(sources):
        yield "sources", {"id": source, "name": WORDS[n + 1], "public": n % 2 == 0}
    yield "vault", {"id": key("vault"), "name": "alpha"}
    for n, name in enumerate(ACCOUNTS):
        account = {
            "id": key(name),
            "email": f"{name}@example.com",
            "emailVisibility": n % 2 == 1,
            "verified": n < 2,
            "name": WORDS[n],
            "role": ["editor", "writer", "writer", ""][n],
            "level": n,
            "teams": teams[n:],
        }
        yield "users", account
    for n, post in enumerate(posts):
        values = {
            "id": post,
            "title": WORDS[n % len(WORDS)],
            "body": f"<h1>Part {n}</h1><p>Some <b>bold</b>  text &amp; more</p><script>x</script>",
            "score": pick([0, 1, 2, 7, -3, 1.5]),
            "live": pick([True, False]),
            "due": pick(DATES),
            "kind": pick(["", *KINDS]),
            "labels": some(LABELS),
            "meta": JSON_VALUES[n % len(JSON_VALUES)],
            "place": {"lon": pick([0, 23.32, -70]), "lat": pick([0, 42.69])},
            "secret": pick(WORDS),
            "author": pick(["", *users]),
            "readers": some(users),
            "team": pick(["", *teams]),
            "tags": some(tags),
            "source": pick(["", *sources]),
            "sources": some(sources),
            "safe": pick(["", key("vault")]),
            "sponsor": pick(teams),
        }
        yield "posts", values
    for n in range(30):
        values = {"text": pick(WORDS), "stars": pick([0, 1, 2, 7]), "post": pick(["", *posts[:16]])}
        yield "comments", {"id": key("comment", n), **values}
    for n in range(8):
        yield "covers", {"id": key("cover", n), "caption": pick(WORDS), "post": posts[2 * n]}
        values = {"text": pick(WORDS), "post": posts[n // 2 * 3], "owner": users[n % 3]}
        yield "notes", {"id": key("note", n), **values}
