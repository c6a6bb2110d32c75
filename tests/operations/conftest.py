import os

import pytest

from gateway.cli import main
from tests.harness import clean_env
from tests.services import redis_url  # noqa: F401


@pytest.fixture
def turngate(capsys, monkeypatch, tmp_path):
    """Run the command in this process, and return what it printed."""

    def run(*args):
        capsys.readouterr()
        with monkeypatch.context() as patch:
            patch.chdir(tmp_path)
            patch.setattr(os, "environ", clean_env())
            main(list(args))
        return capsys.readouterr().out

    return run
