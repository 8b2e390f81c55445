import pytest

from pcx_worker.errors import StartupError
from pcx_worker.settings.environment import read_environment


def client(prefix, name):
    return {f"{prefix}_GOOGLE_CLIENT_ID": name, f"{prefix}_GOOGLE_CLIENT_SECRET": f"{name}-secret"}


@pytest.mark.parametrize(
    ("variables", "folder", "chosen"),
    [
        (client("TASKS", "a") | client("DEALS", "b"), "deals", "b"),
        (client("MY_APP", "a") | client("DEALS", "b"), "my-app", "a"),
        (client("TASKS", "a"), "3f9c2a71d0be", "a"),
        (client("TASKS", "a") | client("PCX", "b"), "tasks", "b"),
    ],
)
def test_the_google_client_is_chosen_by_prefix(variables, folder, chosen):
    google = read_environment(variables, folder).google
    assert (google.id, google.secret) == (chosen, f"{chosen}-secret")


def test_the_domain_is_kept_when_it_has_another_prefix_than_the_client():
    variables = client("PCX", "a") | {"TASKS_GOOGLE_WORKSPACE_DOMAIN": "Example.com"}
    assert read_environment(variables, "tasks").workspace_domain == "example.com"


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({"TASKS_GOOGLE_CLIENT_ID": "a"}, "TASKS_GOOGLE_CLIENT_SECRET is not"),
        ({"PCX_GOOGLE_CLIENT_SECRET": "hush", "PCX_GOOGLE_CLIENT_ID": " "}, "CLIENT_ID is not"),
        (client("ONE", "a") | client("TWO", "b"), "ONE, TWO"),
        ({"PCX_GOOGLE_WORKSPACE_DOMAIN": "@example.com"}, "WORKSPACE_DOMAIN"),
        ({"BASE_URL": "example.com"}, "BASE_URL"),
        ({"BASE_URL": "http://["}, "BASE_URL"),
        ({"SMTP_ADDRESS": "127.0.0.1", "SMTP_PORT": "mail"}, "SMTP_PORT"),
        ({"MAILER_FROM_ADDRESS": "nobody"}, "MAILER_FROM_ADDRESS"),
        ({"TASKS_RATE_LIMITS": "perhaps"}, "TASKS_RATE_LIMITS"),
        ({"PCX_TRUSTED_PROXY_HEADER": "a: b"}, "PCX_TRUSTED_PROXY_HEADER"),
    ],
)
def test_a_mistake_names_its_variable_and_no_secret(variables, named):
    with pytest.raises(StartupError, match=named) as raised:
        read_environment(variables, "tasks")
    assert "hush" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "sender"),
    [
        ("a@example.com", ("", "a@example.com")),
        ('"Task Desk" <a@example.com>', ("Task Desk", "a@example.com")),
    ],
)
def test_the_sender_may_have_a_name(text, sender):
    assert read_environment({"MAILER_FROM_ADDRESS": text}, "tasks").sender == sender


def test_secrets_stay_out_of_the_printed_form():
    variables = client("PCX", "a") | {"SMTP_HOST": "127.0.0.1", "SMTP_PASSWORD": "mail-secret"}
    assert "-secret" not in repr(read_environment(variables, "tasks"))
