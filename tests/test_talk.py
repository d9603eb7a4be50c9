"""The command that redraws the talk, and its rivals, on small problems."""

import pytest

import rivals
import talk
import talk_trials
from cases import explicit, nmse_db
from talk_trials import Job


@pytest.mark.parametrize("name", rivals.SOLVERS)
def test_each_solver_recovers_an_easy_problem(name):
    _, measured = talk_trials.perform(Job("error", name, "bg", 200, 120, 12, 0))
    assert measured["error"] < -22


def test_genie_lasso_is_near_the_best_of_the_exact_path():
    case = explicit(m=100, n=200, k=15)
    assert nmse_db(rivals.lasso(case)(), case.x) < rivals.lasso_peers.best_error(case) + 0.3


def test_staircase_finds_a_known_transition(monkeypatch):
    monkeypatch.setattr(talk_trials, "trial", lambda job, seed: {"error": -99 * (job.k < 0.83 * job.m)})
    assert talk_trials.transition(Job("transitions", "", "bg", 1000, 500, 0, 0)) == pytest.approx(
        0.83, abs=0.01
    )


@pytest.mark.parametrize("figure", talk.FIGURES)
def test_a_full_run_reuses_a_quick_one(figure):
    assert set(talk_trials.jobs(figure, full=False)) < set(talk_trials.jobs(figure, full=True))


def test_new_solver_is_drawn_and_an_interrupted_run_resumes(tmp_path, monkeypatch, capsys):
    calls = []

    def halved(case):
        calls.append(case)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return case.x / 2

    monkeypatch.setattr(talk_trials, "N", 100)
    monkeypatch.setitem(rivals.SOLVERS, "halved", None)  # so that it is removed afterwards
    rivals.solver("halved")(halved)
    arguments = ["tails", "--solvers", "halved", "--jobs", "1", "--out", str(tmp_path)]
    with pytest.raises(KeyboardInterrupt):
        talk.main(arguments)
    talk.main(arguments)
    assert len(calls) == 1 + sum(job.solver == "halved" for job in talk_trials.jobs("tails", full=False))
    assert "| halved | -6.0 | -6.0 |" in capsys.readouterr().out
    assert (tmp_path / "tails.png").read_bytes().startswith(b"\x89PNG")
