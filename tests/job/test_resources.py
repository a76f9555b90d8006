import pytest
from hypothesis import given
from hypothesis import strategies as st

from submarine_py import InvalidInput, Resources


@pytest.mark.parametrize(
    ("text", "memory_mb", "vcores", "other"),
    [
        ("memory=4G,vcores=2,gpu=1", 4096, 2, {"yarn.io/gpu": 1}),
        (" memory=512 m , vcores=3 ,, ", 512, 3, {}),
        ("memory=1.5Gi", 1536, 1, {}),
        ("Memory = 2GB,VCORES=0.5,GPU=0", 2048, 1, {}),
        ("memory=2147483648", 2048, 1, {}),
        ("memory-mb=300,fpga=2,example.com/tpu=4", 300, 1, {"yarn.io/fpga": 2, "example.com/tpu": 4}),
        ("MEMORY-MB=2g", 2048, 1, {}),
        ("memory=1G,memory=2G", 2048, 1, {}),
    ],
)
def test_reads(text, memory_mb, vcores, other):
    assert Resources.parse(text) == Resources(memory_mb=memory_mb, vcores=vcores, other=other)


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("memory=8192", "memory=8192M"),
        ("memory=8", "memory=8G"),
        ("", "KEY=AMOUNT"),
        ("memory=1G,,vcores=1", "KEY=AMOUNT"),
        ("memory=-1G", "KEY=AMOUNT"),
        ("[memory=1G]", "KEY=AMOUNT"),
        ("vcores=2", "no memory"),
        ("memory=4X", "unknown unit"),
        ("memory=0G", "between 1"),
        ("memory=1G,vcores=0", "between 1"),
        ("memory=1G,gpu=1G", "takes no unit"),
        ("memory=1G,gpu=0.5", "whole number"),
        ("memory=1G,gpu=4294967297", "between 0"),
        ("memory=1G,cpu=2", "vcores=2"),
        ('memory=1G,a"b=2', "resource type"),
    ],
)
def test_refuses_with_a_hint(text, hint):
    with pytest.raises(InvalidInput) as refusal:
        Resources.parse(text)
    assert hint in str(refusal.value)


@given(st.lists(st.sampled_from(["memory", "gpu", "vcores", "=", ",", " ", "1", "0", ".5", "G", "i", "\u0663"])))
def test_any_text_is_refused_or_survives_a_round_trip(pieces):
    try:
        resources = Resources.parse("memory=1G," + "".join(pieces))
    except InvalidInput:
        return
    assert Resources.parse(str(resources)) == resources
