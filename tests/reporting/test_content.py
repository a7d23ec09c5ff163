"""The findings, sections and charts of each report."""

import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import pdist

import troth
from tests.support import report_results
from tests.support.report_lookup import get_data_table, get_findings, get_section
from tests.support.samples import sample_claims
from troth.axioms.search import INCONCLUSIVE_SUFFIX
from troth.base.result import Result
from troth.bridging.methods.axes import compute_directional_entropy
from troth.cli.demo_data import generate_photo_labels, generate_town_votes
from troth.reporting.components import DataTable
from troth.reporting.plots import build_count_axis, get_marker_style


def get_table_frame(result, title):
    return get_data_table(result, title).frame


def get_figure_points(figure):
    """Return the sorted (x, y) coordinates of all traces, with shape (n_points, 2)."""
    return np.array(sorted((x, y) for trace in figure.data for x, y in zip(trace.x, trace.y, strict=True)))


def test_ranking_report_starts_with_the_supported_items():
    ranking = report_results.get_town_ranking()
    supported_count = len(ranking.items.filter(status="supported"))
    top_item = ranking.items.row(0, named=True)
    assert (
        ranking._compose_report().headline == f"{supported_count} of 24 items have the support of both camps"
    )
    assert get_findings(ranking)["The strongest common ground"].quote == top_item["text"]
    assert re.search("car|cyclist", get_findings(ranking)["Popular, but one-sided"].quote)
    assert "Nobody was discounted" in get_findings(ranking)
    entries = get_section(ranking, "Common ground").blocks[0].entries
    assert [entry.text for entry in entries] == ranking.items.filter(status="supported")["text"].head(
        10
    ).to_list()
    assert [bar.share for bar in entries[0].bars] == [top_item["approval_1"], top_item["approval_2"]]
    assert all(
        0 <= entry.gauge.low_position <= entry.gauge.score_position <= entry.gauge.high_position <= 1
        for entry in entries
    )


def test_divisive_items_have_the_largest_approval_gaps():
    entries = get_section(report_results.get_town_ranking(), "What divides").blocks[0].entries
    gaps = (
        report_results.get_town_ranking()
        .items.select((pl.col("approval_1") - pl.col("approval_2")).abs())
        .to_series()
    )
    assert min(abs(entry.bars[0].share - entry.bars[1].share) for entry in entries) >= sorted(gaps)[-7]
    assert [entry.status for entry in entries] == ["divisive"] * 5


def test_camp_card_has_its_size_and_feed_but_no_keywords():
    ranking = report_results.get_town_ranking()
    for card, camp in zip(
        get_section(ranking, "Camps").blocks[0].cards, ranking.camps.to_dicts(), strict=True
    ):
        assert card.subtitle.startswith(f"{camp['voters']} voters")
        assert (card.title, card.note) == (f"Camp {camp['camp']}", "")
        feed = [line.text for line in card.lists["The top of its feed"]]
        assert feed == ranking.feed(camp["camp"])["text"].head(3).to_list()


def test_camp_weights_are_read_from_the_summary():
    ranking = replace(
        report_results.get_town_ranking(),
        summary=report_results.get_town_ranking().summary | {"say": [0.8, 0.2]},
    )
    assert re.findall(r"(\d+)% of the weight", get_findings(ranking)["Voters fall into 2 camps"].detail) == [
        "80",
        "20",
    ]


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (["0", "1"], ["Group 0", "Group 1"]),
        (["a  b", "a b"], ["a b (1)", "a b (2)"]),
        (["Red", "Blue"], ["Red", "Blue"]),
    ],
)
def test_predefined_groups_get_distinct_names(labels, names):
    ranking = replace(
        report_results.get_grouped_ranking(),
        camps=report_results.get_grouped_ranking().camps.with_columns(label=pl.Series(labels)),
    )
    assert [card.title for card in get_section(ranking, "Groups").blocks[0].cards] == names
    assert f"{names[1]} approval" in get_table_frame(ranking, "Items").columns


def test_contested_report_starts_with_a_warning_and_instructions():
    ranking = report_results.get_simulated_ranking("sockpuppets-45")
    report = ranking._compose_report()
    assert (report.headline, report.sections[0].title) == ("This ranking is contested", "What to do")
    assert report.warnings
    assert [block.text for block in report.sections[0].blocks[-2:]] == [
        'anchors="anchors.csv"',
        "--anchors anchors.csv",
    ]
    listed_items = {line.removesuffix(",") for line in report.sections[0].blocks[0].text.splitlines()[1:]}
    assert listed_items == set(map(str, ranking.tables["to_label"]["item"]))


