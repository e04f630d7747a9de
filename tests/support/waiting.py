import time


def until(condition, what="the condition", seconds=60, every=0.1):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(every)
    return value


def throughout(condition, what, seconds, every=0.1):
    """For claims about a span of time, such as that nothing flickers."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert condition(), f"it stopped being true that {what}"
        time.sleep(every)
