"""What `Host`, `Watcher` and the effects promise. The tests touch only a `World`, so any adapter can take them.

To add one, give it a `World` and a line in conftest.py. A test marked `needs` is skipped for a host that does not
declare those `Abilities`, or whose `World` says that it has no such thing.
"""
