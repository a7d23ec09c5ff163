"""Checks the numbers in a report's text against values recomputed from the input rows in pure Python."""

import re
import shlex
from collections import Counter, defaultdict
from functools import cache
from statistics import median

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import troth
from tests.support import report_results
from tests.support.report_lookup import find_finding, get_data_table, get_findings, get_section
from tests.support.samples import sample_claims
from tests.support.structured_cases import resolve_simulated_crowd
from troth.cli.app import app
from troth.cli.demo_data import generate_photo_labels, generate_town_votes


def extract_numbers(text):
    """Return the unsigned numbers in `text`, which may have thousands separators."""
    return [float(match.replace(",", "")) for match in re.findall(r"\d+(?:,\d{3})*(?:\.\d+)?", text)]


def get_detail_tables(result, title):
    """Return the detail tables for all rows of the data table `title`."""
    table = get_data_table(result, title)
    return table.details.get_tables(table.frame[table.details.id_column])


@cache
def get_ranking_with_vote_counts():
    """Return a ranking, and for each item text a Counter keyed by (camp, vote).

    The votes include passes, and voters with a single down vote, who are assigned to no camp.
    """
    votes = generate_town_votes().with_columns(vote=pl.col("vote") * (pl.row_index() % 9 > 0))
    single_votes = votes.unique("item").sort("item").with_columns(voter="stray-" + pl.col("item"), vote=-1)
    votes = pl.concat([votes, single_votes], how="vertical_relaxed")
    ranking = troth.rank(votes)
    camp_by_voter = dict(ranking.voters.select("voter", "camp").rows())
    vote_counts = defaultdict(Counter)
    for voter, text, vote in votes.select("voter", "text", "vote").rows():
        vote_counts[text][camp_by_voter.get(voter), vote] += 1
    return ranking, vote_counts


def test_approval_and_camp_sizes_match_the_votes():
    ranking, vote_counts = get_ranking_with_vote_counts()
    for substring in ("strongest common ground", "deepest divide"):
        finding = find_finding(ranking, substring)
        item_counts = vote_counts[finding.quote]
        shares = [
            100 * item_counts[camp, 1] / (item_counts[camp, 1] + item_counts[camp, -1]) for camp in (1, 2)
        ]
        assert extract_numbers(finding.detail) == pytest.approx([shares[0], 1, shares[1], 2], abs=0.51)
    sizes = Counter(ranking.voters["camp"])
    reported_numbers = extract_numbers(find_finding(ranking, "2 camps").detail)
    assert [reported_numbers[1], reported_numbers[5], reported_numbers[8]] == [
        sizes[1],
        sizes[2],
        sizes[None],
    ]
    assert reported_numbers[2] == pytest.approx(100 * sizes[1] / sizes.total(), abs=0.51)


def test_popular_item_finding_counts_included_and_excluded_votes():
    ranking, vote_counts = get_ranking_with_vote_counts()
    finding = find_finding(ranking, "Popular")
    item_counts = vote_counts[finding.quote]
    up_count, vote_count, _, camp_up_count, camp_vote_count, camp, _, excluded_count = extract_numbers(
        finding.detail
    )
    assert (up_count, vote_count) == (
        item_counts[1, 1] + item_counts[2, 1],
        sum(item_counts[camp_number, vote] for camp_number in (1, 2) for vote in (1, -1)),
    )
    assert (camp_up_count, camp_vote_count, excluded_count) == (
        item_counts[camp, 1],
        item_counts[camp, 1] + item_counts[camp, -1],
        item_counts[None, 1] + item_counts[None, -1],
    )
    assert up_count / (vote_count + excluded_count) >= 0.6 and camp_up_count < camp_vote_count / 2


def test_common_ground_items_have_a_majority_in_every_camp():
    ranking, vote_counts = get_ranking_with_vote_counts()
    entries = get_section(ranking, "Common ground").blocks[0].entries
    assert len(entries) == extract_numbers(ranking._compose_report().headline)[0] < 10
    for entry in entries:
        item_counts = vote_counts[entry.text]
        assert all(item_counts[camp, 1] > item_counts[camp, -1] for camp in (1, 2))
        assert f"{sum(item_counts[camp, 0] for camp in (1, 2, None))} skipped it" in entry.note
        assert [bar.note for bar in entry.bars] == [
            f"of {item_counts[camp, 1] + item_counts[camp, -1]}" for camp in (1, 2)
        ]


