from unittest.mock import Mock

import pytest

from scdha_scanpy._core.compute import memory

GROUPS = {
    "v2, limited by a parent": (
        "0::/job/step",
        {
            "job/memory.max": "5000",
            "job/memory.stat": "anon 1200\nfile 3000",
            "job/step/memory.max": "max",
            "job/step/memory.stat": "anon 900\nfile 3000",
        },
    ),
    "v1, in a container that sees its group as the root": (
        "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc\n0::/",
        {
            "memory/memory.limit_in_bytes": "5000",
            "memory/memory.stat": "total_cache 3000\ntotal_rss 1200",
        },
    ),
}


def enter_groups(tmp_path, monkeypatch, membership, files):
    for name, text in {"cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)


@pytest.mark.parametrize("kind", GROUPS)
def test_a_containers_limit_counts_and_its_cached_files_do_not(tmp_path, monkeypatch, kind):
    enter_groups(tmp_path, monkeypatch, *GROUPS[kind])
    assert memory.free_memory() == 3800
    memory.require_memory(3800, "This", "")
    with pytest.raises(MemoryError, match=r"That needs.*Use less"):
        memory.require_memory(3801, "That", "Use less.")


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/job/step", {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}, [3]),
        ("5:cpu,cpuacct:/docker/abc", {"cpu,cpuacct/cpu.cfs_quota_us": "50000"}, [1]),
        ("5:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "-1"}, []),
    ],
)
def test_a_containers_cpu_quota_is_read(tmp_path, monkeypatch, membership, files, expected):
    period = {"cpu,cpuacct/cpu.cfs_period_us": "100000"}
    enter_groups(tmp_path, monkeypatch, membership, files | period)
    assert list(memory.cpu_quotas()) == expected


@pytest.mark.parametrize("failure", [RuntimeError("PdhAddEnglishCounterW failed"), OSError()])
def test_a_machine_that_cannot_report_its_swap_still_has_memory(tmp_path, monkeypatch, failure):
    enter_groups(tmp_path, monkeypatch, "0::/", {})
    monkeypatch.setattr("psutil.swap_memory", Mock(side_effect=failure))
    monkeypatch.setattr("psutil.virtual_memory", lambda: Mock(available=1234))
    assert memory.free_memory() == 1234
