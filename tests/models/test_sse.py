from hypothesis import given
from hypothesis import strategies as st

from toolhand.models.wire.sse import EventStream

lines = st.text(st.characters(codec="utf-8", exclude_characters="\r\n"), min_size=1).map(str.encode)


def read(data, cuts):
    stream, edges = EventStream(), sorted({0, len(data), *(cut % (len(data) + 1) for cut in cuts)})
    chunks = [data[start:end] for start, end in zip(edges, edges[1:], strict=False)]  # noqa: RUF007
    return [payload for chunk in [*chunks, b""] for payload in stream.feed(chunk)]


@given(
    st.lists(st.lists(lines, min_size=1, max_size=3)),
    st.sampled_from([b"\n", b"\r\n", b"\r"]),
    st.sampled_from([[], [b": alive"], [b": alive", b""], [b"event: delta", b"id: 7"], [b""]]),
    st.sampled_from([b"", b"\xef\xbb\xbf"]),
    st.lists(st.integers(0)),
)
def test_events_come_out_as_they_went_in_however_framed_and_split(events, end, noise, mark, cuts):
    framed = [line for event in events for line in [*noise, *(b"data: " + data for data in event), b""]]
    data = mark + b"".join(line + end for line in framed)
    assert read(data, cuts) == read(data, range(len(data))) == [b"\n".join(event) for event in events]


@given(st.lists(st.sampled_from([b"data:", b" ", b"x", b"\r", b"\n", b":", b"\xff"])), st.lists(st.integers(0)))
def test_any_bytes_read_the_same_at_any_split(pieces, cuts):
    assert read(b"".join(pieces), cuts) == read(b"".join(pieces), [])
