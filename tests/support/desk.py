"""A support desk as a new author would write it, with six mistakes in its rules and filters.

1. The read rule of `tickets` is looser than its filter.
2. `tickets.risk` is left out of SQL, but not hidden.
3. `notes.scan` is a file that is not protected.
4. The create rule of `notes` lets a customer post into any ticket.
5. The filter of `ratings` has a subquery that sees the whole of `tickets`.
6. The filter of `audit_log` shows a customer the entries of private notes.
"""

import json

MIGRATION = """
from pcx_worker.sdk import BoolField, FileField, NumberField, TextField
from pcx_worker.sdk import conventions as c

def up(app):
    c.configure(app, "Desk")
    c.create_accounts(app)
    c.create_audit_log(app)
    c.create_collection(app, "agents", c.account_field("account", ""))
    c.create_collection(app, "queues", TextField("name"))
    c.create_collection(
        app, "tickets", TextField("title"), c.account_field("customer", ""), TextField("risk"),
        c.relation_field("queue", "queues", ""), FileField("dossier", protected=True),
        index=["risk"],
    )
    c.create_collection(
        app, "notes", c.relation_field("ticket", "tickets", ""), TextField("body"),
        BoolField("private"), FileField("scan"),
    )
    c.create_collection(
        app, "ratings", c.relation_field("ticket", "tickets", ""), NumberField("stars")
    )
    anyone = c.SIGNED_IN
    c.allow(app, "tickets", read='title != ""', create=anyone, update=anyone, delete=anyone)
    c.allow(app, "notes", create=anyone, update=c.BY_POLICY, delete=c.having("agent"))
    c.allow(app, "ratings", create=anyone)
"""
HOOKS = """
from pcx_worker.sdk import conventions as c

def setup(app):
    c.accounts(app)
    c.audit(app, "agents")
    c.audit(app, "tickets", scope=lambda ticket: ticket.id)
    c.audit(app, "notes", scope=lambda note: note["ticket"])

    @app.route("GET", "/api/asks/{ticket}")
    def ask(e):
        who, ticket = e.auth.id if e.auth else "", e.request.params["ticket"]
        e.json(200, {
            "agent": app.policy.has(who, "agent"),
            "has": app.policy.has(who, "my_tickets", ticket),
            "sees": app.policy.sees(who, app.find_record("tickets", ticket)),
        })
"""
SAMPLE = """
from pcx_worker.sdk import conventions as c

def load(app):
    sample = c.Sample(app)
    ada, ben = sample.account("Ada", "a customer"), sample.account("Ben", "a customer")
    sample.add(None, "agents", account=sample.account("Cleo", "an agent"))
    for customer in (ada, ben):
        ticket = sample.add(customer, "tickets", title="Help", customer=customer, risk="low")
        sample.add(customer, "notes", ticket=ticket, body="Please")
        sample.add(None, "notes", ticket=ticket, body="Difficult", private=True)
        sample.add(customer, "ratings", ticket=ticket, stars=3)
    return sample.result("SELECT 1")
"""
TABLES = {
    "queues": ["id", "name"],
    "tickets": ["id", "title", "customer", "queue"],
    "notes": ["id", "ticket", "body", "private", "scan"],
    "ratings": ["id", "ticket", "stars"],
    "user_directory": ["id", "name"],
    "audit_log": ["id", "collection", "record", "scope", "old_values", "new_values"],
}
AS_WRITTEN = {
    "policyTables": {"agents": ["account"]},
    "sets": {
        "agent": "SELECT 1 FROM agents WHERE account = :requester",
        "my_tickets": ["SELECT id FROM tickets", "WHERE customer = :requester OR EXISTS agent"],
    },
    "filters": {
        "queues": "TRUE",
        "tickets": "id IN my_tickets",
        "notes": "ticket IN my_tickets AND (EXISTS agent OR NOT private)",
        "ratings": "ticket IN (SELECT id FROM tickets)",
        "user_directory": "TRUE",
        "audit_log": "scope IN my_tickets OR EXISTS agent",
    },
}
# `enforce` closes five of the leaks. `check` names the other, which is mended here.
ONE_POLICY = AS_WRITTEN | {
    "enforce": "everywhere",
    "filters": AS_WRITTEN["filters"] | {"ratings": "ticket IN my_tickets"},
}


def write_desk(folder, snapshot):
    config = {"authCollection": "users", "tables": TABLES, "snapshot": snapshot}
    for name, text in {
        "pocketcontext.json": json.dumps(config),
        "pb_migrations/1_desk.py": MIGRATION,
        "pb_hooks/desk.py": HOOKS,
        "sample_data.py": SAMPLE,
    }.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder
