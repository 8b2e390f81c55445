"""The filter of attachments lists the deleted messages, which took a scan after every post."""

from pcx_worker.sdk import App

INDEX = "idx_messages_deleted"


def up(app: App) -> None:
    messages = app.find_collection("messages")
    messages.add_index(INDEX, "id", where="deleted")
    app.save(messages)


def down(app: App) -> None:
    messages = app.find_collection("messages")
    messages.remove_index(INDEX)
    app.save(messages)
