"""Indexes for the newest publications: sorting them would add up every row's manifest."""

from pcx_worker.sdk import App

INDEXES = {
    "publications_by_sequence": "sequence",
    "publications_by_time": "created",
    "publications_by_space_and_time": "space, created",
}
MANIFEST_HELP = (
    "Each page's id, with its revision's. It is as large as the space, so read it for few rows."
)


def up(app: App) -> None:
    publications = app.find_collection("publications")
    for name, columns in INDEXES.items():
        publications.add_index(name, columns)
    for field in publications.fields:
        if field.name == "manifest":
            field.help = MANIFEST_HELP
    app.save(publications)


def down(app: App) -> None:
    publications = app.find_collection("publications")
    for name in INDEXES:
        publications.remove_index(name)
    app.save(publications)
