"""Reporting lines never loop, and an employee's account is the one that proved their address."""

from pcx_worker.sdk import App
from pcx_worker.sdk import conventions as c

PRIVATE = ("compensation", "personal_details", "hr_notes")
# The old link first: an account has only one.
LINKS_TO_REVISIT = """
    SELECT id FROM account_links WHERE account = :id OR work_email = :email COLLATE NOCASE
    ORDER BY account = :id DESC
"""


def setup(app: App) -> None:
    c.accounts(app)
    c.strict(app, "employees", *PRIVATE, "hr_members", "account_links", "reporting_lines")
    c.attribution(app, *PRIVATE)
    c.currencies(app, "compensation")
    c.defaults(app, "employees", status="active")
    c.acyclic(app, "reporting_lines", "manager", node="employee")
    c.by_address(app, "hr_members")
    c.server_set(app, "account_links", "account")
    for name in (*PRIVATE, "account_links"):
        c.immutable(app, name, "employee")

    @c.before_save(app, "account_links")
    def find_the_account(write: c.Write) -> None:
        write.record["account"] = c.verified_account(app, write.record["work_email"])

    @c.after_save(app, "users")
    def follow_the_account(write: c.Write) -> None:
        if write.changed("email", "verified"):
            account = {"id": write.record.id, "email": write.record["email"]}
            for row in app.sql(LINKS_TO_REVISIT, account):
                app.save(app.find_record("account_links", row["id"]))
