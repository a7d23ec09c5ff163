"""`audit` through its public interfaces: users' rules, options, replay files and real claims."""

import json
import sys
from fractions import Fraction
from random import Random

import polars as pl
import pytest
from click.testing import CliRunner

import troth
from tests.support.axiom_cases import CASES, audit_with_config, build_vote_rule
from troth.axioms.data_checks import DataAuditConfig
from troth.cli.app import app
from troth.truth.kinds.registry import METHOD_KINDS

RULE_SOURCE = """
def count_votes(network):
    return dict.fromkeys(network.sources, 0), {f: len(network.sources_of(f)) for f in network.facts}
"""
RNG = Random(0)
EXAMPLE_CLAIMS = CASES["networks"]["figure2"]["claims"]


def run_audit_command(*arguments):
    """Run `troth audit`, assert that it succeeds, and return its standard output."""
    result = CliRunner().invoke(app, ["audit", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize(
    ("method", "kind"),
    [(name, kind) for name, kinds in METHOD_KINDS.items() for kind in kinds if kind in ("labels", "open")],
)
def test_every_categorical_method_can_be_audited(method, kind):
    table = troth.audit(method, size=6, samples=1, kind=kind).axioms
    assert table.filter(~pl.col("violated"))["bound"].str.contains("all 35 networks of up to 6 nodes").all()
    assert table.filter("violated")["explanation"].null_count() == 0
    if kind == "open":
        assert not table.filter(axiom="symmetry")["violated"][0]


def test_command_writes_a_table_a_report_and_replay_files(tmp_path):
    output = run_audit_command("voting", "sums", "--size", 7, "--samples", 0, "--out", tmp_path)
    assert "X (3,2,1)" in output
    assert "not a proof" in output
    table = pl.read_csv(tmp_path / "axioms.csv")
    assert table.filter(axiom="coherence")["method", "violated"].rows() == [("voting", True), ("sums", False)]
    assert (tmp_path / "report.html").exists()
    for replay_path, explanation in table.filter("violated")["file", "explanation"].rows():
        assert explanation in run_audit_command("--replay", tmp_path / replay_path)


@pytest.mark.parametrize("rule_name", ["audited_rules:count_votes", "audited_rules.py:count_votes"])
def test_rule_is_loaded_from_the_working_directory_but_not_by_a_replay_file(rule_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "audited_rules.py").write_text(RULE_SOURCE)
    assert "X (3,2,1)" in run_audit_command(rule_name, "--axiom", "coherence", "--size", 6, "--out", "out")
    [replay_path] = (tmp_path / "out" / "counterexamples").iterdir()
    assert "X (3,2,1)" in run_audit_command(rule_name, "--replay", replay_path)
    with pytest.raises(troth.InputError, match="Name the method"):
        troth.audit(replay=replay_path)


@pytest.mark.parametrize(
    "transform",
    [
        Fraction,
        lambda votes: 10**30 + votes,
        lambda votes: (1, votes),
        lambda votes: votes * 0.1 if votes else float("-inf"),
    ],
    ids=["fractions", "large integers", "tuples", "infinity"],
)
def test_scores_of_any_ordered_type_keep_their_order(transform):
    table = troth.audit(build_vote_rule(transform), "monotonicity", size=6, samples=5).axioms
    assert not table["violated"].any()


def test_output_of_a_rule_does_not_corrupt_the_json(tmp_path):
    path = tmp_path / "verbose.py"
    path.write_text(RULE_SOURCE.replace("    return", "    print('here')\n    return"))
    assert json.loads(run_audit_command(f"{path}:count_votes", "--size", 4, "--samples", 0, "--json"))


def test_rule_file_that_exits_raises_input_error(tmp_path):
    path = tmp_path / "script.py"
    path.write_text(RULE_SOURCE + "raise SystemExit(0)")
    with pytest.raises(troth.InputError, match="Cannot load"):
        troth.audit(f"{path}:count_votes")


def test_rules_with_non_ascii_names_get_separate_replay_files(tmp_path):
    rules = [build_vote_rule(int), build_vote_rule(int)]
    rules[0].__name__ = "голос"
    rules[1].__name__ = "投票"
    troth.audit(rules, "source-coherence", size=6, samples=0).save(tmp_path)
    assert len(list((tmp_path / "counterexamples").iterdir())) == 2


def test_symmetry_explanation_states_the_expected_order():
    def rank_alphabetically(network):
        return dict.fromkeys(network.sources, 0), {fact: ord(fact) for fact in network.facts}

    counterexample = troth.audit(rank_alphabetically, "symmetry", size=5, samples=0).counterexample(
        "symmetry"
    )
    assert counterexample.explanation.endswith("f to g, g to f, that must become g < f; but f < g.")


@pytest.mark.parametrize(("trust", "expected"), [(1, (2, 0)), (1.0, (2, 0)), (0.3, (0, 2))])
def test_tie_in_data_is_a_violation_only_if_the_scores_are_exact(trust, expected):
    rows = [("ann", "sky", "blue"), ("bob", "sky", "blue"), ("cy", "sky", "green")]
    table = troth.audit(build_vote_rule(int, trust), "source-coherence", data=rows).axioms
    assert table["violations", "too_close"].row(0) == expected


@pytest.mark.parametrize(("score_gap", "is_violated"), [(1e-12, False), (0, True)])
def test_tie_between_unequal_scores_is_inconclusive_in_a_search(score_gap, is_violated):
    rule = build_vote_rule(lambda votes: 0.5 + votes * score_gap)
    verdict = troth.audit(rule, "monotonicity", size=6, samples=3).axioms.row(0, named=True)
    assert (verdict["violated"], "too close to call" in verdict["bound"]) == (is_violated, not is_violated)


def test_floats_that_differ_by_rounding_error_tie():
    def score_with_rounding_error(network):
        trust = {source: 0.1 + 0.2 if source == "s" else 0.3 for source in network.sources}
        return trust, dict.fromkeys(network.facts, 0.0)

    assert (
        troth.audit(score_with_rounding_error, "symmetry", size=6, samples=0).counterexample("symmetry")
        is None
    )


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (
            lambda network: 1 / 0,
            r"(?s)raised ZeroDivisionError.*test_audit.py, line \d+.*input was: claims \[\['s', 'o', 'f'\]\]",
        ),
        (lambda network: {}, "must return two dicts"),
        (lambda network: ([1], [1]), "must be a dict"),
        (lambda network: ({"s": 1}, {}), "no score for 'f'"),
        (build_vote_rule(lambda votes: float("nan")), "NaN"),
        (build_vote_rule(lambda votes: (votes, float("nan"))), "NaN"),
        (build_vote_rule(lambda votes: None), "not a number"),
        (build_vote_rule(str), "not a number"),
        (build_vote_rule(lambda votes: {votes}), "not a number"),
        (build_vote_rule(lambda votes: (votes,) if votes else 0), "invalid scores"),
        (lambda network: sys.exit(0), "raised SystemExit"),
        (build_vote_rule(lambda votes: RNG.random()), "different rankings for the same network"),
        ("nowhere:rule", "Cannot load nowhere"),
        ("json:nothing", "no function called"),
        ("median", "only numbers"),
        ("votin", "Choose from"),
        ([], "at least one"),
    ],
)
def test_invalid_method_raises_input_error(method, message):
    with pytest.raises(troth.InputError, match=message):
        troth.audit(method, size=5, samples=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 15}, "from 3 to 14"),
        ({"samples": -1}, "from 0 to"),
        ({"seed": None}, "seed must be"),
        ({"axioms": "fairness"}, "no axiom"),
        ({"data": EXAMPLE_CLAIMS, "size": 5}, "Choose one"),
        ({"data": EXAMPLE_CLAIMS, "axioms": "symmetry"}, "symmetry compares two networks"),
        ({"wide": True}, "without data"),
        ({"replay": "missing.json"}, "Cannot read"),
        ({"replay": 3}, "path"),
    ],
)
def test_invalid_options_raise_input_error(options, message):
    with pytest.raises(troth.InputError, match=message):
        troth.audit("voting", **options)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("source,object,value", "not JSON"),
        ([1], "must hold a network"),
        ({"networks": [3]}, "JSON object with `claims`"),
        ({"claims": ["sof"]}, "list of .source, object, fact"),
        ({"claims": [["s", "o", "f"]], "idle_sources": "bob"}, "`idle_sources` must be a list"),
        ({"claims": []}, "at least one claim"),
        ({"claims": [["s", "o", "f"], ["s", "o", "g"]]}, "only one claim"),
        ({"claims": [["s", "o", "f"], ["t", "p", "f"]]}, "exactly one object"),
        ({"claims": [[source, "o", "f"] for source in range(50)]}, "may have 40"),
        ({"networks": [{"claims": [["s", "o", "f"]]}, {"claims": [["t", "o", "f"]]}]}, "the same sources"),
    ],
)
def test_invalid_replay_file_raises_input_error(content, message, tmp_path):
    path = tmp_path / "case.json"
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(troth.InputError, match=message):
        troth.audit("voting", replay=path)


