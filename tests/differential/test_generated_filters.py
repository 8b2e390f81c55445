"""Seeded random filters, sorts and rules select the same records on both servers.

PCX_FILTER_ROUNDS=50 runs fifty times as many, for a longer search.
"""

import os
import random

import pytest

from support import random_filters
from support.posts_app import ACCOUNTS, JSON_VALUES, KINDS, LABELS, OPEN, WORDS, key
from support.random_filters import PRIVILEGED, PUBLIC, SUBMITTED

ROUNDS = int(os.environ.get("PCX_FILTER_ROUNDS", "1"))
POSTS = "/api/collections/posts/records"
CONTEXT = {"word": "Alpha", "score": "7"}
HEADERS = {"X-Word": "beta"}


class Tally:
    """Collects every difference, and checks that the cases were not all of one outcome."""

    def __init__(self, both):
        self.both = both
        self.reports = []
        self.outcomes = set()

    def compare(self, note, *request, **options):
        response, report = self.both.compare(*request, **options)
        if report:
            self.reports.append(f"{note}\n  {report}")
        total = response.json().get("totalItems") if response.content else None
        self.outcomes.add((response.status_code, total))

    def finish(self, *, variety):
        assert not self.reports, f"{len(self.reports)} differ:\n" + "\n".join(self.reports[:10])
        assert len(self.outcomes) >= variety


@pytest.fixture
def tally(both):
    yield Tally(both)
    set_rules(both, **OPEN)


def set_rules(both, **rules):
    for server in (both.pocketbase, both.pcx):
        server.expect("PATCH", "/api/collections/posts", json=rules)


@pytest.mark.parametrize(
    ("account", "vocabulary"),
    [(None, PUBLIC), ("ben", PUBLIC), ("root", PUBLIC + PRIVILEGED)],
    ids=["guest", "user", "superuser"],
)
def test_filters_and_sorts(tally, account, vocabulary):
    rng = random.Random(f"filters as {account}")
    for _ in range(110 * ROUNDS):
        text = random_filters.expression(rng, vocabulary)
        query = {"filter": text, "sort": random_filters.sort(rng), "fields": "id", **CONTEXT}
        tally.compare(text, "GET", POSTS, account, params=query, headers=HEADERS)
    tally.finish(variety=15)


def test_list_and_view_rules(both, tally):
    rng = random.Random("read rules")
    for _ in range(30 * ROUNDS):
        rule = random_filters.expression(rng, PUBLIC + PRIVILEGED * 2)
        set_rules(both, listRule=rule, viewRule=rule)
        for account in (None, *rng.sample(ACCOUNTS, 2)):
            query = {"sort": "id", "fields": "id", **CONTEXT}
            if rng.random() < 0.5:
                query["filter"] = random_filters.comparison(rng, PUBLIC)
            tally.compare(rule, "GET", POSTS, account, params=query, headers=HEADERS)
            one = f"{POSTS}/{key('post', rng.randrange(24))}"
            tally.compare(rule, "GET", one, account, params=query, headers=HEADERS)
    tally.finish(variety=10)


@pytest.mark.parametrize(
    ("rule", "path"),
    [
        ("notes_via_post.owner ?= @request.auth.id", "notes_via_post.text"),
        ("comments_via_post.stars ?> 1", "comments_via_post.text"),
        ("tags.weight ?= 1", "tags.name"),
    ],
)
def test_a_filter_asks_about_the_related_record_that_met_the_rule(both, tally, rule, path):
    set_rules(both, listRule=rule)
    for word in WORDS:
        query = {"filter": f"{path} ?= {random_filters.quoted(word)}", "sort": "id", "fields": "id"}
        tally.compare(rule, "GET", POSTS, "ben", params=query)
    tally.finish(variety=2)


def random_body(rng):
    tags = [key("tag", n) for n in range(4)]
    choices = {
        "title": rng.choice(WORDS),
        "score": rng.choice([0, 1, 7, "7", 1.5]),
        "live": rng.choice([True, False]),
        "kind": rng.choice(["", *KINDS]),
        rng.choice(["labels", "labels+"]): rng.sample(LABELS, rng.randint(0, 2)),
        "meta": rng.choice(JSON_VALUES),
        "team": rng.choice(["", key("team", 0), key("team", 1)]),
        rng.choice(["tags", "tags-"]): rng.sample(tags, rng.randint(0, 2)),
        "extra": rng.choice(["alpha", 7, None]),
    }
    return {name: value for name, value in choices.items() if rng.random() < 0.6}


def test_create_and_update_rules(both, tally):
    rng = random.Random("write rules")
    for n in range(30 * ROUNDS):
        rule = random_filters.expression(rng, SUBMITTED, depth=1)
        set_rules(both, createRule=rule, updateRule=rule)
        for attempt in range(2):
            body = {"id": key("new", 2 * n + attempt), **random_body(rng)}
            tally.compare(rule, "POST", POSTS, "ben", json=body)
            one = f"{POSTS}/{key('post', rng.randrange(24))}"
            tally.compare(rule, "PATCH", one, "ben", json=random_body(rng))
    tally.finish(variety=3)