def test_camp_card_lists_items_that_only_that_camp_supports_or_rejects():
    ranking, vote_counts = get_ranking_with_vote_counts()
    for camp, card in enumerate(get_section(ranking, "Camps").blocks[0].cards, 1):
        for title, sign in (("It alone votes for", 1), ("It alone votes against", -1)):
            assert card.lists[title]
            for line in card.lists[title]:
                item_counts = vote_counts[line.text]
                _, agree_count, vote_count, _, other_agree_count, other_vote_count = extract_numbers(
                    line.note
                )
                assert (agree_count, vote_count - agree_count) == (
                    item_counts[camp, sign],
                    item_counts[camp, -sign],
                )
                assert (other_agree_count, other_vote_count - other_agree_count) == (
                    item_counts[3 - camp, sign],
                    item_counts[3 - camp, -sign],
                )
                assert agree_count > vote_count / 2 and other_agree_count <= other_vote_count / 2


def test_item_details_have_each_camps_vote_counts():
    ranking, vote_counts = get_ranking_with_vote_counts()
    details = get_detail_tables(ranking, "Items")
    texts = dict(ranking.items.select("item", "text").rows())
    assert len(details["Votes"]) == 2 * len(texts)
    for item, camp_name, *counts in details["Votes"].rows():
        assert counts == [vote_counts[texts[item]][int(camp_name[-1]), vote] for vote in (1, -1, 0)]
    for item, explanation in details["Why"].rows():
        assert (
            extract_numbers(explanation)[0]
            == vote_counts[texts[item]][None, 1] + vote_counts[texts[item]][None, -1]
        )


def test_contested_report_counts_the_votes_of_discounted_accounts():
    votes = troth.simulate("sockpuppets-45", voters=400, items=100).votes
    report = report_results.get_simulated_ranking("sockpuppets-45")._compose_report()
    [top_section] = [section for section in report.sections if section.title == "The top on one reading"]
    for entry in top_section.blocks[0].entries:
        item_votes = votes.filter(item=int(entry.text.removeprefix("Item ")))["vote"].to_list()
        up_count = sum(bar.share * extract_numbers(bar.note)[0] for bar in entry.bars if bar.share)
        assert (extract_numbers(entry.note)[0], round(up_count)) == (len(item_votes), item_votes.count(1))


def test_graded_votes_are_described_as_a_mean():
    graded_votes = generate_town_votes().with_columns(vote=pl.col("vote") / (1 + pl.row_index() % 2))
    assert "their mean" in troth.rank(graded_votes, scale=(-1, 1))._compose_report().sections[0].text
    assert "share of votes" in report_results.get_town_ranking()._compose_report().sections[0].text


def test_likes_are_counted_as_likes():
    ranking = report_results.get_likes_ranking()
    votes = generate_town_votes().filter(vote=1)
    first_entry = ranking._compose_report().sections[0].blocks[0].entries[0]
    assert first_entry.note.startswith(f"{len(votes.filter(text=first_entry.text))} likes")
    assert "Approval is" not in " ".join(finding.detail for finding in get_findings(ranking).values())


def test_item_liked_by_only_one_camp_is_the_most_divisive():
    likes = generate_town_votes().filter(vote=1)
    camp_by_voter = dict(report_results.get_likes_ranking().voters.select("voter", "camp").rows())
    new_likes = [(voter, "own", 1, "Ours") for voter in camp_by_voter if camp_by_voter[voter] == 1]
    likes = pl.concat([likes, pl.DataFrame(new_likes, likes.schema, orient="row")])
    assert "divisive" not in troth.rank(likes).items["status"]
    views = [
        *generate_town_votes().select("voter", "item").rows(),
        *((voter, "own") for voter in camp_by_voter),
    ]
    ranking = troth.rank(likes, seen=views)
    sizes = Counter(ranking.voters["camp"])
    like_counts = Counter(ranking.voters.filter(pl.col("voter").is_in([row[0] for row in new_likes]))["camp"])
    finding = find_finding(ranking, "The deepest divide")
    assert finding.quote == "Ours"
    assert extract_numbers(finding.detail) == [like_counts[1], sizes[1], 1, like_counts[2], sizes[2], 2]


