import gc

from xdist.scheduler import LoadFileScheduling

_DOCK = "tests/browser/dock/"


class _ByModuleOrDock(LoadFileScheduling):
    """One worker takes all the dock's modules, since they share a DSH and two browsers."""

    def _split_scope(self, nodeid):
        return _DOCK if nodeid.startswith(_DOCK) else super()._split_scope(nodeid)


def pytest_xdist_make_scheduler(config, log):
    return _ByModuleOrDock(config, log)


def pytest_collection_finish():
    gc.freeze()  # or the garbage collector would walk every test and module again and again
