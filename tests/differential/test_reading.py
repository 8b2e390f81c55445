"""Written cases for list, view, expand and fields."""

import pytest

from support.posts_app import key

POSTS = "/api/collections/posts/records"
EVERYONE = [None, "ada", "ben", "root"]


@pytest.mark.parametrize("account", EVERYONE)
@pytest.mark.parametrize(
    "name", ["posts", "users", "sources", "notes", "vault", "tallies", "_superusers", "missing"]
)
def test_whole_collections(both, account, name):
    both.same("GET", f"/api/collections/{name}/records", account)


@pytest.mark.parametrize("account", EVERYONE)
def test_single_records(both, account):
    for name, record in [
        ("posts", key("post", 7)),
        ("c_posts", key("post", 7)),
        ("POSTS", key("post", 7)),
        ("posts", "missing"),
        ("users", key("ada")),
        ("users", key("cyd")),
        ("sources", key("source", 1)),
        ("notes", key("note", 1)),
        ("vault", key("vault")),
        ("tallies", key("post", 3)),
    ]:
        both.same("GET", f"/api/collections/{name}/records/{record}", account)


@pytest.mark.parametrize(
    "query",
    [
        "page=2&perPage=5",
        "page=5&perPage=5",
        "page=9&perPage=5",
        "page=2&perPage=12",
        "page=0&perPage=0",
        "page=-3&perPage=-3",
        "perPage=5000",
        "perPage=%2B2",
        "page=&perPage=&sort=&filter=&expand=&fields=",
        "page=two",
        "page=1.0",
        "page=%201",
        "page=" + "9" * 30,
        "perPage=1&perPage=2",
        "skipTotal=1&perPage=3",
        "skipTotal=false",
        "skipTotal=yes",
        "sort=-@rowid",
        "sort=%20-score%20,%20id",
        "sort=title,",
        "sort=missing",
        "sort=secret",
        "sort=@now",
        "sort=safe.name",
        "sort=title%3Bdrop",
        "sort=" + ",".join(["id"] * 8),
        "sort=" + ",".join(["id"] * 9),
        "sort=meta." + "a" * 260,
        "sort=@request.auth.id",
        "sort=@random&fields=none",
    ],
)
def test_paging_and_sorting(both, query):
    both.same("GET", f"{POSTS}?{query}")


FILTERS = [
    "title = 'alpha' // the rest is a comment",
    "// first\n(score > 1 // second\n || live = TRUE)\n&& kind != NULL",
    "score > 1 || live = true && kind = 'news'",
    "score=-.5||score=-3",
    r"title = 'it\'s' || title = 'say \"hi\"' || title = 'back\\slash' || title = 'back\slash'",
    r"title ~ '\\' || title ~ '0\%' || title ~ 'a\_'",
    "title ~ 7 || 'alphabet' ~ title",
    "title ~ 'ünï' || title:lower = 'ünï'",
    "1 = 1",
    "'' = null && true != false && 0 = false && 'a' != ''",
    "geoDistance(place.lon, place.lat, 23.32, 42.69,) = 0",
    "strftime('%Y') = strftime('%Y', @now) && strftime('%m', due, 'start of month') = '02'",
    "@todayStart <= @now && @now <= @todayEnd && @yesterday < @tomorrow && @yearEnd >= @monthEnd",
    "@month = 1 || @day = 1 || @weekday = 5 || @yearStart = @monthStart || @second > 60",
    "source.name ?!= '' || sources.name ?= 'alpha'",
    "author.email ~ 'example' || readers.email ?~ 'ben'",
    "team.posts_via_team.team.posts_via_team.team.posts_via_team.id ?= id",
    "team.posts_via_team.team.posts_via_team.team.posts_via_team.team.name ?= ''",
    " || ".join(["score = 1"] * 200),
    " || ".join(["score = 1"] * 201),
    "title = '" + "é" * 1750 + "'",
    "(" * 40 + "live = true" + ")" * 40,
    *("secret = ''", "sponsor.name = ''", "safe.name = ''", "safe.id = ''", "author.tokenKey = ''"),
    *("team.posts_via_sponsor.id = ''", "@request.auth.id = ''", "@collection.vault.name ?= ''"),
    *("missing = 1", "title.x = 1", "title:upper = 1", "title:lower:lower = 1", "@unknown = 1"),
    *("Title = 'alpha'", "tags_via_name.id = ''", "posts_via_team.id = ''", "title:isset = 'beta'"),
    *(" ", "// nothing", "title", "title =", "title == 1", "title = 'open", "score = 1.", "()"),
    *("score = 1e3", "(live = true", "live = true)", "live = true &&", "live = true & score = 1"),
    *("live = true\r\n", "title = '\0'", "title = {:name}", "title. = 1", "lower(title) = 'a'"),
    *("geoDistance(1, 2, 3) = 0", "geoDistance('1', 2, 3, 4) = 0", "strftime(title) = ''"),
]