def test_data_audit_counts_pairs_and_explains_with_the_input_ids(tmp_path):
    rows = [("ann", "sky", "blue"), ("bob", "sky", "blue"), ("cy", "sky", "green")]
    rows += [(source, "snow", "white") for source in ("ann", "bob", "cy")]
    table = troth.audit(["voting", build_vote_rule(lambda votes: -votes)], data=rows).axioms
    counts = {
        (method, axiom): [pair_count, violation_count]
        for method, axiom, pair_count, violation_count in table[
            "method", "axiom", "pairs", "violations"
        ].rows()
    }
    assert counts["voting", "source-coherence"] == [2, 2]
    assert counts["voting", "unanimity"] == [2, 0]
    assert counts["voting", "groundedness"] == [0, 0]
    assert counts["lambda", "unanimity"] == [2, 2]
    expected_explanation = "Every source claims 'white' for 'snow', but 'green' for 'sky' ranks higher."
    assert expected_explanation in table["explanation"]

    path = tmp_path / "claims.csv"
    pl.DataFrame(rows, ["who", "object", "value"], orient="row").write_csv(path)
    output = run_audit_command("voting", "--data", path, "--source", "who", "--out", tmp_path / "out")
    assert "The facts of 'cy' are less believable than those of" in output


def test_data_audit_of_a_sample_counts_fewer_pairs_and_reports_the_sampling():
    claims = [
        (source, object_id, (source * object_id + source // 7) % 3)
        for source in range(60)
        for object_id in range(9)
        if (source + object_id) % 4
    ]
    complete = troth.audit("voting", "source-coherence", data=claims).axioms.row(0, named=True)
    sampling_config = DataAuditConfig(max_sampled_sets=4)
    sampled = audit_with_config(claims, "voting", "source-coherence", sampling_config).row(0, named=True)
    assert 0 < sampled["violations"] <= sampled["pairs"] < complete["pairs"]
    assert sampled["bound"].startswith("a sample of")
    assert not complete["bound"].startswith("a sample of")
