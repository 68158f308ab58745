import numba
import pytest
from numba.core.cpu import CPUTargetOptions

from recsim_eval.core.jit import helper, kernel


def double(x):
    return 2 * x


@pytest.fixture
def cached(tmp_path, monkeypatch):
    """The files of a cache that holds `double`."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    kernel(double)(1)
    return lambda suffix: next(tmp_path.rglob(f"*.{suffix}"))


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("content", [b"", b"\x80\x05junk"])
def test_a_damaged_cache_file_is_compiled_again_and_mended(cached, suffix, content):
    cached(suffix).write_bytes(content)
    assert kernel(double)(2) == 4
    again = kernel(double)
    assert (again(3), sum(again.stats.cache_hits.values())) == (6, 1)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_cache_file_that_cannot_be_read_or_written_is_done_without(cached, suffix):
    (path := cached(suffix)).unlink()
    path.mkdir()
    assert kernel(double)(2) == 4


def test_a_helper_compiles_where_numba_lacks_its_private_option(monkeypatch):
    assert helper(double).targetoptions["_nrt"] is False
    owner = next(base for base in CPUTargetOptions.__mro__ if "_nrt" in vars(base))
    monkeypatch.delattr(owner, "_nrt")
    assert helper(double)(2) == 4