def test_contested_report_lists_no_voters_and_does_not_repeat_instructions():
    ranking = report_results.get_simulated_ranking("sockpuppets-45")
    assert len(ranking.tables["discounted_voters"])
    tables = [block for block in ranking._compose_report().blocks if isinstance(block, DataTable)]
    assert not any("voter" in block.frame.columns for block in tables)
    details = " ".join(finding.detail for finding in get_findings(ranking).values())
    assert "genuine voters" in details and "anchors" not in details


def test_downsampled_scatter_plot_keeps_the_top_items():
    ranking = report_results.get_town_ranking()
    scores = np.linspace(1, -1, 9600)
    large_ranking = report_results.replace_items(
        ranking, np.arange(9600) // 400, score=scores, item=pl.Series(map(str, range(9600)))
    )
    plotted_scores = np.sort(get_figure_points(large_ranking.figure("items"))[:, 1])[::-1]
    assert len(plotted_scores) == 1500 and plotted_scores[:50] == pytest.approx(scores[:50], abs=1e-5)


@pytest.mark.parametrize("scenario", ["sockpuppets", "brigade"])
def test_discounted_accounts_are_counted_by_cause_and_not_named(scenario):
    ranking = troth.rank(troth.simulate(scenario).votes.with_columns(voter=pl.format("who{}x", "voter")))
    causes = ranking.tables["discounted_voters"]["cause"].value_counts().rows()
    definitions = get_section(ranking, "What was discounted").blocks[0].definitions
    assert causes and {f"{cause.capitalize()} ({count})" for cause, count in causes} == definitions.keys()
    output_text = ranking.page() + "".join(str(ranking.explain(item)) for item in ranking.items["item"][:20])
    assert not re.search(r"who\d+x", output_text)


def test_plot_before_the_change_of_basis_shows_the_raw_factors():
    ranking = report_results.get_town_ranking("entropy", 2)
    transformed_factors = ranking.items.select("score", "polarity_1").to_numpy()
    raw_factors = transformed_factors @ np.array(ranking.summary["basis"]).T
    assert np.abs(get_figure_points(ranking.figure("items_before"))) == pytest.approx(
        np.abs(sorted(raw_factors.tolist())), abs=0.02
    )
    assert get_figure_points(ranking.figure("items_after")) == pytest.approx(
        np.array(sorted(transformed_factors[:, ::-1].tolist())), abs=1e-4
    )


def test_entropy_is_minimal_along_the_common_ground_axis():
    ranking = report_results.get_town_ranking("entropy", 2)
    entropy_by_angle = dict(get_figure_points(ranking.figure("entropy")))
    voter_factors = ranking.voters.select("helpfulness", "polarity_1").to_numpy()
    assert [entropy_by_angle[0], entropy_by_angle[90]] == pytest.approx(
        compute_directional_entropy(voter_factors, np.eye(2)), abs=1e-4
    )
    assert entropy_by_angle[0] < min(entropy_by_angle.values()) + 0.01


def test_notes_are_colored_by_their_status_on_x():
    statuses = (
        ["CURRENTLY_RATED_HELPFUL"] * 4 + ["NEEDS_MORE_RATINGS"] * 17 + ["CURRENTLY_RATED_NOT_HELPFUL"] * 2
    )
    items = report_results.get_town_ranking().items.with_columns(x_status=pl.Series([*statuses, None]))
    notes_ranking = replace(report_results.get_town_ranking(), items=items)
    sizes = {trace.name: len(trace.x) for trace in notes_ranking.figure("items").data}
    assert sizes == {"X: helpful": 4, "X: not helpful": 2, "X: needs more ratings": 17, "X: no status": 1}
    assert (
        get_findings(notes_ranking)["X rates 4 notes helpful"].detail
        == "4 of them are in this ranking's top 4."
    )
    [table] = get_section(notes_ranking, "Tables").blocks
    assert table.frame["on_X"].gather([0, 4, 21]).to_list() == [
        "helpful",
        "needs more ratings",
        "not helpful",
    ]


def test_count_axis_is_logarithmic_only_for_a_wide_range():
    assert report_results.get_town_ranking("intercept").figure("voters").layout.yaxis.type is None
    assert build_count_axis("Votes", pl.Series([4, 40]))["type"] == "log"


def test_each_series_has_a_distinct_marker_symbol():
    for figure in (
        report_results.get_town_ranking().figure("items"),
        report_results.get_town_ranking().figure("voters"),
        report_results.get_stress_result().figure("brigade"),
    ):
        assert len({trace.marker.symbol for trace in figure.data}) == len(figure.data) > 1


