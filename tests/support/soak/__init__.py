"""The soak: readers and writers on three real apps, while faults strike in a seeded order.

It has three stages, since a process that is replaced cannot show a leak:

1. Every fault, the supervisor's death included.
2. One supervisor lives through the replacement of workers. It must stay flat from here on.
3. The workers live through pauses, locks and backups. They must stay flat too.
"""

import random
import time
from collections import Counter
from dataclasses import dataclass

from support.deployment import Deployment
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


def soak(folder, *, seed, seconds, pace, say=lambda text: None):
    """Each stage lasts a third of `seconds`, or until each of its own faults has struck once.

    Each of six clients waits `pace` seconds between its rounds of two writes and two reads.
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
            fault(faults.Target(site, load, app, random.Random(chance.random())))
            struck[fault.__name__] += 1
            load.await_progress()
            after_each()

    with Deployment(folder) as site:
        apps = deploy(site)
        gauges = Gauges(site)
        with Load(site, apps, pace) as load:
            stage(faults.TO_THE_SUPERVISOR, faults.REPLACING + faults.GENTLE)
            stage(faults.REPLACING, faults.GENTLE, gauges.read_supervisor)
            load.await_progress(rounds=10)
            stage(faults.GENTLE, after_each=gauges.read_all)
        exit_status = site.shut_down()
        growth = gauges.growth()
        problems = [
            *([f"the supervisor exited with status {exit_status}"] if exit_status else []),
            *load.failures,
            *(f"not flat: {each}" for each in growth if each.last - each.first > each.allowed),
            *gauges.problems(),
            *(problem for app in apps for problem in audit.problems(site, app, load)),
        ]
    return Outcome(struck, load.counts, growth, gauges.largest_wal, problems)
