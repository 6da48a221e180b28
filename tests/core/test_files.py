"""Text files, archives and full disks."""

import gzip
import os
from contextlib import contextmanager

import numpy as np
import pytest
import safetensors.numpy

from upslope import InputError
from upslope.core.archive import read_archive, write_archive
from upslope.core.files import check_writable, read_text
from upslope.core.tables import read_table, write_table

NUMBERS = np.random.default_rng(0).random(20_000)


@contextmanager
def room_for(size):
    """Writes beyond this size fail, as on a full disk."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet", "arrow", "safetensors"])
def test_a_full_disk_names_the_file_and_leaves_it_whole(tmp_path, suffix):
    path = tmp_path / f"kept.{suffix}"
    path.write_text("old")
    with (
        pytest.raises(OSError, match=f"Cannot write .*kept.{suffix}: .* unchanged"),
        room_for(5000),
    ):
        if suffix == "safetensors":
            write_archive(path, "thing", 1, {"x": NUMBERS}, {})
        else:
            write_table(path, {"x": NUMBERS})
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_an_output_that_cannot_be_made_is_refused_before_the_work(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="not a folder that you can write to"):
        check_writable(tmp_path / "file" / "new" / "out.csv", overwrite=False)
    assert check_writable(tmp_path / "new" / "out.csv", overwrite=False).name == "out.csv"


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes here")
def test_a_pipe_is_never_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="not an ordinary file"):
        check_writable(tmp_path / "pipe", overwrite=True)


def test_text_loses_its_mark_and_line_ends(tmp_path):
    path = tmp_path / "notes.toml"
    path.write_bytes("\ufeffé\r\n名\r".encode())
    assert read_text(path) == "é\n名\n"
    with pytest.raises(InputError, match="the limit is 3"):
        read_text(path, most_bytes=3)
    path.write_bytes("é".encode("cp1252"))
    with pytest.raises(InputError, match="not UTF-8"):
        read_text(path)


def test_no_damage_to_an_archive_goes_unseen(tmp_path):
    path, arrays = tmp_path / "saved", {"weights": NUMBERS[:3], "count": np.int32(7)}
    write_archive(path, "thing", 1, arrays, {"rate": 0.25})
    whole = path.read_bytes()
    for place in range(len(whole)):
        flipped = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        for damaged in whole[:place], flipped:
            path.write_bytes(damaged)
            try:
                found = read_archive(path, "thing", 1)
            except InputError as error:
                assert str(path) in str(error)
            else:  # the damage was to the checksum's name, or lowered the version
                np.testing.assert_equal((found.arrays, found.header), (arrays, {"rate": 0.25}))


def test_an_archive_from_a_newer_version_asks_for_an_upgrade(tmp_path):
    safetensors.numpy.save_file({}, tmp_path / "saved", {"kind": "thing", "version": "2"})
    with pytest.raises(InputError, match=r"version 2, .* up to 1; upgrade"):
        read_archive(tmp_path / "saved", "thing", 1)


@pytest.mark.parametrize("suffix", ["csv.gz", "parquet", "arrow"])
@pytest.mark.parametrize("rows", [100, 200_000])
def test_a_truncated_table_is_refused(tmp_path, suffix, rows):
    path = tmp_path / f"cut.{suffix}"
    write_table(path, {"x": np.resize(NUMBERS, rows)})
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match=f"cut.{suffix} cannot be read"):
        read_table(path)


def test_a_garbled_gzip_is_refused(tmp_path):
    packed = gzip.compress(b"x\n" + b"1.5\n" * 1000)
    (tmp_path / "bad.csv.gz").write_bytes(packed[:10] + b"\xff" * 9 + packed[19:])
    with pytest.raises(InputError, match="cannot be read"):
        read_table(tmp_path / "bad.csv.gz")
