"""Running an app's JavaScript files, which register hooks, routes, jobs and migrations."""

import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from pcx_worker.app import App
from pcx_worker.js.api.app import AppView
from pcx_worker.js.api.functions import Functions, HookFileFunctions, MigrationFunctions
from pcx_worker.js.api.root import Root
from pcx_worker.js.engine.failures import placing_errors
from pcx_worker.js.engine.pool import Pool
from pcx_worker.js.engine.vm import THREAD_STACK, Vm
from pcx_worker.records.migrations import Migration


def hook_files(folder: Path) -> list[Path]:
    """PocketBase runs a `.ts` file as plain JavaScript too."""
    return sorted(path for path in folder.glob("*.pb.[jt]s") if path.is_file())


def load_hooks(app: App, folder: Path) -> None:
    """The files run once, here. Their handlers run later, in runtimes of a pool."""
    threading.stack_size(THREAD_STACK)
    view = _new_view(app, folder)
    vm = Vm(Root(HookFileFunctions(view), folder))
    try:
        with placing_errors():
            for path in hook_files(folder):
                vm.run_file(path)
    finally:
        if not vm.keeps_functions:
            vm.close()


def load_migration(app: App, path: Path, hooks_dir: Path) -> Migration:
    """It has a runtime of its own, which ends with whichever of its steps is run."""
    view = _new_view(app, hooks_dir)
    functions = MigrationFunctions(view)
    vm = Vm(Root(functions, hooks_dir))
    with placing_errors():
        vm.run_file(path)
    up, down = functions.steps or (None, None)

    def step(function: Callable[[AppView], object] | None) -> Callable[[App], None]:
        def run(_: App) -> None:
            with closing(vm), placing_errors():
                if function:
                    function(view)

        return run

    return Migration(path.name, step(up), step(down) if down or not up else None)


def _new_view(app: App, hooks_dir: Path) -> AppView:
    view = AppView(app, Pool(lambda: Vm(Root(Functions(view), hooks_dir))))
    return view
