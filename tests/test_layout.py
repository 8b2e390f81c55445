"""The shape of the source tree, beyond the layers that .importlinter holds."""

from collections import Counter

import grimp
import pytest

PACKAGES = ("pcx_worker", "pcx_supervisor", "pcx_client")


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph(*PACKAGES, cache_dir=None)


def test_no_import_cycle_has_more_than_four_modules(graph):
    reached = {name: graph.find_upstream_modules(name) for name in graph.modules}
    cycles = {
        frozenset({name, *(other for other in reached[name] if name in reached[other])})
        for name in reached
    }
    assert [sorted(cycle) for cycle in cycles if len(cycle) > 4] == []


def test_no_folder_has_many_more_than_twenty_modules(graph):
    files = (name for name in graph.modules if not graph.find_children(name))
    sizes = Counter(name.rpartition(".")[0] for name in files)
    assert {folder: size for folder, size in sizes.items() if size > 22} == {}