def test_top_ten_statistics_are_omitted_for_at_most_ten_items():
    votes = generate_town_votes().filter(pl.col("item").is_in([f"p{number}" for number in range(5, 13)]))
    assert find_finding(troth.rank(votes), "random fifth").title.endswith("of the statuses would stay")
    comparison = troth.compare(votes, methods=["mean", "bridge"])
    assert extract_numbers(comparison._compose_report().headline) == [len(comparison.disagreements), 8]


def test_tag_report_counts_differences_from_voting_and_empty_claims():
    rng = np.random.default_rng(0)
    tags = ["cat", "dog", "sofa"]
    truth = rng.random((60, 3)) < 0.3
    rows = [
        (
            f"s{source}",
            f"o{object_index}",
            np.compress(true_mask ^ (rng.random(3) < error_rate), tags).tolist(),
        )
        for source, error_rate in enumerate([0.02, 0.05, 0.3, 0.4])
        for object_index, true_mask in enumerate(truth)
    ]
    result = troth.resolve(rows)
    support = Counter((object_id, tag) for _, object_id, claimed_tags in rows for tag in claimed_tags)
    accepted = set(result.answers.drop_nulls("value").select("object", "value").rows())
    majority_tags = {object_tag for object_tag in support if support[object_tag] > 2}
    counts = [
        len(accepted - majority_tags),
        len(majority_tags - accepted),
        sum(support[object_tag] == 2 for object_tag in accepted),
    ]
    finding = find_finding(result, "A plain vote")
    assert finding.title.endswith(f" {len(accepted ^ majority_tags)} tags")
    assert extract_numbers(finding.detail) == [count for count in counts if count]
    claim_table = get_detail_tables(result, "Answers")["Who said what"]
    assert (
        len(claim_table.filter(value="(no tags)")) == sum(not claimed_tags for *_, claimed_tags in rows) > 0
    )
    assert "kappa" not in get_section(result, "Agreement").text


def test_agreement_below_one_is_not_rounded_to_one():
    comparison = report_results.get_vote_comparison()
    assert 0.995 < comparison.agreement.filter(pl.col("method") != pl.col("other"))["agreement"].max() < 1
    assert find_finding(comparison, "most alike").detail.endswith("over 0.99.")
    assert "1.00" not in np.ravel(comparison.figure("agreement").data[0].text)


def test_near_duplicate_texts_share_an_entry_unless_their_votes_differ():
    ranking = report_results.get_town_ranking()
    texts = ranking.items["text"].to_list()
    texts[0] = "Cheaper internet rates"
    texts[1] = "Internet rates are too high"
    texts[2] = "Cap internet rate"
    texts[-1] = "Internet rates"
    texts[ranking.items["status"].index_of("divisive")] = "Free internet rates"
    common_ground = get_section(
        report_results.replace_items(ranking, np.arange(24), text=pl.Series(texts)), "Common ground"
    )
    first_entry, *other_entries = common_ground.blocks[0].entries
    assert [(line.text, line.note) for line in first_entry.similar_items] == [
        (texts[1], "place 2"),
        (texts[2], "place 3"),
    ]
    assert not any("nternet" in entry.text or entry.similar_items for entry in other_entries)
    opposite_texts = [text.replace("car", "bike") for text in texts]
    divisive_section = get_section(
        report_results.replace_items(ranking, np.arange(24), text=pl.Series(opposite_texts)), "What divides"
    )
    is_approved_by_camp_1 = dict(zip(opposite_texts, ranking.items["approval_1"] > 0.5, strict=True))
    assert all(
        is_approved_by_camp_1[line.text] == is_approved_by_camp_1[entry.text]
        for entry in divisive_section.blocks[0].entries
        for line in entry.similar_items
    )


