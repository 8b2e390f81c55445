"""Runs an app's JavaScript files, which register hooks, routes, jobs and migrations."""

import threading
from collections.abc import Callable
from pathlib import Path

from pcx_worker.app import App
from pcx_worker.js.api.app import AppView
from pcx_worker.js.api.functions import Functions, HookFileFunctions, MigrationFunctions
from pcx_worker.js.api.root import Root
from pcx_worker.js.engine.errors import adding_script_location
from pcx_worker.js.engine.pool import Pool
from pcx_worker.js.engine.vm import THREAD_STACK, Vm
from pcx_worker.migrations import Migration


def hook_files(folder: Path) -> list[Path]:
    """Returns the hook files in order. As on PocketBase, a `.ts` file is plain JavaScript."""
    return sorted(path for path in folder.glob("*.pb.[jt]s") if path.is_file())


def load_hooks(app: App, folder: Path) -> None:
    """Runs each hook file once. The handlers that they register run later, in pooled runtimes."""
    threading.stack_size(THREAD_STACK)
    view = _new_view(app, folder)
    vm = Vm(Root(HookFileFunctions(view), folder))
    try:
        with adding_script_location():
            for path in hook_files(folder):
                vm.run_file(path)
    finally:
        if not vm.kept:
            vm.close()


def load_migration(app: App, path: Path, hooks_dir: Path) -> Migration:
    """Loads a migration into a runtime of its own, which closes after either step has run."""
    view = _new_view(app, hooks_dir)
    functions = MigrationFunctions(view)
    vm = Vm(Root(functions, hooks_dir))
    with adding_script_location():
        vm.run_file(path)
    up, down = functions.steps or (None, None)

    def step(function: Callable[[AppView], object] | None) -> Callable[[App], None]:
        def run(_: App) -> None:
            try:
                with adding_script_location():
                    if function:
                        function(view)
            finally:
                # A closure that the migration bound to a hook still needs the runtime.
                if all(each is up or each is down for each in vm.kept.values()):
                    vm.close()

        return run

    return Migration(path.name, step(up), step(down) if down or not up else None)


def _new_view(app: App, hooks_dir: Path) -> AppView:
    view = AppView(app, Pool(lambda: Vm(Root(Functions(view), hooks_dir))))
    return view
