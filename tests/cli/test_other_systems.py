"""The commands that need no compiler work on macOS and Windows, where MindSpore is absent."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from projects import MLP
from shardcase.cli import commands, group

ROOT = Path(__file__).parents[2]
RELEASED = ROOT / "tests/report/released"

# What Windows lacks. macOS lacks a part of it.
WITHOUT_LINUX = """
import os, platform, select, signal, socket, sys, time

for module in "fcntl grp mindspore pty pwd readline resource termios tty".split():
    sys.modules[module] = None
for module, names in {
    os: '''chown fchmod fork getegid geteuid getgid getpgid getuid getxattr killpg listxattr
        memfd_create mkfifo O_ASYNC O_CLOEXEC O_DIRECTORY O_NOFOLLOW O_NONBLOCK O_TMPFILE pread
        pwrite register_at_fork sched_getaffinity setpgid setsid setxattr statvfs sysconf uname
        environb wait4''',
    signal: '''alarm pthread_sigmask setitimer SIGALRM SIGBUS SIGCHLD SIGHUP SIGIO SIGKILL SIGPIPE
        SIGQUIT SIGSTOP SIGUSR1 SIGWINCH''',
    socket: "AF_UNIX MSG_NOSIGNAL recv_fds send_fds",
    select: "epoll poll",
    time: "clock_gettime",
}.items():
    for name in names.split():
        delattr(module, name)
platform.system, platform.machine = lambda: "Windows", lambda: "AMD64"

from shardcase.cli import main
main()
"""


@pytest.fixture
def elsewhere(tmp_path):
    (tmp_path / "good.yaml").write_text(MLP.format(hidden=64))
    (tmp_path / "bad.yaml").write_text(MLP.format(hidden=64) + "expct: {}\n")
    (tmp_path / "train.py").touch()
    (tmp_path / "script.yaml").write_text("script: train.py\nparallel: {device_num: 8}\n")

    def command(*args):
        words = [sys.executable, "-c", WITHOUT_LINUX, *map(str, args)]
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
        assert "Traceback" not in done.stderr, done.stderr
        return done.returncode, done.stdout + done.stderr

    return command


def test_check(elsewhere):
    config = ROOT / "cases/mindformers/configs/dense.yaml"
    status, out = elsewhere("check", "--allow-import", ".", config)
    assert (status, out.splitlines()[-1]) == (1, "3 valid, 1 invalid")
    assert "did you mean `expect`?" in out


def test_list(elsewhere):
    assert elsewhere("list", ".", "-k", "not bad") == (0, "good.yaml\nscript.yaml\n")


def test_schema(elsewhere):
    status, out = elsewhere("schema")
    assert status == 0
    assert "script" in json.loads(out)["properties"]


def test_merge_and_diff(elsewhere, tmp_path):
    (tmp_path / "all.xml").write_text("an earlier report")
    parts = sorted(RELEASED.glob("part-*.json"))
    outputs = ("--json", "all.json", "--junit", "all.xml", "--html", "all.html")
    assert elsewhere("merge", *parts, *outputs)[0] in (0, 1)
    assert "<testsuite" in (tmp_path / "all.xml").read_text()
    assert elsewhere("diff", RELEASED / "merged.json", "all.json")[0] == 0


def test_run_says_what_it_needs(elsewhere):
    status, out = elsewhere("run", "good.yaml")
    assert status == 3
    assert "WSL" in out


def test_help_imports_no_command():
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n" + WITHOUT_LINUX
    words = subprocess.check_output([sys.executable, "-c", code, "--help"], text=True).split()
    ours = {word for word in words if word.startswith("shardcase.")}
    assert ours == {"shardcase.cli", "shardcase.cli.group", "shardcase.cli.process"}


@pytest.mark.parametrize("name", commands.list_commands(None))
def test_help_lists_each_command_by_the_start_of_its_own_help(name):
    assert commands.get_command(None, name).help.startswith(group._SUMMARIES[name])