def test_anchor_template_and_command_resolve_a_contested_ranking(tmp_path, monkeypatch):
    simulation = troth.simulate("sockpuppets-45", voters=400, items=100)
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "our data" / "votes.csv"
    path.parent.mkdir()
    simulation.votes.select(a="voter", b=pl.format("@{}", "item"), c="vote").write_csv(path)
    ranking = troth.rank(path, voter="a", item="b", vote="c", scale=(-1, 1), title="Our 'town'")
    anchor_template, command = get_section(ranking, "What to do").blocks
    assert str(tmp_path) not in command.text
    (tmp_path / anchor_template.file_name).write_text(anchor_template.text)
    with pytest.raises(troth.InputError, match="no row with both an item and a sign"):
        troth.rank(path, anchors=anchor_template.file_name)
    quality = dict(simulation.items.select(pl.format("'@{}", "item"), "quality").rows())
    header, *lines = anchor_template.text.splitlines()
    anchor_lines = [line + ("good" if quality[line.removesuffix(",")] > 0 else "bad") for line in lines]
    (tmp_path / anchor_template.file_name).write_text("\n".join([header, *anchor_lines]))
    assert CliRunner().invoke(app, [*shlex.split(command.text)[1:], "--no-report"]).exit_code == 0
    settled = troth.load("settled")
    assert not settled.contested and settled.summary["title"] == "Our 'town'"
    removed_count = (settled.voters["weight"] < 0.5).sum()
    voter_count = len(settled.voters)
    [warning] = settled._compose_report().warnings
    expected_numbers = [10, removed_count, voter_count, round(100 * removed_count / voter_count)]
    assert extract_numbers(warning.title) == expected_numbers
    judged_items = get_data_table(settled, "Judged items").frame
    assert {f"'{item},{verdict}" for item, verdict in judged_items.rows()} == set(anchor_lines)


@cache
def get_resolution_with_claims(kind):
    """Return a resolution, its claims as {object: {source: value}}, and its answers as {object: value}."""
    claims = generate_photo_labels()[0] if kind == "labels" else sample_claims(kind)
    result = troth.resolve(claims, kind=kind)
    claims_by_object = defaultdict(dict)
    for source, object_id, value in claims.select("source", "object", "value").rows():
        claims_by_object[object_id][source] = value
    return result, claims_by_object, dict(result.answers.select("object", "value").rows())


def test_differences_from_voting_include_tie_breaks():
    result, claims_by_object, answers = get_resolution_with_claims("labels")
    minority_count = 0
    tie_count = 0
    for object_id, claims in claims_by_object.items():
        votes = Counter(claims.values())
        majority_value = min(votes, key=lambda value: (-votes[value], value))
        minority_count += votes[answers[object_id]] < votes[majority_value]
        tie_count += (
            votes[answers[object_id]] == votes[majority_value] and answers[object_id] != majority_value
        )
    assert minority_count and tie_count
    headline = result._compose_report().headline
    assert extract_numbers(headline) == [minority_count + tie_count, len(claims_by_object)]
    finding = find_finding(result, "fewer claims than another")
    object_id, value, answer_votes, alternative_votes, alternative, reported_tie_count = re.fullmatch(
        r"For (.+), “(.+)” wins with (\d+) claims? against (\d+) for “(.+)”\. Another (\d+) .*",
        finding.detail,
    ).groups()
    votes = Counter(claims_by_object[object_id].values())
    detail_numbers = [int(answer_votes), int(alternative_votes), int(reported_tie_count)]
    expected_numbers = [minority_count, votes[value], votes[alternative], tie_count]
    assert [*extract_numbers(finding.title), *detail_numbers] == expected_numbers


def test_tie_break_counts_as_a_difference_from_voting():
    claims = [(source, object_id, "x") for source in "ab" for object_id in range(9)] + [
        ("c", object_id, "y") for object_id in range(9)
    ]
    result = troth.resolve([*claims, ("a", 9, "z"), ("c", 9, "y")], "sums", "open")
    assert result._compose_report().headline == "1 of 10 answers differs from a plain vote"
    assert "1 answer breaks a tie in a plain vote" in get_findings(result)


