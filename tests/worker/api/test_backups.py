from pcx_worker import activity
from pcx_worker.access.caller import caller_for
from pcx_worker.api.installers import install_all
from pcx_worker.errors import CommandError
from pcx_worker.routing.dispatch import dispatch
from pcx_worker.routing.messages import Request
from pcx_worker.runtime import open_runtime


def test_the_wait_for_the_supervisor_is_not_stuck_and_its_refusal_is_named(options):
    def refuse():
        seen.extend([activity.running(), ask().status])
        raise CommandError("notes is busy with `upgrade`")

    def ask():
        match = app.router.match("POST", "/api/backups")
        return dispatch(app, match, Request("POST", "/api/backups"), root)

    runtime = open_runtime(options)
    with runtime.closing, activity.Activity("middleware"):
        app, seen, runtime.supervisor_backup = runtime.app, [], refuse
        install_all(runtime)
        root = caller_for(app.new_record("_superusers", {"id": "root"}), None)
        answer = ask()
        assert [each.name for each in activity.running()] == ["middleware"]
    assert (answer.status, seen) == (400, [[], 400])
    assert b"busy with `upgrade`" in answer.body
