from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import cli

CAMPAIGN = """
name: trial
tender: {version: 1}
launches: 2
defaults: {problem: acoustic, shape: 120x50, space_order: 4, autotune: off, threads: 1}
cases:
  - {task: rtm, model: marine, tn: 800, shots: 5, aperture: 200, max_offset: 500, total_shots: 900}
  - {steps: 1500, weight: 40}
"""


@pytest.fixture(scope="session")
def trial(tmp_path_factory):
    """A tender of a survey and a lone shot, and an honest submission to it."""
    home = tmp_path_factory.mktemp("trial")
    campaign, folder, honest = (Path(home, name) for name in ("trial.yaml", "tender", "honest.h5"))
    campaign.write_text(CAMPAIGN)
    cli("tender", "new", campaign, "-o", folder)
    cli("tender", "run", folder, "-o", honest, "--arch", "honest", "--price", 2, "--watts", 500)
    return SimpleNamespace(campaign=campaign, folder=folder, honest=honest)
