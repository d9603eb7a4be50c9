import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import fastamp
from cases import explicit, nmse_db
from fastamp import cli

CASE = explicit(m=100, n=200, k=15, snr_db=40)


@pytest.fixture(autouse=True)
def _problem_in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    np.save("A.npy", CASE.A)
    np.savetxt("y.csv", CASE.y)


def run(line):
    return cli.main(line.split())


def test_the_module_runs_and_gives_the_library_answer():
    command = [sys.executable, "-m", "fastamp", "recover", "A.npy", "y.csv", "-o", "x.npy"]
    env = os.environ | {"PYTHONPATH": str(Path(fastamp.__file__).parents[1])}
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    assert (done.returncode, done.stderr) == (0, "")
    assert re.search(r"converged.*100 x 200.*x\.npy", done.stdout, re.DOTALL)
    assert nmse_db(np.load("x.npy"), fastamp.recover(CASE.A, CASE.y).x) < -80


def test_a_spreadsheet_gives_the_same_x():
    for name, values in (("A.csv", CASE.A), ("b.csv", CASE.y[:, None])):
        rows = [";".join(map(repr, row)).replace(".", ",") for row in values.tolist()]
        Path(name).write_text("\r\n".join(["Messung 3", "", *rows, ""]), "utf-8-sig")
    assert run("recover A.npy y.csv -o clean.npy") == run("recover A.csv b.csv -o x.npy") == 0
    assert nmse_db(np.load("x.npy"), np.load("clean.npy")) < -80


def test_the_way_from_matlab_and_back():
    case = explicit(m=100, n=200, k=15, snr_db=40, x="complex", a="complex")
    scipy.io.savemat("p.mat", {"A": scipy.sparse.csc_array(case.A), "y": case.y})
    assert run("recover p.mat -o r.mat") == 0
    saved = scipy.io.loadmat("r.mat")
    assert saved["x"].shape == saved["x_var"].shape == (200, 1)
    assert nmse_db(saved["x"], case.x) < -40
    assert saved["status"] == "converged"
    assert saved["prior_rate"].item() == pytest.approx(15 / 200, abs=0.02)


def test_a_batch(capsys):
    np.save("Y.npy", np.stack([CASE.y, -CASE.y], axis=1))
    assert run("recover A.npy Y.npy -o r.npz") == 0
    assert "2 of 2 columns converged" in capsys.readouterr().out
    with np.load("r.npz") as saved:
        assert nmse_db(saved["x"], np.stack([CASE.x, -CASE.x], axis=1)) < -40
        assert list(saved["status"]) == ["converged"] * 2


def test_a_column_of_zeros_has_no_prior_to_write():
    np.save("Y.npy", np.stack([CASE.y, 0 * CASE.y], axis=1))
    assert run("recover A.npy Y.npy -o r.npz") == 0
    with np.load("r.npz") as saved:
        assert saved["prior_rate"][0] == pytest.approx(15 / 200, abs=0.02)
        assert not saved["x"][:, 1].any()


def test_given_parameters_stay_fixed(capsys):
    assert run("recover A.npy y.csv -o r.npz -q --prior bg --rate 0.08 --noise-var 2e-5 --method gamp") == 0
    assert capsys.readouterr() == ("", "")
    with np.load("r.npz") as saved:
        assert (saved["prior_rate"], saved["noise_var"]) == pytest.approx((0.08, 2e-5))
        assert saved["method"] == "gamp"


def test_a_run_that_does_not_converge_is_written_and_has_its_own_code(capsys):
    assert run("recover A.npy y.csv -o x.csv --method gamp --max-iter 2") == cli.NOT_CONVERGED
    assert capsys.readouterr().err.startswith("fastamp: warning:")
    assert np.loadtxt("x.csv").shape == (200,)


def test_progress_is_on_in_a_terminal(monkeypatch):
    def progress(flags):
        return cli._options(cli._parser().parse_args(["recover", "A.npy", *flags]))["progress"]

    assert (progress([]), progress(["--progress"])) == (False, True)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert (progress([]), progress(["--no-progress"]), progress(["-q"])) == (True, False, False)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("recover", "required"),
        ("recover A.npy", "give y's file"),
        ("recover A.npy missing.csv -o x.npy", "missing.csv: No such file"),
        ("recover A.npy ragged.csv -o x.npy", "ragged.csv: line 2"),
        ("recover A.npy short.npy -o x.npy", r"A.npy is \(100, 200\) and short.npy is \(3,\)"),
        ("recover A.npy nan.npy -o x.npy", "(?i)y .*nan"),
        ("recover A.npy y.csv -o x.npy --noise-var -1", "noise_var"),
        ("recover A.npy y.csv -o x.npy --prior bg --components 2", "--components"),
        ("recover A.npy y.csv -o ./y.csv", "is an input"),
        ("recover missing.npy y.csv -o x.xlsx", "must end in"),
        ("recover missing.npy y.csv -o nowhere/x.npy", "cannot write in"),
        ("recover missing.npy y.csv --plot y.csv", "is an input"),
    ],
)
def test_bad_input_gives_one_line_and_changes_nothing(line, message, capsys):
    Path("ragged.csv").write_text("1.5,2\n3\n")
    np.save("short.npy", np.ones(3))
    np.save("nan.npy", np.full(100, np.nan))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert run(line) == cli.BAD_INPUT
    out, err = capsys.readouterr()
    assert not out and err.count("\n") == 1
    assert re.search(message, err)
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


def test_a_missing_extra_is_reported_before_solving(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    assert run("recover A.npy y.csv -o x.npy --plot p.png") == cli.BAD_INPUT
    assert "fastamp[plot]" in capsys.readouterr().err
    assert not Path("x.npy").exists()


def test_with_no_screen_the_plot_takes_an_unused_name():
    Path("fastamp.png").write_text("mine")
    assert run("recover A.npy y.csv --plot") == 0
    assert Path("fastamp.png").read_text() == "mine"
    assert Path("fastamp-2.png").read_bytes().startswith(b"\x89PNG")


def test_the_demo(capsys):
    assert run("demo --plot demo.png") == 0
    picture, million = map(float, re.findall(r"error +(\S+) dB", capsys.readouterr().out))
    assert picture < -22.1 and million < -29.5
    assert Path("demo.png").read_bytes().startswith(b"\x89PNG")
