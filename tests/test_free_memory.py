"""The CPU's free memory follows the limits of Linux control groups."""

import pytest

from gpuboost_kernels.cpu import memory


@pytest.mark.parametrize(
    ("own", "name", "limit", "stat", "expected"),
    [
        ("0::/", "memory.max", "5000", "anon 1000\nfile 3000", 4000),
        ("0::/", "memory.max", "max", "anon 1000", None),
        ("0::/job/step", "job/memory.max", "5000", "anon 2000", 3000),
        ("0::/job/step", "other/memory.max", "5000", "anon 2000", None),
        ("3:cpu:/\n4:memory:/job", "memory/job/memory.limit_in_bytes", "7000", "total_rss 500", 6500),
        ("4:memory:/on/the/host", "memory/memory.limit_in_bytes", "7000", "total_rss 500", 6500),
    ],
)
def test_the_limit_of_the_own_group_or_of_one_above_counts(
    tmp_path, monkeypatch, own, name, limit, stat, expected
):
    (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{limit}\n")
    path.with_name("memory.stat").write_text(f"{stat}\n")
    (tmp_path / "own").write_text(f"{own}\n")
    monkeypatch.setattr(memory, "CONTROL_GROUP", tmp_path)
    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "own")
    free = memory.free_bytes()
    assert free == expected if expected else free > 1 << 20
