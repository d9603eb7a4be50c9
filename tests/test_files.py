import os
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from fastamp.files.read import Source, read_array, read_problem
from fastamp.files.write import FORMATS, check_output, replacing, write_result
from fastamp.result import Result

# data/v73.mat holds these in MATLAB's v7.3 layout, written with h5py.
V73 = Path(__file__).with_name("data") / "v73.mat"
A = np.arange(12.0).reshape(3, 4) ** 2 % 7
C = A * (1 - 2j)
Y = np.array([1.0, -2.0, 4.0])


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(argument, role="A"):
    value = read_array(Source.parse(str(argument)), role)
    return value.toarray() if scipy.sparse.issparse(value) else value


WRITERS = {
    "a.npy": np.save,
    "a.npz": np.savez,
    "sparse.npz": lambda name, a: scipy.sparse.save_npz(name, scipy.sparse.csr_array(a)),
    "a.MAT": lambda name, a: scipy.io.savemat(name, {"Phi": a}),
    "v4.mat": lambda name, a: scipy.io.savemat(name, {"Phi": a}, format="4"),
    "sparse.mat": lambda name, a: scipy.io.savemat(name, {"A": scipy.sparse.csc_array(a), "other": 1}),
    "a.mtx": scipy.io.mmwrite,
    "sparse.mtx": lambda name, a: scipy.io.mmwrite(name, scipy.sparse.coo_array(a)),
    "a.txt": np.savetxt,
}


@pytest.mark.parametrize("a", [A, C], ids=["real", "complex"])
@pytest.mark.parametrize("name", WRITERS)
def test_formats(name, a):
    WRITERS[name](name, a)
    np.testing.assert_array_equal(read(name), a)
    assert scipy.sparse.issparse(read_array(Source(Path(name)), "A")) == name.startswith("sparse")


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.endswith("txt")])
@pytest.mark.parametrize("share", [0, 0.05, 0.6])
def test_a_truncated_file_is_named(name, share):
    WRITERS[name](name, A)
    os.truncate(name, int(os.path.getsize(name) * share))
    with pytest.raises(ValueError, match=name):
        read(name)


def test_npy_is_mapped():
    np.save("a.npy", A)
    assert isinstance(read("a.npy"), np.memmap)


@pytest.mark.parametrize(
    ("name", "expected"), [("A", A), ("C", C), ("S", A), ("SC", C), ("zero", 0 * A), ("problem.A", A)]
)
def test_v73(name, expected):
    np.testing.assert_array_equal(read(f"{V73}:{name}"), expected)


def test_v73_values_that_are_not_data():
    assert read(f"{V73}:empty").size == 0
    with pytest.raises(ValueError, match="note is a char"):
        read(f"{V73}:note")


def test_v73_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyfive", None)
    with pytest.raises(ImportError, match="mat73"):
        read(V73)


@pytest.mark.parametrize("oned_as", ["row", "column"])
def test_a_and_y_in_one_file(oned_as):
    scipy.io.savemat("p.mat", {"A": A, "y": Y, "note": "text"}, oned_as=oned_as)
    for path in (Path("p.mat"), V73):
        a, y = read_problem(Source(path), None)
        np.testing.assert_array_equal(a, A)
        np.testing.assert_array_equal(y, Y, strict=True)


def test_variables_are_named_not_guessed():
    scipy.io.savemat("p.mat", {"Phi": A, "b": Y, "s": {"inner": C}})
    np.testing.assert_array_equal(read("p.mat:Phi"), A)
    np.testing.assert_array_equal(read("p.mat:s.inner"), C)
    for argument, message in [("p.mat", "Phi, b, s"), ("p.mat:c", "no variable c"), ("p.mat:s", "s.inner")]:
        with pytest.raises(ValueError, match=message):
            read(argument)


@pytest.mark.parametrize("save", [lambda: np.savez("p.npz", A=A), lambda: WRITERS["sparse.npz"]("p.npz", A)])
def test_a_is_not_taken_for_y(save):
    save()
    with pytest.raises(ValueError, match="no variable y"):
        read_problem(Source(Path("p.npz")), None)


@pytest.mark.parametrize(("name", "save"), [("o.npy", np.save), ("o.npz", np.savez)])
def test_nothing_is_unpickled(name, save):
    class Marker:
        def __reduce__(self):
            return os.mkdir, ("unpickled",)

    save(name, np.array([Marker()]))
    with pytest.raises(ValueError, match=name):
        read(name)
    assert not Path("unpickled").exists()


def test_a_sparse_index_out_of_range_is_refused():
    np.savez("s.npz", format="csr", shape=(1, 2), data=[1.0], indices=[7], indptr=[0, 1])
    with pytest.raises(ValueError, match=r"s\.npz"):
        read("s.npz")


def result_of(x):
    def prior(order):
        return SimpleNamespace(rate=0.1, weights=[1 / order] * order, means=[0.0] * order, vars=[2.0] * order)

    if x.ndim == 1:
        return Result(x, abs(x), abs(x), prior(2), 0.5, True, "converged", "gamp", 3, {"residual": Y})
    each = [0.5, 1], [True, False], ["converged", "stalled"], ["gamp", "sbl"], [3, 4]
    return Result(x, abs(x), abs(x), [prior(1), prior(2)], *map(np.array, each), {"residual": A[:, :2]})


@pytest.mark.parametrize("x", [Y / 3, C[:, 1] / 3, C[:, 1:3] / 3, np.asfortranarray(A[:, 1:3] / 3, "f4")])
@pytest.mark.parametrize("suffix", FORMATS)
def test_x_survives_every_format_exactly(x, suffix):
    write_result(Path("x" + suffix), result_of(x))
    np.testing.assert_array_equal(read("x" + suffix, "x").reshape(x.shape), x)
    assert os.listdir() == ["x" + suffix]


def test_the_whole_result_of_a_batch():
    for name in ("r.npz", "r.mat"):
        write_result(Path(name), result_of(A[:, :2]))
        np.testing.assert_array_equal(read(f"{name}:prior_weights"), [[1, 0.5], [0, 0.5]])
        np.testing.assert_array_equal(read(f"{name}:history_residual"), A[:, :2])
    with np.load("r.npz") as saved:
        assert list(saved["status"]) == ["converged", "stalled"]
    assert list(scipy.io.loadmat("r.mat", squeeze_me=True)["method"]) == ["gamp", "sbl"]


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_protected_under_any_name(link):
    np.save("y.npy", Y)
    link("y.npy", "x.npy")
    with pytest.raises(ValueError, match="is an input"):
        check_output(Path("x.npy"), FORMATS, [Path("y.npy")])


def test_an_interrupted_write_leaves_the_old_file_alone():
    Path("x.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(Path("x.csv")) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert os.listdir() == ["x.csv"]
    assert Path("x.csv").read_text() == "old"


def test_a_decimal_comma_in_matrix_market_is_refused():
    Path("a.mtx").write_text("%%MatrixMarket matrix array real general\n% a, b\n2 1\n1,5\n2\n")
    with pytest.raises(ValueError, match="line 4 has a comma"):
        read("a.mtx")
