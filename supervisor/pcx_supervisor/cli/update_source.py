"""The `update-source` command, which brings a copy of a bundled app up to the installed version."""

from argparse import Namespace

from pcx_supervisor import __version__
from pcx_supervisor.cli.init import bundled_folder
from pcx_supervisor.cli.printing import printable, supervisor_line
from pcx_supervisor.config.loader import find_config, load_config, unknown_app
from pcx_supervisor.errors import SupervisorError
from pcx_supervisor.releases.bundled import apply_update, plan_update


def update_source(arguments: Namespace) -> None:
    config, name = load_config(find_config(arguments.config)), arguments.app
    if name not in config.apps:
        raise unknown_app(name, config.apps)
    folder, bundled = config.apps[name].path, bundled_folder() / "apps"
    if folder.resolve().parent == bundled.resolve():
        raise SupervisorError(f"{folder} is the installed version itself; it needs only `upgrade`")
    update = plan_update(folder, bundled, arguments.resolved)
    if update.conflicts:
        raise SupervisorError(
            f"you and pcx {__version__} have both changed {', '.join(update.conflicts)}. Merge the"
            f" new version, from {bundled / update.origin.app}, into yours; then run this again"
            f" with {' '.join(f'--resolved {each}' for each in update.conflicts)}\n"
            "Nothing was changed."
        )
    for file, outcome in update.outcomes.items():
        print(f"{outcome:<10}  {printable(file)}")
    if arguments.dry_run:
        print("This was a dry run: nothing was changed.")
        return
    apply_update(folder, update)
    if update.writes:
        print(f"{folder} has the files of pcx {__version__}. Next:\n")
        print(f"  {supervisor_line(config.file, 'upgrade', name)}")
    else:
        print(f"{folder} is up to date.")
