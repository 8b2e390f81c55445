"""`/api/crons`: lists the app's scheduled jobs, and runs one now."""

from pcx_worker.errors import NotFoundError
from pcx_worker.routing import actions
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.guards import require_superuser
from pcx_worker.runtime import Runtime

# A job passes the write gate as it does on schedule, and takes no thread from the record writes.
_RUN = actions.Action("administer", "outbound", waits_for_lock=True)


def install(runtime: Runtime) -> None:
    router = runtime.app.router
    router.add("GET", "/api/crons", _list, require_superuser(), action=actions.ADMIN_READ)
    router.add("POST", "/api/crons/{id}", _run, require_superuser(), action=_RUN)


def _list(event: RequestEvent) -> None:
    jobs = sorted(event.app.cron.jobs.copy().items())
    event.json(200, [{"id": name, "expression": job.schedule} for name, job in jobs])


def _run(event: RequestEvent) -> None:
    if (job := event.app.cron.jobs.get(event.request.params["id"])) is None:
        raise NotFoundError("Missing or invalid cron job.")

    def run_after_answering() -> None:
        if event.response.status == 204:
            event.deliver()
            event.app.cron.run(job)

    event.no_content()
    # Outside the app's middleware, and as the server's own work, like a run on schedule.
    event.exchange.on_complete.append(run_after_answering)
