"""The bundled DSH is asked for only where it has a wheel, so that watchkeeper installs everywhere else too."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize(
    ("system", "machine", "version", "has_wheel"),
    [
        ("linux", "x86_64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.0-1", True),
        ("linux", "aarch64", "#1 SMP", True),
        ("linux", "armv7l", "#1 SMP", False),
        ("linux", "riscv64", "#1 SMP", False),
        ("darwin", "x86_64", "Darwin Kernel Version 19.6.0: root:xnu-6153", False),
        ("darwin", "arm64", "Darwin Kernel Version 22.6.0: root:xnu-8796", False),
        ("darwin", "x86_64", "Darwin Kernel Version 23.0.0: root:xnu-10002", True),
        ("darwin", "arm64", "Darwin Kernel Version 25.1.0: root:xnu-12377", True),
        ("win32", "AMD64", "10.0.26100", True),
        ("win32", "ARM64", "10.0.26100", False),
        ("freebsd14", "amd64", "FreeBSD 14.1-RELEASE", False),
    ],
)
def test_the_marker_follows_the_wheels(system, machine, version, has_wheel):
    (dsh,) = (each for each in map(Requirement, PROJECT["dependencies"]) if each.name.startswith("deepseek"))
    platform = {"sys_platform": system, "platform_machine": machine, "platform_version": version}
    assert dsh.marker.evaluate(platform) == has_wheel
