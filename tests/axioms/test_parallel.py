import pytest
from polars.testing import assert_frame_equal

import troth


def test_worker_processes_give_the_same_audit():
    def constant_rule(network):  # a local function cannot be sent to a worker
        return dict.fromkeys(network.sources, 0), dict.fromkeys(network.facts, 0)

    arguments = (["voting", constant_rule, "sc-voting"], ["coherence", "symmetry"])
    expected = troth.audit(*arguments, size=8, samples=2)
    audit = troth.audit(*arguments, size=8, samples=2, processes=2)
    assert_frame_equal(audit.axioms, expected.axioms)
    assert audit.summary == expected.summary


@pytest.mark.parametrize("processes", [0, 1.5, "2"])
def test_an_invalid_number_of_processes_is_rejected(processes):
    with pytest.raises(troth.InputError, match="processes must be"):
        troth.audit("voting", processes=processes)
