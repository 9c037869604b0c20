import pickle

import numpy as np
import pytest

from assaykit import InputError
from assaykit.arrays import load_arrays, save_arrays


def test_a_transposed_array_comes_back_as_it_was(tmp_path):
    array = np.arange(6.0).reshape(2, 3).T
    save_arrays(tmp_path / "a", "test/1", {"x": array, "y": array[0]}, {"n": np.int64(3)})
    arrays, content = load_arrays(tmp_path / "a", "test/1", dict, names=["x"])
    assert (list(arrays), content) == (["x"], {"format": "test/1", "n": 3})
    assert np.array_equal(arrays["x"], array)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda raw: raw[:-3], "damaged"),
        (lambda raw: b"", "damaged"),
        (lambda raw: raw.replace(b"test/1", b"test/2"), "newer"),
        (lambda raw: pickle.dumps({"weight": [1.0]}), "pickle"),
    ],
)
def test_other_files_are_refused(change, cause, tmp_path):
    save_arrays(tmp_path / "a", "test/1", {"x": np.ones(3)}, {})
    (tmp_path / "a").write_bytes(change((tmp_path / "a").read_bytes()))
    with pytest.raises(InputError, match=cause):
        load_arrays(tmp_path / "a", "test/1", dict)
