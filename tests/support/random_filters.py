"""Seeded random filters and sorts over the magazine's posts."""

from support.posts_app import DATES, KINDS, LABELS, WORDS, key

OPERATORS = ["=", "=", "=", "!=", "!=", "~", "!~", "<", "<=", ">", ">="]


def quoted(text):
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


TEXTS = [*map(quoted, WORDS), "'al%'", "'%a'", "'_'", "'\\%'", "'%\\_%'", "'LPH'", "null"]
NUMBERS = ["0", "1", "2", "7", "-3", "1.5", "'7'", "true", "false", "null", "''"]
TIMES = [*map(quoted, DATES), "'2023'", "@now", "@yesterday", "@todayStart", "@monthEnd", "null"]
CHOICES = [*map(quoted, KINDS + LABELS), "''", "'e'", "'[]'"]
IDS = [
    *(quoted(key(name, n)) for name in ("team", "tag", "post") for n in (0, 1, 2)),
    *(quoted(key(name)) for name in ("ada", "ben")),
    "''",
    "null",
]

# Each entry pairs some paths with literals that are likely to match them.
PUBLIC = [
    (
        "title title:lower author.name team.name tags.name tags.name:lower readers.name"
        " comments_via_post.text covers_via_post.caption author.teams.name author.email"
        " tags.posts_via_tags.title team.posts_via_team.title tallies_via_post.first"
        " meta meta:lower meta.1 meta.b.c meta.b meta.a",
        TEXTS,
    ),
    (
        "score live tags:length labels:length author:length kind:length tags.weight team.size"
        " comments_via_post.stars meta meta.a meta.0 meta.2.a meta.list.0 place.lon place.lat"
        " readers.teams:length readers.level author.verified tallies_via_post.comments"
        " tallies_via_post.best geoDistance(place.lon,place.lat,23.32,42.69)",
        NUMBERS,
    ),
    ("due created tags.since strftime('%Y',due) strftime('%Y',tags.since,'+3years')", TIMES),
    ("kind kind:each labels labels:each readers.role comments_via_post.post.labels:each", CHOICES),
    (
        "id team team.id author author.id tags tags.id tags:each readers:each readers.id"
        " author.teams:each comments_via_post.id covers_via_post.post",
        IDS,
    ),
]
PRIVILEGED = [
    (
        "secret safe.name sponsor.name source.name sources.name notes_via_post.text readers.email"
        " @collection.tags.name @collection.tags:other.name @collection.vault.name"
        " @collection.covers.post.title @request.auth.name @request.auth.teams.name"
        " @request.auth.missing @request.query.word @request.query.word:lower @request.query.none"
        " @request.headers.x_word @request.method @request.context @request.auth.collectionName",
        TEXTS,
    ),
    (
        "@request.auth.level @request.auth.verified @request.auth.teams:length @request.query.score"
        " @request.query.word:isset @request.query.none:isset @collection.teams.size @year",
        NUMBERS,
    ),
    (
        "@request.auth.id @request.auth.teams:each @request.auth.teams.id @collection.notes.owner"
        " @collection.notes.post @request.auth.notes_via_owner.post author team id readers.id",
        IDS,
    ),
]
SUBMITTED = [
    (
        "@request.body.title @request.body.title:lower @request.body.meta @request.body.meta.b.c"
        " @request.body.team.name @request.body.tags.name @request.body.extra title team.name",
        TEXTS,
    ),
    (
        "@request.body.score @request.body.live @request.body.meta.a @request.body.tags:length"
        " @request.body.kind:length @request.body.title:isset @request.body.meta.a:isset"
        " @request.body.title:changed @request.body.score:changed @request.body.tags:changed"
        " @request.body.meta:changed @request.body.live:changed @request.body.tags.weight live",
        NUMBERS,
    ),
    ("@request.body.kind @request.body.labels @request.body.labels:each kind labels:each", CHOICES),
    ("@request.body.team @request.body.team.id @request.body.tags:each tags.id team", IDS),
]
SORTS = (
    "title title:lower score live due kind labels meta meta.a place.lat tags:length team.name"
    " author.name author.level covers_via_post.caption created @rowid"
)


def comparison(rng, vocabulary):
    paths, literals = rng.choice(vocabulary)
    left, right = rng.choice(paths.split()), rng.choice(literals)
    if not _only_on_the_left(left):
        if (roll := rng.random()) < 0.3:
            others = (paths if roll < 0.23 else rng.choice(vocabulary)[0]).split()
            right = rng.choice([path for path in others if not _only_on_the_left(path)])
        if rng.random() < 0.15:
            left, right = right, left
    return f"{left} {rng.choice(['', '', '?'])}{rng.choice(OPERATORS)} {right}"


def _only_on_the_left(path):
    """Elsewhere, or against another path, PocketBase's SQL for these has accidents of its own."""
    submitted_item = path.startswith("@request.body") and path.endswith(":each")
    return "(" in path or path.endswith(":isset") or submitted_item


def expression(rng, vocabulary, depth=2):
    if depth == 0 or rng.random() < 0.5:
        return comparison(rng, vocabulary)
    left, right = (expression(rng, vocabulary, depth - 1) for _ in range(2))
    text = f"{left} {rng.choice(['&&', '||'])} {right}"
    return f"({text})" if rng.random() < 0.5 else text


def sort(rng):
    """Ends with `id`: the order of ties is the query planner's choice."""
    names = rng.sample(SORTS.split(), rng.randint(0, 2))
    return ",".join(rng.choice(["", "-", "+"]) + name for name in [*names, "id"])
