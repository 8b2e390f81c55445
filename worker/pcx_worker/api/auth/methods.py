"""`auth-methods`: the login methods that a collection offers."""

from pcx_worker.access.oauth2.providers import providers_of
from pcx_worker.api.auth.forms import auth_collection
from pcx_worker.routing.event import RequestEvent


def list_methods(app_accounts: str, event: RequestEvent) -> None:
    collection = auth_collection(event)
    password, otp = collection.password_auth, collection.otp
    identity_fields = password.identity_fields if password.enabled else []
    providers = providers_of(collection, event.app.collections.get(app_accounts))
    invitations = [provider.invitation() for provider in providers.values()]
    oauth2_enabled = collection.oauth2.enabled or bool(providers)
    event.response.headers["cache-control"] = "no-store"
    event.json(
        200,
        {
            "password": {"identityFields": identity_fields, "enabled": password.enabled},
            "oauth2": {"providers": invitations, "enabled": oauth2_enabled},
            "mfa": {"enabled": False, "duration": 0},
            "otp": {"enabled": otp.enabled, "duration": otp.duration if otp.enabled else 0},
            # Clients written for PocketBase 0.22 read these three.
            "authProviders": invitations,
            "usernamePassword": "username" in identity_fields,
            "emailPassword": "email" in identity_fields,
        },
    )
