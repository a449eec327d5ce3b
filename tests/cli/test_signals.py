import os
import signal

import psutil
import pytest


def start_with_a_hanging_case(project, *flags):
    """`c` has finished, and waits behind `b` to be shown, once `d` has begun."""
    project.mlp("a")
    for name in "bd":
        project.importing(name, f"open('{project.signs / name}', 'w'); time.sleep(1000)")
    project.mlp("c")
    project.mlp("e")
    process = project.start_run(".", "--allow-import", "-j", "2", *flags)
    project.wait_until(lambda: len(list(project.signs.iterdir())) == 2)
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_an_interrupted_run_reports_what_finished(project, number):
    process = start_with_a_hanging_case(project)
    os.killpg(process.pid, number)  # as a terminal does it
    ran = project.finish(process)
    assert ran.status == 130
    assert ran.outcomes == {"a": "passed", "c": "passed"}
    assert "2 passed" in ran.out
    assert "Traceback" not in ran.err
    assert not project.processes()
    assert not any(project.temporary.iterdir())


def test_a_killed_run_leaves_nothing(project):
    process = start_with_a_hanging_case(project)
    process.kill()
    project.finish(process)
    project.wait_until_nothing_is_left()


def test_a_run_that_is_killed_while_mindspore_loads_leaves_nothing(project):
    project.mlp("a")
    process = project.start_run(".")
    project.wait_until(lambda: any(project.temporary.iterdir()))
    process.kill()
    project.finish(process)
    project.wait_until_nothing_is_left()


def test_a_case_that_kills_the_warm_parent_harms_no_other(project):
    project.importing(
        "a", "subprocess.Popen(['sleep', '1000']); os.kill(os.getppid(), 9); time.sleep(9)"
    )
    project.importing("b", "time.sleep(1)")
    assert project.run(".", "--allow-import", "-j", "2").outcomes == {"a": "crashed", "b": "passed"}
    project.wait_until_nothing_is_left()


def test_a_case_is_not_blamed_for_a_killed_warm_parent(project):
    sign = project.signs / "begun"
    project.importing("a", f"os.path.exists('{sign}') or (open('{sign}', 'w'), time.sleep(1000))")
    project.mlp("b")
    process = project.start_run(".", "--allow-import", "-j", "1")
    project.wait_until(sign.exists)
    [parent] = psutil.Process(process.pid).children()
    parent.kill()
    assert project.finish(process).outcomes == {"a": "passed", "b": "passed"}
    project.wait_until_nothing_is_left()


INTERRUPTING = """\
import os, signal, sys, time

def interrupt():
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(100)

def plainly():
    interrupt()

def as_another_error():
    try:
        interrupt()
    except KeyboardInterrupt as error:
        raise ImportError from error

def in_a_finalizer():
    type("Garbage", (), {{"__del__": lambda self: interrupt()}})()
    time.sleep(100)

sys.addaudithook(lambda event, args: event == "import" and args[0] == "{module}" and {how}())
"""


@pytest.mark.parametrize(
    ("module", "how"),
    [
        ("shardcase.cli.process", "plainly"),
        ("click", "plainly"),
        ("click", "in_a_finalizer"),
        ("pydantic", "as_another_error"),
    ],
)
def test_ctrl_c_during_an_import_shows_no_traceback(project, module, how):
    project.mlp("a")
    (project.signs / "sitecustomize.py").write_text(INTERRUPTING.format(module=module, how=how))
    ran = project.command("check", ".", PYTHONPATH=str(project.signs))
    assert ran.status == 130
    assert ran.err in ("", "Interrupted.\n")
