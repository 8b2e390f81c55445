"""Indexes for the usual orders of a list of issues, which otherwise sorts the whole table."""

from pcx_worker.sdk import App

INDEXES = {
    "idx_issues_created": "created",
    "idx_issues_updated": "updated",
    # The order of the built-in page.
    "idx_issues_newest": "created COLLATE NOCASE DESC, id",
}


def up(app: App) -> None:
    issues = app.find_collection("issues")
    for name, columns in INDEXES.items():
        issues.add_index(name, columns)
    app.save(issues)


def down(app: App) -> None:
    issues = app.find_collection("issues")
    for name in INDEXES:
        issues.remove_index(name)
    app.save(issues)
