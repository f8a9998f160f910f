"""Sizes and times, as the commands write them."""

from mrcudapy._views.words import duration, size


def test_a_size_has_its_largest_unit():
    sizes = [size(each) for each in (1, 1023, 1536, 80 << 30)]
    assert sizes == ["1 byte", "1023 bytes", "1.5 KiB", "80 GiB"]


def test_a_time_has_its_two_largest_units():
    times = [duration(each) for each in (59.9, 61, 3900, 90_000)]
    assert times == ["59s", "1m01s", "1h05m", "1d01h"]
