"""One run in which nearly every case misbehaves."""

import pytest

ANY_ERROR = "expect: {error: '.'}\n"
SEGFAULT_IN_THE_COMPILER = """\
parallel: {parallel_mode: semi_auto_parallel, device_num: 8}
mesh: {dp: 2, mp: 4}
inputs: {x: [16, 32]}
params: {w: [32, 64]}
layers:
  y: {op: MatMul, args: [x, w], layout: [[[], mp], [mp, null]]}
"""
# Each also expects an error, which none of these ends may satisfy.
MISBEHAVING = {
    "abort": ("print('last words'); os.abort()", "crashed", "SIGABRT"),
    "exit": ("os._exit(0)", "crashed", "exited with status 0"),
    "hang": ("time.sleep(1000)", "timeout", "2 s"),
    "hog": ("held = [b'x' * 2**24 for _ in range(200)]", "crashed", "out of memory"),
    "noisy": ("while True: print('x' * 2**20)", "crashed", "printed more than"),
    "orphan": ("os.fork() or time.sleep(1000); os._exit(3)", "crashed", "status 3"),
    "segfault": ("import ctypes; ctypes.string_at(0)", "crashed", "SIGSEGV"),
}


@pytest.fixture(scope="module")
def ran(shared_project):
    project = shared_project
    for name, (code, outcome, _) in MISBEHAVING.items():
        project.importing(name, code, ANY_ERROR + ("timeout: 2\n" if outcome == "timeout" else ""))
    project.importing("litter", "open('litter.txt', 'w'); subprocess.Popen(['sleep', '1000'])")
    project.write("compiler-segfault.yaml", SEGFAULT_IN_THE_COMPILER + ANY_ERROR)
    project.mlp("a-good")
    project.mlp("refused", hidden=30)
    project.mlp("z-good", "expect: {collectives: {AllReduce: 1}}\n")
    project.files_before = project.files()
    dumping = {
        "MS_DEV_SAVE_GRAPHS": "2",
        "MS_DEV_SAVE_GRAPHS_PATH": str(project.folder),
        "MS_COMPILER_CACHE_ENABLE": "1",
        "MS_COMPILER_CACHE_PATH": str(project.folder),
        "GLOG_logtostderr": "0",
        "GLOG_log_dir": str(project.folder),
        "GLOG_v": "4",
    }
    flags = ("--allow-import", "--no-cache", "--memory-limit", "1G", "-j", "2")
    return project.run(".", *flags, **dumping)


@pytest.mark.parametrize("name", MISBEHAVING)
def test_a_case_that_misbehaves_gets_its_outcome(ran, name):
    _, outcome, words = MISBEHAVING[name]
    assert ran.outcomes[name] == outcome
    assert words in ran.cases[name]["message"]


def test_a_crash_of_the_compiler_is_no_refusal(ran):
    assert ran.outcomes["compiler-segfault"] in ("crashed", "invalid")


def test_the_run_goes_on(ran):
    assert [ran.outcomes[name] for name in ("a-good", "litter", "z-good")] == ["passed"] * 3
    assert ran.status == 1


def test_results_come_in_the_order_of_the_cases(ran):
    assert list(ran.cases) == sorted(ran.cases)
    assert ran.out.index("hang.yaml") < ran.out.index("hog.yaml") < ran.out.index("z-good.yaml")


def test_a_refusal_has_its_reason_whatever_the_environment_says_about_logs(ran):
    assert "cannot be divisible" in ran.cases["refused"]["message"]


def test_there_is_no_log_noise(ran):
    assert ran.err == ""
    assert "[WARNING]" not in ran.out


def test_nothing_is_left_behind(ran, shared_project):
    assert shared_project.files() == shared_project.files_before
    shared_project.wait_until_nothing_is_left()
