import subprocess

import numba
import pytest

import whyfit as wf
from whyfit._cli.compiling_ahead import compiling_ahead, rehearse


@pytest.mark.parametrize(("threads", "expected"), [(1, 0), (2, 1)])
def test_one_process_starts_once_a_kernel_is_missing_and_is_ended(monkeypatch, threads, expected):
    started, start = [], subprocess.Popen

    def recorded(*arguments, **options):
        started.append(start(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(subprocess, "Popen", recorded)
    with wf.settings(threads=threads), compiling_ahead():
        assert started == []
        for number in (1, 1.5):
            numba.njit(lambda x: x)(number)
    assert len(started) == expected
    assert all(process.poll() is not None for process in started)


def test_the_rehearsal_takes_the_compiled_routes():
    """Its process is silent, so a fault in it would only make first runs slower."""
    routes = [result.provenance.algorithm for result in rehearse()]
    assert "branch and bound" in routes[0]
    assert all("tree" in route for route in routes[1:]), routes
