"""Features of PocketBase that pcx lacks. Ignoring one would let someone in, or lose data."""

from collections.abc import Iterable

from pcx_worker.access.oauth2.providers import SUPPORTED
from pcx_worker.errors import OperationError
from pcx_worker.records.collection import Collection
from pcx_worker.settings.model import Settings


def unsupported_features(collections: Iterable[Collection], settings: Settings) -> list[str]:
    """Describe each unsupported feature that is in use, with its remedy."""
    features = [
        f"{name} (turn it off in PocketBase)"
        for collection in collections
        for name in _unsupported_in(collection)
    ]
    if settings.backups.s3.enabled:
        features.append("S3 storage of backups (turn it off in PocketBase)")
    return features


def refuse_unsupported(collections: Iterable[Collection]) -> None:
    """Refuse a change of schema that uses an unsupported feature: it would stop the next start."""
    if lacking := [name for each in collections for name in _unsupported_in(each)]:
        raise OperationError(f"pcx does not support {'; '.join(lacking)}")


def _unsupported_in(collection: Collection) -> list[str]:
    if not collection.is_auth:
        return []
    features = ["multi-factor authentication (MFA)"] if collection.mfa.enabled else []
    for provider in collection.oauth2.providers if collection.oauth2.enabled else ():
        if provider.name not in SUPPORTED:
            features.append(f"the OAuth2 provider {provider.name}")
        elif provider.extra.get("jwksURL") and not provider.user_info_url:
            features.append(f"checking the ID tokens of {provider.name} against a jwksURL")
    return [f"{feature} in the collection {collection.name}" for feature in features]
