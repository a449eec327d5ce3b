def test_an_error_in_our_own_code_leaves_the_check_as_it_is(in_mindspore):
    assert in_mindspore("own_errors.py") == {
        "stand-in": "TypeError",
        "stand-in's shape": "RuntimeError",
        "numpy in a stand-in": "ValueError",
        "operands": "TypeError",
        "one device's parameters": "TypeError",
        "one device's run": "TypeError",
        # An error in the user's code is not ours. It only stops the check.
        "imported code": "the unsharded net failed on the CPU: ValueError: no CPU, please",
    }
