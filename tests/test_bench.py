"""The benchmark scripts run, and pose the problems that they claim to. Nothing here asserts a time."""

import re

import numpy as np
import pytest

import accuracy
import lasso_peers
import speed
import workloads
from cases import CASES, nmse_db


def test_the_speed_table(capsys):
    speed.main(["dense-1k", "--no-lasso", "--repeats", "1"])
    errors = dict(re.findall(r"^  (\S.*?) +[\d.]+ ms .*?(-[\d.]+) dB", capsys.readouterr().out, re.MULTILINE))
    assert list(errors) == ["baseline.py", *speed.OURS]
    assert float(errors["baseline.py"]) == pytest.approx(-31.1, abs=0.1)


@pytest.mark.parametrize("mode", [[], ["--outliers"], ["--calibration"]])
def test_the_accuracy_tables(mode, capsys):
    accuracy.main(["small", "--seeds", "3", *mode])
    assert re.search(r"^small +[-+]\d", capsys.readouterr().out, re.MULTILINE)


def test_the_best_lasso_is_the_recorded_one():
    errors = [lasso_peers.best_error(CASES["small"](seed=seed)) for seed in range(10)]
    assert np.median(errors) == pytest.approx(float(accuracy.PEERS["small"]["lasso"]), abs=0.2)


@pytest.mark.parametrize("name", ["dct", "fft"])
def test_fastamp_and_the_peers_get_the_same_matrix(name):
    for case in (workloads.transform(name, 60)(), workloads.on_grid(name, (6, 10), columns=2)):
        assert nmse_db(workloads.native(case) @ case.x, case.A @ case.x) < -200
