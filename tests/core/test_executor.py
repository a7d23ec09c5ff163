from troth.core.executor import ThreadExecutor


def test_nested_calls_do_not_deadlock():
    executor = ThreadExecutor(2)
    rows = executor.submit_calls(lambda n: executor.submit_calls(pow, [(n, 2), (n, 3)]), [(2,), (3,), (4,)])
    assert rows == [[4, 8], [9, 27], [16, 64]]
