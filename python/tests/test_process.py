"""Imports, signals and forks, each in a process of its own."""

import os
import subprocess
import sys

import pytest


def output(script):
    """The limit is only there to end a test that hangs."""
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120).stdout


def test_it_needs_no_other_package():
    script = """
import sys
sys.modules.update(dict.fromkeys(["numpy", "pandas", "polars", "pyarrow", "datafusion"]))
import rocql
result = rocql.sql("SELECT auc(y, p) AS a FROM (VALUES (0, 1), (1, 1)) AS t(y, p)")
print(rocql.auc([0, 1], [0.1, 0.2]), result.to_list(), "0.5000" in repr(result))
"""
    assert output(script) == "1.0 [{'a': 0.5}] True\n"


def test_ctrl_c_stops_a_query_that_let_go_of_the_gil():
    script = """
import signal, threading, rocql
session = rocql.Session(threads=1)
threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
try:
    session.sql("SELECT f1(value % 2, value % 3 = 0) FROM range(1000000000000000)")
except KeyboardInterrupt:
    print(session.sql("SELECT 1 AS n").to_list())
"""
    assert output(script) == "[{'n': 1}]\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_forked_child_works_but_for_the_parents_session(tmp_path):
    for name in "abc":
        (tmp_path / f"{name}.csv").write_text("y,p\n0,1\n1,2\n")
    script = f"""
import os, numpy, rocql
def work():
    p = numpy.arange(300_000)
    files = rocql.sql("SELECT auc(y, p) AS a FROM t", t={str(tmp_path)!r})
    window = rocql.sql("SELECT auc(value > 9, value) OVER () AS a FROM range(300000) LIMIT 1")
    print(rocql.auc(p > 9, p), files.to_list(), window.to_list(), flush=True)
session = rocql.Session()
work()
if os.fork() == 0:
    work()
    try:
        session.sql("SELECT 1")
    except rocql.Error as error:
        print("forked" in str(error))
else:
    print(os.wait()[1], len(session.sql("SELECT 1")))
"""
    assert output(script) == 2 * "1.0 [{'a': 1.0}] [{'a': 1.0}]\n" + "True\n0 1\n"
