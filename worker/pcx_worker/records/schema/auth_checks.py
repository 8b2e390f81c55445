"""Checking the options of an auth collection."""

from typing import Any

from pcx_worker.records.auth_options import EmailTemplate, OAuth2Provider, TokenOptions
from pcx_worker.records.collection import Collection
from pcx_worker.records.schema import limits
from pcx_worker.records.schema.indexes import unique_index_on
from pcx_worker.records.schema.limits import Problem, between, found, required, unless
from pcx_worker.values import formats

_THREE_YEARS = 94670856
MAX_CODE_SECONDS = 86400


def auth_problems(collection: Collection) -> dict[str, Any]:
    otp, oauth2 = collection.otp, collection.oauth2
    codes = found(
        duration=required(otp.duration) or between(otp.duration, 10, MAX_CODE_SECONDS),
        length=required(otp.length) or between(otp.length, 4),
    )
    return found(
        manageRule=unless(
            collection.manage_rule != "", "nil_or_not_empty_required", "Cannot be blank."
        ),
        authAlert=found(emailTemplate=_template(collection.auth_alert.email_template)),
        passwordAuth=found(identityFields=_identities(collection)),
        oauth2=found(providers=_providers(oauth2.providers) if oauth2.enabled else None),
        otp=(codes if otp.enabled else {}) | found(emailTemplate=_template(otp.email_template)),
        authToken=_token(collection.auth_token),
        passwordResetToken=_token(collection.password_reset_token),
        emailChangeToken=_token(collection.email_change_token),
        verificationToken=_token(collection.verification_token),
        fileToken=_token(collection.file_token),
        verificationTemplate=_template(collection.verification_template),
        resetPasswordTemplate=_template(collection.reset_password_template),
        confirmEmailChangeTemplate=_template(collection.confirm_email_change_template),
    )


def _template(template: EmailTemplate) -> Problem:
    return found(subject=required(template.subject), body=required(template.body))


def _token(token: TokenOptions) -> Problem:
    return found(
        secret=limits.length(token.secret, 30, 255),
        duration=required(token.duration) or between(token.duration, 10, _THREE_YEARS),
    )


def _identities(collection: Collection) -> Problem:
    if not collection.password_auth.enabled:
        return None
    for name in collection.password_auth.identity_fields:
        problem = unless(
            collection.field(name),
            "missing_field",
            f"Invalid or missing field {name}",
            fieldName=name,
        ) or unless(
            unique_index_on(collection.indexes, name),
            "missing_unique_constraint",
            f"The field {name} doesn't have a UNIQUE constraint.",
            fieldName=name,
        )
        if problem:
            return problem
    return required(collection.password_auth.identity_fields)


def _providers(providers: list[OAuth2Provider]) -> Problem:
    def check(provider: OAuth2Provider) -> Problem:
        first = next(each for each in providers if each.name == provider.name)
        return found(
            name=required(provider.name)
            or unless(
                first is provider,
                "duplicated_provider",
                f"The provider {provider.name} is already registered.",
                name=provider.name,
            ),
            clientId=required(provider.client_id),
            clientSecret=required(provider.client_secret),
            authURL=_url(provider.auth_url),
            tokenURL=_url(provider.token_url),
            userInfoURL=_url(provider.user_info_url),
        )

    return limits.each(providers, check)


def _url(text: str) -> Problem:
    return unless(not text or formats.is_url(text), "is_url", "Must be a valid URL.")