def test_accuracy_and_confidence_match_the_answers():
    result, _, answers = get_resolution_with_claims("labels")
    truth = generate_photo_labels()[1]
    correct_count = sum(answers[object_id] == value for object_id, value in truth.rows())
    assert extract_numbers(find_finding(result, "are right", truth).title) == [
        round(100 * correct_count / len(truth), 1)
    ]
    probabilities = result.answers["probability"].to_list()
    finding = find_finding(result, "90% sure")
    assert extract_numbers(finding.title) == [
        sum(probability >= 0.9 for probability in probabilities),
        len(probabilities),
        90,
    ]
    assert extract_numbers(finding.detail) == [round(len(probabilities) - sum(probabilities))]


def test_differences_from_the_median_match_the_claims():
    result, claims_by_object, answers = get_resolution_with_claims("numbers")
    differences = [
        abs(answers[object_id] - median(claims.values())) for object_id, claims in claims_by_object.items()
    ]
    differences = [difference for difference in differences if difference > 1e-9]
    finding = find_finding(result, "from the median")
    expected = [len(differences), median(differences), max(differences)]
    assert extract_numbers(finding.title + finding.detail) == pytest.approx(expected, abs=0.006)


@pytest.mark.parametrize(
    ("kind", "adjective", "columns"),
    [("labels", "skilled", ["skill", "trust"]), ("numbers", "trusted", ["trust"])],
)
def test_worst_source_is_first_and_the_median_trust_is_reported(kind, adjective, columns):
    result, claims_by_object, _ = get_resolution_with_claims(kind)
    trust = dict(result.sources.select("source", "trust").rows())
    worst_source, *expected_scores = result.sources.sort(columns).select("source", *columns).row(0)
    source_section = get_section(result, "Sources")
    finding = find_finding(result, f"least {adjective} source is {worst_source}")
    reported_numbers = extract_numbers(finding.detail)[: len(columns) + 1]
    assert reported_numbers == pytest.approx(
        [*expected_scores, sum(worst_source in claims for claims in claims_by_object.values())],
        abs=0.006,
    )
    assert (
        source_section.blocks[0].charts[0].layout["yaxis"]["ticktext"][0]
        == source_section.blocks[1].frame["source"][0]
        == worst_source
    )
    assert extract_numbers(source_section.text) == pytest.approx([median(trust.values())], abs=0.006)


def test_chart_of_many_sources_shows_the_worst_source():
    result = report_results.RESULT_FACTORIES["numbers"]()
    tick_labels = result.figure("sources").layout.yaxis.ticktext
    assert list(tick_labels) == result.sources.sort("trust")["source"].head(20).to_list()


def test_worst_source_of_equally_active_sources_gets_a_confusion_matrix():
    claims = [
        (source, object_id, (object_id + (object_id < source)) % 2)
        for source in range(20)
        for object_id in range(60)
    ]
    result = troth.resolve(claims, "crh", "labels")
    assert result.figure("confusion_1").layout.title.text == str(result.sources["source"][-1])


def test_answer_details_have_the_claims_and_their_weights():
    result, claims_by_object, answers = get_resolution_with_claims("labels")
    details = get_detail_tables(result, "Answers")
    weights = defaultdict(Counter)
    assert len(details["Who said what"]) == sum(map(len, claims_by_object.values()))
    for object_id, source, value, weight in details["Who said what"].rows():
        assert claims_by_object[object_id][source] == value
        weights[object_id][value] += weight
    for object_id, value, claim_count, weight, _ in details["Each value"].rows():
        assert claim_count == Counter(claims_by_object[object_id].values())[value]
        assert weight == pytest.approx(weights[object_id][value], abs=0.01)
    explanations = dict(details["Why"].rows())
    assert explanations.keys() == claims_by_object.keys() and any(
        "fewer claims" in explanation for explanation in explanations.values()
    )
    for object_id, explanation in explanations.items():
        assert ("agree" in explanation or "Only one" in explanation) == (
            set(claims_by_object[object_id].values()) == {answers[object_id]}
        )
        if "weigh more" in explanation:
            assert weights[object_id][answers[object_id]] == max(weights[object_id].values())


