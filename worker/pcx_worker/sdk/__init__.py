"""The public Python API: what an app's migrations and hooks import.

Names listed here, and their members that docs/hooks.md describes, keep working in later releases.
"""

from typing import TYPE_CHECKING

from pcx_worker.app import App, AppEvent
from pcx_worker.errors import (
    ApiError,
    BadRequestError,
    ConflictError,
    FieldError,
    ForbiddenError,
    MissingError,
    NotFoundError,
    OperationError,
    TooManyRequestsError,
    UnauthorizedError,
    ValidationError,
)
from pcx_worker.files.upload import File
from pcx_worker.mail import Message, send, send_later
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import (
    AutodateField,
    BoolField,
    DateField,
    EditorField,
    EmailField,
    Field,
    FileField,
    GeoPointField,
    JSONField,
    NumberField,
    PasswordField,
    RelationField,
    SelectField,
    TextField,
    URLField,
)
from pcx_worker.records.record import Record
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.guards import require_auth, require_superuser
from pcx_worker.routing.hooks import (
    AccountEvent,
    AuthEvent,
    BatchRequestEvent,
    FileDownloadRequestEvent,
    FileTokenRequestEvent,
    OAuth2LoginEvent,
    OTPLoginEvent,
    OTPRequestEvent,
    PasswordLoginEvent,
    RealtimeConnectRequestEvent,
    RealtimeMessageEvent,
    RealtimeSubscribeRequestEvent,
    RecordRequestEvent,
    RecordsListRequestEvent,
)
from pcx_worker.routing.router import Middleware
from pcx_worker.values.convert import new_id, now, random_string

if TYPE_CHECKING:
    from pcx_worker.records import hooks

    RecordEvent = hooks.RecordEvent[App]
    RecordEnrichEvent = hooks.RecordEnrichEvent[App]
    RecordErrorEvent = hooks.RecordErrorEvent[App]
else:
    from pcx_worker.records.hooks import RecordEnrichEvent, RecordErrorEvent, RecordEvent

__all__ = [
    "AccountEvent",
    "ApiError",
    "App",
    "AppEvent",
    "AuthEvent",
    "AutodateField",
    "BadRequestError",
    "BatchRequestEvent",
    "BoolField",
    "Collection",
    "ConflictError",
    "DateField",
    "EditorField",
    "EmailField",
    "Field",
    "FieldError",
    "File",
    "FileDownloadRequestEvent",
    "FileField",
    "FileTokenRequestEvent",
    "ForbiddenError",
    "GeoPointField",
    "JSONField",
    "Message",
    "Middleware",
    "MissingError",
    "NotFoundError",
    "NumberField",
    "OAuth2LoginEvent",
    "OTPLoginEvent",
    "OTPRequestEvent",
    "OperationError",
    "PasswordField",
    "PasswordLoginEvent",
    "RealtimeConnectRequestEvent",
    "RealtimeMessageEvent",
    "RealtimeSubscribeRequestEvent",
    "Record",
    "RecordEnrichEvent",
    "RecordErrorEvent",
    "RecordEvent",
    "RecordRequestEvent",
    "RecordsListRequestEvent",
    "RelationField",
    "RequestEvent",
    "SelectField",
    "TextField",
    "TooManyRequestsError",
    "URLField",
    "UnauthorizedError",
    "ValidationError",
    "new_id",
    "now",
    "random_string",
    "require_auth",
    "require_superuser",
    "send",
    "send_later",
]
