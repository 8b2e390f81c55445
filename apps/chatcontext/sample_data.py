"""A fictional bicycle rental team, and one fictional rider who needs help."""

from typing import Any

from pcx_worker.sdk import App, File, Record
from pcx_worker.sdk.conventions import Sample


def load(app: App) -> dict[str, Any]:
    s = Sample(app)
    ada = s.account("Ada Example", "admin: still sees no channel or dm that she is not in")
    ben = s.account("Ben Sample", "staff")
    cleo = s.account("Cleo Demo", "staff")
    vic = s.account("Vic Visitor", "visitor: sees one support thread, without its notes")
    for account in (ada, ben, cleo):
        s.add(None, "team_members", account=account, is_admin=account is ada)

    def say(author: Record, conversation: Record, body: str, **more: Any) -> Record:
        return s.add(author, "messages", conversation=conversation, body=body, **more)

    general = s.add(ada, "conversations", kind="public", title="general")
    release = say(ada, general, "The release goes out on Tuesday. Anything blocking?")
    answer = say(ben, general, "Only the double charge. The fix is in review.", parent=release)
    s.add(cleo, "reactions", message=answer, emoji="👍")
    say(cleo, general, "Ada, could you look at the receipt screen today?", mentions=[ada])

    hiring = s.add(ada, "conversations", kind="private", title="hiring", invited=[ben])
    say(ada, hiring, "Two candidates are left for the mechanic's job.")
    direct = s.add(ben, "conversations", kind="dm", invited=[cleo])
    say(ben, direct, "Ada's birthday is on Friday. Cake?")

    support = s.add(vic, "conversations", kind="support", title="Charged twice", visitor=vic)
    complaint = say(vic, support, "I was charged twice for one ride this morning.")
    statement = File(b"SAMPLE STATEMENT\nRide 3.50\nRide 3.50\n", "statement.txt")
    s.add(vic, "attachments", message=complaint, file=statement)
    s.change(ada, support, assignee=ben)
    say(ada, support, "This is the retry bug. Refund both.", internal=True, mentions=[ben])
    say(ben, support, "Sorry about that. The refund is on its way.")
    return s.result("""
        SELECT c.title, u.name AS author, m.body FROM messages m
        JOIN conversations c ON c.id = m.conversation JOIN user_directory u ON u.id = m.author
        ORDER BY m.created, m.id
    """)