def test_source_details_have_its_counts_and_disagreements():
    result, claims_by_object, answers = get_resolution_with_claims("labels")
    statistics, disagreements = get_detail_tables(result, "Sources").values()
    for source, claim_count, shared_count, agreement_count in statistics.rows():
        claimed_objects = [
            object_id for object_id in claims_by_object if source in claims_by_object[object_id]
        ]
        shared_objects = [object_id for object_id in claimed_objects if len(claims_by_object[object_id]) > 1]
        assert (claim_count, shared_count) == (len(claimed_objects), len(shared_objects))
        assert agreement_count == sum(
            claims_by_object[object_id][source] == answers[object_id] for object_id in shared_objects
        )
    assert len(disagreements)
    for source, object_id, value, answer, _ in disagreements.rows():
        assert claims_by_object[object_id][source] == value != answer == answers[object_id]


def test_long_source_names_are_distinct_in_every_chart():
    claims = generate_photo_labels()[0].with_columns(
        source="an-organisation/a-large-language-model-instruct-" + pl.col("source")
    )
    figures_by_name = troth.resolve(claims).figures()
    titles = [
        figure.layout.title.text for name, figure in figures_by_name.items() if name.startswith("confusion")
    ]
    small_claims = claims.filter(pl.col("object").is_in(["photo-001", "photo-002"]))
    figures = (
        figures_by_name["sources"],
        figures_by_name["agreement"],
        troth.resolve(small_claims).figure("graph"),
    )
    for names in (titles, *(figure.layout.yaxis.ticktext for figure in figures)):
        assert len(set(names)) == len(names) > 2


def test_copying_heatmap_shows_the_dependence_that_its_caption_names():
    result = report_results.get_copying_resolution()
    [chart] = [chart for chart in result._compose_report().charts if chart.name == "copying"]
    cell_values = {value for row in chart.traces[0]["z"] for value in row if value}
    assert "depend" in chart.caption and max(cell_values) == pytest.approx(
        result.copying["dependence"].max(), abs=1e-5
    )


def test_report_with_truth_counts_the_wrong_answers_among_the_checked():
    rng = np.random.default_rng(0)
    rows = [
        (source, index, "ab"[(index + (rng.random() < 0.15)) % 2])
        for source in "stuvw"
        for index in range(200)
    ]
    truth = {index: "ab"[(index + (index < 20)) % 2] for index in range(150)}  # all sources err on 20
    result = troth.resolve(rows)
    checked = [
        (value != truth[index], probability)
        for index, value, probability in result.answers.select("object", "value", "probability").rows()
        if index in truth
    ]
    confident_errors = [is_wrong for is_wrong, probability in checked if probability >= 0.9]
    assert extract_numbers(find_finding(result, "90% sure", truth).detail) == [
        150,
        sum(is_wrong for is_wrong, _ in checked),
        round(sum(1 - probability for _, probability in checked)),
        sum(confident_errors),
        len(confident_errors),
        90,
    ]


def test_span_report_with_truth_counts_the_wrong_spans():
    _, truth, result = resolve_simulated_crowd("spans")
    checked_count, error_count, *_ = extract_numbers(find_finding(result, "90% sure", truth).detail)
    assert checked_count == result.answers["start"].count()
    assert 1 - error_count / checked_count == pytest.approx(result.grade(truth)["precision"])


def test_plot_object_gives_each_source_its_own_boxes_and_style():
    claims, _, result = resolve_simulated_crowd("boxes")
    marks = claims.filter(object="o3").drop_nulls("x1")
    traces = [trace for trace in result.plot_object("o3").data if trace.name not in ("Accepted", "Rejected")]
    assert {trace.name for trace in traces} == set(marks["source"])
    assert len({(trace.marker.color, trace.marker.symbol) for trace in traces}) == len(traces)
    for trace in traces:  # five corners and a gap for each box
        assert sorted(trace.x[::6]) == pytest.approx(sorted(marks.filter(source=trace.name)["x1"]), rel=1e-5)


def test_plot_object_accepts_an_unmarked_object_and_rejects_labels():
    result = troth.resolve([("ann", "full", ["cat"]), ("bo", "full", ["cat"]), ("ann", "empty", [])])
    assert not any(trace.x for trace in result.plot_object("empty").data)
    with pytest.raises(troth.InputError, match="no object"):
        result.plot_object("other")
    with pytest.raises(troth.InputError, match="draws tags, spans and boxes"):
        troth.resolve([("ann", "photo", "cat")]).plot_object("photo")
