"""Login features of PocketBase that pcx lacks. Ignoring one would let in, or lock out, someone."""

from typing import TYPE_CHECKING

from pcx_worker.auth.oauth2.providers import SUPPORTED
from pcx_worker.records.collection import Collection

if TYPE_CHECKING:
    from pcx_worker.app import App


def unsupported_features(app: "App") -> list[str]:
    return [name for collection in app.collections.all() for name in unsupported_in(collection)]


def unsupported_in(collection: Collection) -> list[str]:
    if not collection.is_auth:
        return []
    features = ["multi-factor authentication (MFA)"] if collection.mfa.enabled else []
    for provider in collection.oauth2.providers if collection.oauth2.enabled else ():
        if provider.name not in SUPPORTED:
            features.append(f"the OAuth2 provider {provider.name}")
        elif (provider.extra or {}).get("jwksURL") and not provider.user_info_url:
            features.append(f"checking the ID tokens of {provider.name} against a jwksURL")
    return [f"{feature} in the collection {collection.name}" for feature in features]
