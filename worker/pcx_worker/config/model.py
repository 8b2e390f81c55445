"""Every key of pocketcontext.json, with its type, range and default.

Keys are the camelCase forms of the attribute names.
"""

from typing import Annotated, Literal, NamedTuple

from msgspec import Struct, field

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

# The environment variables that an app's hooks may take over, without the app's prefix.
HookVariable = Literal[
    "GOOGLE_CLIENT_ID",
    "GOOGLE_CLIENT_SECRET",
    "GOOGLE_WORKSPACE_DOMAIN",
    "RATE_LIMITS",
    "TRUSTED_PROXY_HEADER",
    "BASE_URL",
    "SMTP_ADDRESS",
    "SMTP_HOST",
    "MAILER_FROM_ADDRESS",
]


class Between(NamedTuple):
    low: int
    high: int
    zero_is_default: bool = True


LINES = "a string, or a list of its lines"
Sql = Annotated[str, LINES]


class Section(Struct, rename="camel", frozen=True, kw_only=True):
    """One JSON object of the file."""


class BackgroundConfig(Section, frozen=True, kw_only=True):
    max_disk_bytes: Annotated[int, Between(64 * KIB, 2**40)] = GIB
    min_free_bytes: Annotated[int, Between(1, 2**40)] = 256 * MIB
    build_timeout_ms: Annotated[int, Between(1, 900_000)] = 120_000
    max_builders: Annotated[int, Between(1, 4)] = 1
    max_cached_users: Annotated[int, Between(1, 1024)] = 16
    refresh_interval_ms: Annotated[int, Between(10, 60_000)] = 1000
    retry_delay_ms: Annotated[int, Between(10, 60_000)] = 1000
    max_value_bytes: Annotated[int, Between(KIB, 64 * MIB)] = 16 * MIB
    idle_timeout_ms: Annotated[int, Between(60_000, 86_400_000)] = 0


class SeriesConfig(Section, frozen=True, kw_only=True):
    within: str
    order: str


class TableSeriesConfig(SeriesConfig, frozen=True, kw_only=True):
    changes: str
    whole: str


class SnapshotConfig(Section, frozen=True, kw_only=True):
    filters: dict[str, Sql]
    sets: dict[str, Sql] = field(default_factory=dict)
    enforce: Literal["", "everywhere"] = ""
    policy_tables: dict[str, list[str]] = field(default_factory=dict)
    lookups: dict[str, list[str]] = field(default_factory=dict)
    series: dict[str, TableSeriesConfig] = field(default_factory=dict)
    timeout_ms: Annotated[int, Between(1, 30_000)] = 30_000
    max_rows: Annotated[int, Between(1, 100_000_000)] = 2_000_000
    max_bytes: Annotated[int, Between(KIB, 2**40)] = 2 * GIB
    max_concurrent: Annotated[int, Between(1, 16)] = 4
    max_concurrent_per_requester: Annotated[int, Between(1, 16)] = 0
    cache_bytes: Annotated[int, Between(4 * MIB, 2**40)] = 64 * MIB
    disk_bytes: Annotated[int, Between(64 * KIB, 2**40)] = 8 * GIB
    track_changes: bool = False
    background: BackgroundConfig | None = None


class ScopeConfig(Section, frozen=True, kw_only=True):
    collection: str
    field: str
    series: SeriesConfig | None = None


class GenerationConfig(Section, frozen=True, kw_only=True):
    collection: str
    record: str
    field: str


class IndexConfig(Section, frozen=True, kw_only=True):
    collection: str
    columns: list[str]
    snippet_column: str
    weights: list[Annotated[float, Between(0, 100, zero_is_default=False)]] = field(
        default_factory=list
    )
    language: str = "english"
    table: str = ""
    scope: ScopeConfig | None = None
    generation: GenerationConfig | None = None
    isolation: Literal["", "private"] = ""
    members: Literal["", "all", "visible"] = ""
    where: str = ""
    unscoped_where: str = ""
    group_by: str = ""
    snapshot_scope_where: str = ""


class SearchConfig(Section, frozen=True, kw_only=True):
    indexes: dict[str, IndexConfig]
    max_index_bytes: Annotated[int, Between(KIB, 2 * GIB)] = 64 * MIB
    cache_bytes: Annotated[int, Between(KIB, GIB)] = 64 * MIB


class TracingConfig(Section, frozen=True, kw_only=True):
    enabled: bool = False
    capture_sql: Literal[False, True, "redacted"] = False
    delivery: Literal["file", "buffer"] = "file"
    service: str = ""
    path: str = ""
    max_bytes: Annotated[int, Between(MIB, GIB)] = 16 * MIB


class MaintenanceConfig(Section, frozen=True, kw_only=True):
    adopted: bool = False
    mails_codes: bool = False
    wait_ms: Annotated[int, Between(0, 3_600_000, zero_is_default=False)] = 30_000


class HistoryConfig(Section, frozen=True, kw_only=True):
    keep_days: Annotated[int, Between(1, 36_500, zero_is_default=False)] = 90
    share_values: bool = False
    undo_creates: list[str] = field(default_factory=list)


class IdentityConfig(Section, frozen=True, kw_only=True):
    issuer: str
    audience: str
    workspace_domain: str
    allow_provisioning: bool = False


class ContextConfig(Section, frozen=True, kw_only=True, dict=True):
    auth_collection: str
    tables: dict[str, list[str]]
    timeout_ms: Annotated[int, Between(1, 30_000, zero_is_default=False)] = 2000
    max_rows: Annotated[int, Between(1, 10_000, zero_is_default=False)] = 500
    max_bytes: Annotated[int, Between(KIB, 10 * MIB, zero_is_default=False)] = MIB
    snapshot: SnapshotConfig | None = None
    search: SearchConfig | None = None
    tracing: TracingConfig = TracingConfig()
    maintenance: MaintenanceConfig = MaintenanceConfig()
    history: HistoryConfig = HistoryConfig()
    identity: IdentityConfig | None = None
    hook_variables: list[HookVariable] | None = None
    server_set_fields: dict[str, list[str]] | None = None

    @property
    def source(self) -> str:
        """The file this was read from, for error messages. It is not a key of the file."""
        return str(vars(self).get("file", "pocketcontext.json"))
