import pytest

from recsim_eval.cli import output


@pytest.fixture
def lines(monkeypatch, capsys):
    """What is printed off a terminal, for steps of (seconds, done) out of 100."""

    def follow(*steps):
        now = 0
        monkeypatch.setattr(output.time, "monotonic", lambda: now)
        with output.progress_bar("Running") as update:
            for seconds, done in steps:
                now = seconds
                update(done, 100)
        return capsys.readouterr().err.splitlines()

    return follow


def test_the_time_left_follows_the_pace_after_the_first_step(lines):
    assert lines((20, 10), (25, 20), (26, 22), (65, 100)) == [
        "Running: 20%, about 40 s left",
        "Running: 100%",
    ]


def test_a_long_run_is_not_silent_until_its_first_fifth(lines):
    assert lines((1, 1), (61, 4), (62, 5)) == ["Running: 4%, about 32 min left"]


def test_a_terminal_s_bar_shows_the_time_left(lines, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(output.sys.stderr, "isatty", lambda: True)
    assert "about 40 s left" in "".join(lines((20, 10), (25, 20)))