@pytest.mark.parametrize("text", FILTERS, ids=lambda text: ascii(text[:40]))
def test_written_filters(both, text):
    for account in (None, "root"):
        both.same("GET", POSTS, account, params={"filter": text, "sort": "id", "fields": "id"})


@pytest.mark.parametrize(
    "expand",
    [
        "author,readers",
        "tags, team",
        "source,sources",
        "safe",
        "safe,team",
        "author.teams,author",
        "comments_via_post,covers_via_post",
        "notes_via_post.owner",
        "tags.posts_via_tags",
        "tallies_via_post.post.team",
        "comments_via_post.post.team,comments_via_post.post.tags",
        "comments(post)",
        "covers_via_post.post.covers_via_post.post.covers_via_post.post.team",
        "team.missing",
        "team.missing,team.posts_via_team",
        "covers_via_post.post.safe",
        "missing,title,.team.,,",
    ],
)
def test_expand(both, expand):
    for account in EVERYONE:
        both.same("GET", POSTS, account, params={"expand": expand, "perPage": 7})
    both.same("GET", f"{POSTS}/{key('post', 6)}", params={"expand": expand})


@pytest.mark.parametrize(
    "fields",
    [
        "id,title",
        " id , missing ,,",
        ",",
        "*",
        "secret",
        "meta.b.c,place.lon",
        "*,expand.team.name",
        "expand.*",
        "id,expand.tags.*,expand.author.email",
        "title.x,labels.0",
        "body:excerpt(12)",
        "body:excerpt(12,true),score:excerpt(1)",
        "body:excerpt(200, true)",
        "*:excerpt(3,true)",
        "*,body:excerpt(7)",
        "expand.tags.name:excerpt(2,1)",
        *("body:excerpt", "body:excerpt(0)", "body:excerpt(1,2,3)", "body:other", "id,(", "'id"),
    ],
)
def test_fields(both, fields):
    query = {"fields": fields, "expand": "team,tags,author"}
    both.same("GET", POSTS, params={**query, "perPage": 6})
    both.same("GET", f"{POSTS}/{key('post', 7)}", params=query)


@pytest.mark.parametrize(
    "markup",
    [
        "plain  text\n\twith a < b & c",
        "<ul><li>one</li><li>two <i>and</i> a half</li></ul>three<br>four<hr>five",
        "<html><head><title>T</title><style>p{}</style></head><body>Body<img src=x>text</body>",
        "<div>unclosed <b>bold <!-- note --> &lt;tag&gt; &nbsp;&eacute;<form>x<input>y</form>z",
        "<![unknown[ x ]]> after",
        "日本語のテキストは文字で数えられます。" * 4,
    ],
)
def test_excerpts_of_markup(both, markup):
    path = f"{POSTS}/{key('post', 23)}?fields=body:excerpt(40,true)"
    both.same("PATCH", path, json={"body": markup}, status=200)


def test_a_grouped_view_keeps_its_order_under_a_rule_that_joins(both):
    view = {
        "name": "busiest",
        "type": "view",
        "listRule": "@request.auth.level > 0",
        "viewQuery": "SELECT p.id, count(c.id) AS total FROM posts p"
        " LEFT JOIN comments c ON c.post = p.id GROUP BY p.id ORDER BY total DESC, p.id",
    }
    both.same("POST", "/api/collections", "root", json=view, status=200)
    both.same("GET", "/api/collections/busiest/records", "ben", status=200)
