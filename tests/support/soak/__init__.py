"""The soak: readers and writers on three real apps, while faults strike in a seeded order.

It has three stages, since a process that is replaced cannot show a leak:

1. Every fault, the supervisor's death included.
2. One supervisor lives through the replacement of workers. It must stay flat from here on.
3. The workers live through pauses, locks and backups. They must stay flat too.

Every write goes offsite, to a bucket that comes and goes. At the end a new host recovers from it.
"""

import random
import time
from collections import Counter
from dataclasses import dataclass

from support.offsite_site import OffsiteHost
from support.s3 import behind_proxy
from support.soak import audit, faults
from support.soak.apps import deploy
from support.soak.gauges import Gauges
from support.soak.load import Load


@dataclass
class Outcome:
    faults: Counter
    requests: Counter
    growth: list
    largest_wal: int
    problems: list


def soak(folder, bucket, *, seed, seconds, pace, say=lambda text: None):
    """Each stage lasts a third of `seconds`, or until each of its own faults has struck once.

    `bucket` is an empty one of support.s3. Each client waits `pace` seconds between its rounds.
    """
    chance, struck = random.Random(seed), Counter()

    def stage(own, others=(), after_each=lambda: None):
        deadline = time.monotonic() + seconds / 3
        due = chance.sample(own, len(own))
        while due or time.monotonic() < deadline:
            fault = due.pop() if due else chance.choice([*own, *others])
            app = chance.choice(sorted(site.apps))
            say(f"{app}: {fault.__name__.replace('_', ' ')}")
            # A source of its own, so that the order of faults depends on the seed alone.
            fault(faults.Target(site, load, faulty.proxy, app, random.Random(chance.random())))
            struck[fault.__name__] += 1
            load.await_progress()
            after_each()

    with behind_proxy(bucket) as faulty, OffsiteHost(folder) as site:
        apps = deploy(site, faulty)
        gauges = Gauges(site)
        with Load(site, apps, pace) as load:
            stage(faults.TO_THE_SUPERVISOR, faults.REPLACING + faults.GENTLE)
            stage(faults.REPLACING, faults.GENTLE, gauges.read_supervisor)
            load.await_progress(rounds=10)
            stage(faults.GENTLE, after_each=gauges.read_all)
        faulty.proxy.mend()
        for app in apps:
            site.await_sent(app.name)
        faulty.proxy.refuse()  # So the recovery gets nothing that only an orderly stop would send.
        exit_status = site.shut_down()
        growth = gauges.growth()
        problems = [
            *([f"the supervisor exited with status {exit_status}"] if exit_status else []),
            *load.failures,
            *(f"not flat: {each}" for each in growth if each.last - each.first > each.allowed),
            *gauges.problems(),
            *(
                problem
                for app in apps
                for problem in audit.problems(site, app, load.ledgers[app.name])
            ),
            *audit.problems_after_recovery(site, bucket, apps, load.ledgers),
        ]
    return Outcome(struck, load.counts, growth, gauges.largest_wal, problems)
