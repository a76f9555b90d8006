"""Damaged copies of valid samples. They reach further into a parser than random input does."""

from hypothesis import strategies as st

# The edges of fixed-size and variable-length numbers.
EDGES = [b"\0", b"\x7f", b"\x80", b"\x87", b"\x88", b"\x8f", b"\xff", b"\x7f\xff\xff\xff", b"\xff" * 8]


def edited(sample, edits):
    for place, removed, inserted in edits:
        start = place % (len(sample) + 1)
        sample = sample[:start] + inserted + sample[start + (len(inserted) if removed is None else removed) :]
    return sample


def mutations(samples, pieces=EDGES):
    """A strategy for damaged texts or bytes, as `pieces` are. An edit overwrites, inserts, deletes or truncates."""
    noise = st.binary(max_size=4) if isinstance(pieces[0], bytes) else st.text(max_size=4)
    edit = st.tuples(
        st.integers(0, max(map(len, samples))),
        st.sampled_from([None, None, None, 0, 0, 1, 5, 10**6]),
        st.sampled_from(pieces) | noise,
    )
    return st.builds(edited, st.sampled_from(samples), st.lists(edit, min_size=1, max_size=4))


def in_pieces(data, size):
    return (data[start : start + size] for start in range(0, len(data), size))
