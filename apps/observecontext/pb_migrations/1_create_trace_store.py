"""Uploaded traces. An account sees its own, unless the operator lets it see all."""

from pcx_worker.sdk import App, AutodateField, BoolField, DateField, NumberField, TextField
from pcx_worker.sdk import conventions as c

TABLES = ("trace_authority", "operations", "traces", "spans")
SEES_ALL = (
    "@collection.trace_authority.account ?= @request.auth.id"
    " && @collection.trace_authority.can_view_all_traces ?= true"
)
UPLOADER = "The account that uploaded it. Set by the server."
CORRELATION = "The id that a client's trace shares with the server's."


def up(app: App) -> None:
    c.configure(app, "ObserveContext")
    c.create_accounts(app)
    c.create_collection(
        app,
        "trace_authority",
        c.account_field("account", "The account that the operator trusts.", required=True),
        BoolField("can_view_all_traces", help="It sees every account's traces."),
        unique=["account"],
    )
    c.create_collection(
        app,
        "operations",
        TextField("source", max=100, presentable=True, help="The command or file it came from."),
        TextField("correlation_id", max=128, help=CORRELATION),
        TextField("client_key", required=True, max=128, help="The uploader's key against repeats."),
        c.account_field("owner", UPLOADER, required=True),
        AutodateField("created", on_create=True),
        unique=["owner, client_key"],
    )
    c.create_collection(
        app,
        "traces",
        TextField("service", required=True, max=100, help="The app that served it, or pcx."),
        TextField("method", required=True, max=20, help="The HTTP method."),
        TextField("route", max=500, presentable=True, help="The route's pattern, without ids."),
        NumberField("status", only_int=True, min=0, max=599, help="The HTTP status."),
        NumberField("duration_ms", min=0, help="How long the request took, in milliseconds."),
        DateField("started_at", required=True, help="When the request began."),
        TextField("sql", max=16_384, help="The query, if the service captures SQL."),
        NumberField("rows", only_int=True, min=0, help="How many rows the query returned."),
        BoolField("truncated", help="The query's answer was cut short."),
        c.relation_field("operation", "operations", "The work it was part of.", required=True),
        TextField("request_id", required=True, pattern="^[0-9a-f]{32}$", help="The request's id."),
        TextField("correlation_id", max=128, help=CORRELATION),
        TextField("user_id", max=100, help="The caller's id in the traced app, not in this one."),
        NumberField("version", required=True, min=1, max=1, help="The trace format: 1."),
        c.account_field("created_by", UPLOADER, required=True),
        AutodateField("created", on_create=True),
        unique=["created_by, service, request_id"],
        index=["started_at"],
    )
    c.create_collection(
        app,
        "spans",
        c.relation_field("trace", "traces", "The request it is a step of.", required=True),
        NumberField("ordinal", only_int=True, min=0, help="Its place in the upload, from 0."),
        TextField("name", required=True, max=100, presentable=True, help="Such as sql.execute."),
        NumberField("offset_ms", min=0, help="Milliseconds from the start of the request."),
        NumberField("duration_ms", min=0, help="How long the step took. Steps can overlap."),
        c.account_field("owner", UPLOADER, required=True),
        unique=["trace, ordinal"],
    )
    own_or_all = f"owner = @request.auth.id || ({SEES_ALL})"
    c.allow(app, "operations", read=own_or_all, create=c.SIGNED_IN)
    c.allow(app, "spans", read=own_or_all)
    c.allow(
        app,
        "traces",
        read=f"created_by = @request.auth.id || ({SEES_ALL})",
        create="operation.owner = @request.auth.id",
    )
    c.allow(app, "user_directory", read=f"id = @request.auth.id || ({SEES_ALL})")


def down(app: App) -> None:
    c.allow(app, "user_directory")
    c.drop_collections(app, *TABLES)
    c.drop_accounts(app)
