import pytest

from pcx_worker import activity
from pcx_worker.events import Event, Hook


class Tagged(Event):
    tags = ("notes", "id1")

    def __init__(self):
        self.steps = []


def wrapping(name):
    def handler(event):
        event.steps.append(f"{name} in")
        event.next()
        event.steps.append(f"{name} out")

    return handler


def run(hook):
    event = Tagged()
    hook.trigger(event, lambda e: e.steps.append("action"))
    return event.steps


def test_handlers_wrap_the_action_by_priority_and_then_in_binding_order():
    hook = Hook("test")
    hook.bind(wrapping("a"))
    hook.bind(wrapping("b"))
    hook.bind(wrapping("first"), priority=-1)
    assert run(hook) == ["first in", "a in", "b in", "action", "b out", "a out", "first out"]


def test_a_handler_that_does_not_call_next_stops_the_chain():
    hook = Hook("test")
    hook.bind(lambda event: event.steps.append("stop"))
    hook.bind(wrapping("later"))
    assert run(hook) == ["stop"]


def test_a_handler_runs_only_for_the_collections_it_names():
    hook = Hook("test")
    hook.bind(wrapping("other"), "tasks")
    hook.bind(wrapping("by id"), "tasks", "id1")
    assert run(hook) == ["by id in", "action", "by id out"]


def test_an_unbound_handler_no_longer_runs():
    hook = Hook("test")
    binding = hook.bind(wrapping("a"))
    assert len(run(hook)) == 3
    hook.unbind(binding)
    assert run(hook) == ["action"]


def test_a_running_handler_is_listed_with_its_file_and_line():
    hook = Hook("test")
    hook.bind(lambda event: event.steps.extend(each.name for each in activity.running()))
    assert run(hook)[-1].startswith("hook test at test_events.py:")
    assert not [each for each in activity.running() if "test_events" in each.name]


def test_the_decorator_without_parentheses_says_how_to_write_it():
    with pytest.raises(TypeError, match=r"write @app\.on\.test\(\.\.\.\)"):
        Hook("test")(wrapping("a"))