# Simulation matrices of Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
COLOR_DEFICIENCY_MATRICES = {
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


@pytest.mark.parametrize("deficiency", COLOR_DEFICIENCY_MATRICES)
def test_colors_are_distinguishable_with_color_vision_deficiency(deficiency):
    statuses = pl.Series(["supported", "divisive", "rejected", "undecided"] * 6)
    ranking = replace(
        report_results.get_town_ranking(),
        items=report_results.get_town_ranking().items.with_columns(status=statuses),
    )
    palettes = (
        [trace.marker.color for trace in ranking.figure("items").data],
        [get_marker_style(index).color for index in range(4)],
    )
    for colors in palettes:
        linear_rgb = (np.array([list(bytes.fromhex(color[1:])) for color in colors]) / 255) ** 2.2
        simulated_rgb = 255 * (linear_rgb @ np.array(COLOR_DEFICIENCY_MATRICES[deficiency]).T).clip(0, 1) ** (
            1 / 2.2
        )
        assert pdist(simulated_rgb).min() > 55


def test_method_message_and_input_warnings_appear_in_the_report():
    extra_summary = {
        "message": "Is camp 2 genuine?",
        "doubts": {"short rows": 3},
        "ignored_columns": ["age", "town"],
    }
    ranking = replace(
        report_results.get_town_ranking(), summary=report_results.get_town_ranking().summary | extra_summary
    )
    assert get_findings(ranking)["Also worth knowing"].detail == "Is camp 2 genuine?"
    definitions = get_section(ranking, "How this was made").blocks[0].definitions
    assert definitions["Ignored columns"] == "'age', 'town'"
    assert [warning.detail for warning in ranking._compose_report().warnings] == ["short rows: 3"]


def test_non_convergence_adds_a_warning():
    assert (
        "--max-iter"
        in Result._compose_report(troth.rank(generate_town_votes(), "entropy", max_iter=1)).warnings[0].detail
    )
    assert report_results.get_town_ranking()._compose_report().warnings == []


def test_resolution_report_lists_differences_from_majority_voting():
    result = report_results.get_photo_resolution()
    overruled = result.answers.filter("overruled")
    differences = get_table_frame(result, "Where the answer differs from a plain vote")
    minority_answers = differences.filter(pl.col("claims_for_answer") < pl.col("claims_for_vote"))
    assert set(minority_answers["object"]) == set(overruled["object"])
    uncertain_answers = get_table_frame(result, "The least certain answers")
    assert (
        uncertain_answers["probability"].is_sorted()
        and (uncertain_answers["answer"] != uncertain_answers["runner_up"]).all()
    )


def test_sources_are_plotted_with_intervals_and_confusion_matrices():
    result = report_results.get_photo_resolution()
    [trace] = result.figure("sources").data
    assert np.add(trace.x, trace.error_x.array) == pytest.approx(
        result.sources["high"].to_numpy()[::-1], abs=1e-5
    )
    matrix = result.figure("confusion_6")
    shares = result.confusion(matrix.layout.title.text).filter(truth="cat")["share"]
    assert [share for share in matrix.data[0].z[0] if share] == pytest.approx(shares.to_list(), abs=1e-5)


def test_ground_truth_adds_accuracy_and_calibration():
    result = report_results.get_photo_resolution()
    truth = generate_photo_labels()[1]
    assert "calibration" not in result.figures()
    trace = result.figure("calibration", truth).data[1]
    assert list(trace.y) == pytest.approx(result.calibration(truth)["accuracy"].to_list(), abs=1e-5)
    correct_count, majority_correct_count = (
        len(result.answers.join(truth, left_on=["object", name], right_on=["object", "value"]))
        for name in ("value", "vote")
    )
    finding = get_findings(result, truth)[f"{correct_count / 150:.1%} of the checked answers are right"]
    assert f"A plain vote gets {majority_correct_count / 150:.1%}" in finding.detail


def test_copying_sources_are_listed_and_plotted():
    assert "3 sources may be copying one another" in get_findings(report_results.get_copying_resolution())
    assert sorted(report_results.get_copying_resolution().figure("copying").layout.yaxis.ticktext) == [
        "a",
        "b",
        "c",
    ]


def test_estimates_are_rounded_without_losing_integer_digits():
    claims = [("s", "big", 123456789), ("t", "big", 123456790), ("s", "small", 0.001), ("t", "small", 0.002)]
    table = get_table_frame(troth.resolve([*claims, ("u", "small", 0.002)], "mean"), "Answers")
    assert table["answer"].to_list() == [123456789.5, 0.001666667]


def test_estimates_show_no_more_digits_than_their_intervals_support():
    result = troth.resolve(sample_claims("numbers", source_count=45))
    answers = result.answers.with_columns(value=34.42929, low=14.37637, high=54.4822, probability=None)
    table = get_table_frame(replace(result, answers=answers), "Answers")
    assert table.select("answer", "answer_low", "answer_high").row(0) == (34.4, 14.4, 54.5)


def test_three_claims_give_a_low_confidence_finding_and_no_confusion_matrix():
    result = troth.resolve([("a", "x", "cat"), ("b", "x", "cat"), ("c", "x", "dog")], kind="labels")
    assert (
        f"{result.answers['probability'][0]:.0%}"
        in get_findings(result)["No answer is as much as 90% sure"].detail
    )
    assert "Among the 2 most skilled" in get_findings(result)["The least skilled source is c"].detail
    assert "confusion_1" not in result.figures()


def test_voting_on_a_large_input_lists_its_ties_as_least_certain(monkeypatch):
    claims = [("s", "o", "f"), ("t", "o", "g"), ("s", "p", "h"), ("t", "p", "h")]
    result = troth.resolve(claims, "voting")
    assert get_table_frame(result, "The least certain answers")["object"].to_list() == ["o", "p"]
    monkeypatch.setattr("troth.truth.report.answers._MAX_DISAGREEMENT_OBJECTS", 1)
    assert get_table_frame(result, "The least certain answers").select("object", "runner_up").rows() == [
        ("o", "g")
    ]


def test_claim_graph_is_plotted_only_for_a_small_input():
    claims = [("s", "o", "f"), ("t", "o", "f"), ("u", "o", "g"), ("s", "p", "h"), ("u", "p", "h")]
    figure = troth.resolve(claims, "sums").figure("graph")
    _, edge_trace, _, _, fact_trace, _ = figure.data
    source_by_y = dict(zip(figure.layout.yaxis.tickvals, figure.layout.yaxis.ticktext, strict=True))
    fact_by_y = dict(zip(fact_trace.y, fact_trace.text, strict=True))
    plotted_claims = {
        (source_by_y[left], fact_by_y[right])
        for left, right in zip(edge_trace.y[::3], edge_trace.y[1::3], strict=True)
    }
    assert plotted_claims == {(source, fact) for source, _, fact in claims}
    color_values = dict(zip(fact_trace.text, fact_trace.marker.color, strict=True))
    assert color_values["f"] > color_values["g"]
    assert "graph" not in report_results.get_photo_resolution().figures()


def test_each_violated_axiom_links_to_its_counterexample_chart():
    audit = report_results.get_audit()
    table = get_section(audit, "Verdicts").blocks[0]
    cells = {
        (method, row[0].text): cell
        for row in table.rows
        for method, cell in zip(table.header[1:], row[1:], strict=True)
    }
    chart_by_violation = {key: cell.chart_name for key, cell in cells.items() if cell.css_class == "bad"}
    assert chart_by_violation.keys() == set(audit.axioms.filter("violated").select("method", "axiom").rows())
    assert chart_by_violation and set(chart_by_violation.values()) <= audit.figures().keys()


def test_inconclusive_verdict_is_not_styled_as_a_pass():
    audit = report_results.get_audit()
    inconclusive_audit = replace(
        audit, axioms=audit.axioms.with_columns(pl.col("bound") + INCONCLUSIVE_SUFFIX)
    )
    assert {
        cell.css_class
        for row in get_section(inconclusive_audit, "Verdicts").blocks[0].rows
        for cell in row[1:]
    } == {
        "",
        "bad",
    }


def test_stress_headline_states_the_accounts_needed_to_overturn():
    stress = report_results.get_stress_result()
    needed = stress.needed.with_columns(accounts=3, overturn_accounts=40)
    report = Result._compose_report(replace(stress, needed=needed))
    assert report.headline == "It takes 40 fake accounts to overturn the top 10"
    assert [section.blocks[0].rows[0][1].text.split(",")[0] for section in report.sections[:2]] == ["40", "3"]


def test_stress_chart_plots_every_trial():
    stress = report_results.get_stress_result()
    for trace in stress.figure("camouflaged_brigade").data:
        trials = stress.curves.filter(method=trace.name, attack="camouflaged brigade")
        assert list(zip(trace.x, trace.y, strict=True)) == trials.select("accounts", "replaced").rows()


def test_a_comparison_plots_2d_and_3d_scores_against_1d():
    comparison = report_results.get_vote_comparison()
    for method in ("entropy-2", "entropy-3"):
        scores = np.array(sorted(comparison.tables["scores"].select("intercept", method).rows()))
        assert get_figure_points(comparison.figure(f"scores_{method}")) == pytest.approx(scores, abs=1e-4)


def test_voter_plot_does_not_identify_the_most_active_voter():
    votes = [
        (voter, item, (voter + item) % 2)
        for voter in range(30)
        for item in range(97 if voter == 0 else 10 + voter)
    ]
    plotted_vote_counts = [
        y for trace in troth.rank(votes, "intercept").figure("voters").data for y in trace.y
    ]
    assert set(plotted_vote_counts) == {10, 20, 30, 40}
