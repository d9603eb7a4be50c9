import sys

import pytest

from fastamp.extras import require


def test_a_missing_module_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyfive", None)
    with pytest.raises(ImportError, match=r"pyfive.*fastamp\[mat73\]"):
        require("pyfive", "mat73")


def test_a_submodule_is_returned_itself():
    assert require("os.path", "plot") is sys.modules["os.path"]
