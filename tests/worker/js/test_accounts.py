"""Mail and OAuth2 from JavaScript, in more detail than the differential suite has."""

from pcx_worker.access.oauth2.identity import OAuth2User
from pcx_worker.routing.event import Exchange, RequestEvent
from pcx_worker.routing.hooks import OAuth2LoginEvent
from pcx_worker.routing.messages import Request
from support import mailbox


def test_a_message_reaches_the_mail_server_whole(start):
    with mailbox.mailbox() as box:
        smtp = {"enabled": True, "host": "127.0.0.1", "port": box.port}
        smtp |= {"username": mailbox.USERNAME, "password": mailbox.PASSWORD}
        scripted = start("""
            routerAdd("POST", "/a", (e) => {
              Object.assign(e.app.settings().smtp, e.requestInfo().body);
              e.app.newMailClient().send(new MailerMessage({
                from: { address: "shop@example.com", name: "Shöp" },
                to: [{ address: "ann@example.com" }],
                bcc: [{ address: "bo@example.com" }],
                subject: "Hello",
                html: "<p>Hi</p>",
                headers: { "Reply-To": "help@example.com" },
                attachments: { "a.txt": $filesystem.fileFromBytes("words", "a.txt").reader.open() },
              }));
            });
        """)
        assert scripted.request("POST", "/a", smtp)[0] == 200
        message = box.take("bo@example.com")
    shown = [message[name] for name in ("from", "to", "reply-to", "bcc")]
    assert shown == ["Shöp <shop@example.com>", "ann@example.com", "help@example.com", None]
    assert mailbox.body_of(message, "html").strip() == "<p>Hi</p>"
    assert [part.get_payload(decode=True) for part in message.iter_attachments()] == [b"words"]


def test_an_oauth2_hook_reads_the_claims_and_chooses_the_account(start):
    app = start("""
        onRecordAuthWithOAuth2Request((e) => {
          const user = e.oAuth2User;
          if (e.providerName !== "google" || user.rawUser.email_verified !== true || e.record) return;
          user.email = user.email.toLowerCase();
          e.record = e.app.findAuthRecordByEmail("users", user.email);
          e.isNewRecord = false;
          e.createData = { name: user.name, picture: user.avatarURL, given: e.createData.given };
          e.next();
        }, "users");
    """).app  # noqa: E501
    account = app.new_record("users", {"email": "ann@example.com"})
    account.set_random_password()
    app.save(account)
    claims = {"email_verified": True}
    blank = dict.fromkeys(("id", "username", "expiry", "access_token", "refresh_token"), "")
    user = OAuth2User(
        proven_email="",
        email="ANN@example.com",
        name="Ann",
        avatar_url="a.png",
        raw_user=claims,
        **blank,
    )
    request = RequestEvent(Exchange(app, Request("POST", "/")))
    event = OAuth2LoginEvent(request, account.collection, None, "google", user, {"given": 1})

    app.on.record_auth_with_oauth2_request.trigger(event)

    assert (event.record.id, event.is_new_record) == (account.id, False)
    assert event.create_data == {"name": "Ann", "picture": "a.png", "given": 1}
    assert user.email == "ann@example.com"
