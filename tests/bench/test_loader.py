import os
import re

import pytest

from gcp_train.cli.main import main


def test_the_benchmark_times_every_loader_and_frees_the_cores(capsys):
    cores = os.sched_getaffinity(0)
    main(["bench", "loader", "--images", "32", "--rounds", "1", "--image-size", "32"])
    ratios = re.findall(r"(\d+\.\d\d)×", capsys.readouterr().out)
    assert len(ratios) == 6 and ratios[0] == "1.00"
    assert os.sched_getaffinity(0) == cores


def test_the_benchmark_needs_a_whole_batch():
    with pytest.raises(SystemExit, match="--images from 32"):
        main(["bench", "loader", "--images", "5"])
