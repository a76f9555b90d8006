"""An archive's length is sent before its bytes, so it has to be exact."""

import pytest

from submarine_py.staging.archive import Member, tar


@pytest.mark.parametrize("letter", ["a", "é"])
def test_the_length_is_exact_around_the_limit_for_short_names(letter):
    for length in (1, 49, 50, 51, 98, 99, 100, 101, 600):
        name = letter * length
        for member in (Member(name), Member("a", link=name), Member(name, 3, read=lambda: [b"abc"])):
            content = tar([member])
            assert content.size == len(b"".join(content.chunks()))
