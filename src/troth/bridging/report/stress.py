"""The report of a stress test. `needed` and `curves` are the tables of `Stress`."""

import polars as pl

from troth.bridging.simulation.fake_accounts import BRIGADE_ATTACK, CAMOUFLAGED_ATTACK, SOCKPUPPET_ATTACK
from troth.bridging.simulation.summary import StressSummary
from troth.core.formatting import format_count
from troth.reporting import plots
from troth.reporting.components import Chart, ChartGroup, Finding, Report, Section, StaticTable, TableCell
from troth.reporting.formatting import choose_word_form, format_percent, format_vote_totals
from troth.reporting.tables import Tables, build_tables_section

_ATTACK_DESCRIPTIONS = {
    SOCKPUPPET_ATTACK: "Fake accounts vote good items down and bad items up.",
    BRIGADE_ATTACK: "Fake accounts vote the top items down and a few middling ones up.",
    CAMOUFLAGED_ATTACK: "A brigade whose other votes look like those of real voters.",
}


def build_stress_report(summary: StressSummary, tables: Tables) -> Report:
    """Return a finding per method, the required account counts, and a damage curve per attack."""
    needed = tables["needed"]
    curves = tables["curves"]
    top_count = summary["top"]
    max_accounts = summary["most"]
    attack_names = needed["attack"].unique(maintain_order=True).to_list()
    overturn_text = (
        f"The fewest fake accounts that were seen to sink half of the top {top_count} to the lower half of "
        "the ranking, or to lift as many from there. More is better. "
        "Contested means that the method raised a warning."
    )
    replace_text = (
        f"The fewest that were seen to replace half of the top {top_count} with any other items. "
        "Where the next items are nearly tied with the top, a few accounts are enough and do little harm."
    )
    overturn_table = _build_account_table(needed, attack_names, "overturn_", max_accounts)
    replace_table = _build_account_table(needed, attack_names, "", max_accounts)
    charts = [_build_damage_chart(curves.filter(attack=name), name, top_count) for name in attack_names]
    sections = [
        Section("To overturn the top", overturn_text, [overturn_table]),
        Section("To reshuffle it", replace_text, [replace_table]),
        Section(
            "Damage", "How much of the top is replaced as fake accounts are added.", [ChartGroup(charts)]
        ),
        build_tables_section({"trials": curves}),
    ]
    subtitle = (
        f"Up to {format_count(max_accounts, 'simulated account')} "
        f"attacked a copy of {format_vote_totals(summary)}."
    )
    findings = [
        _describe_cheapest_attack(method_rows, summary) for method_rows in needed.partition_by("method")
    ]
    return Report(
        "Stress test", _format_headline(needed, summary), subtitle, findings, sections, preview_table=needed
    )


def _format_headline(needed: pl.DataFrame, summary: StressSummary) -> str:
    """State the range, over the methods, of the smallest number of accounts that overturns the top."""
    target = f"the top {summary['top']}"
    method_minima = needed.group_by("method").agg(pl.min("overturn_accounts"))["overturn_accounts"]
    account_counts = method_minima.drop_nulls().unique().sort()
    if account_counts.is_empty():
        return f"No attack overturned {target}"
    if len(account_counts) == 1 and not method_minima.has_nulls():
        return f"It takes {format_count(account_counts[0], 'fake account')} to overturn {target}"
    upper_bound = f"over {summary['most']:,}" if method_minima.has_nulls() else f"{account_counts[-1]:,}"
    return f"It takes from {account_counts[0]:,} to {upper_bound} fake accounts to overturn {target}"


def _build_account_table(
    needed: pl.DataFrame, attack_names: list[str], column_prefix: str, max_accounts: int
) -> StaticTable:
    """Tabulate the column `column_prefix` + "accounts", with a row per method and a column per attack."""

    def format_cell(account_count: int | None, contested: bool | None) -> TableCell:
        if account_count is None:
            return TableCell(f"over {max_accounts:,}", "good")
        return TableCell(f"{account_count:,}" + (", contested" if contested else ""))

    rows = []
    for method_rows in needed.partition_by("method"):
        outcomes = method_rows.select(f"{column_prefix}accounts", f"{column_prefix}contested").rows()
        rows.append([TableCell(method_rows["method"][0]), *(format_cell(*outcome) for outcome in outcomes)])
    return StaticTable(["Ranker", *(name.capitalize() for name in attack_names)], rows)


def _describe_cheapest_attack(method_rows: pl.DataFrame, summary: StressSummary) -> Finding:
    """Describe the attack that overturns one method with the fewest accounts, from its rows of `needed`."""
    method_name = method_rows["method"][0]
    top_count = summary["top"]
    replace_counts = method_rows["accounts"].drop_nulls().sort()
    if replace_counts.is_empty():
        replace_sentence = f"None replaced half of its top {top_count}."
    else:
        replace_sentence = (
            f"Merely replacing half of its top {top_count} "
            f"takes {format_count(replace_counts[0], 'account')}."
        )
    successes = method_rows.drop_nulls("overturn_accounts").sort("overturn_accounts", maintain_order=True)
    if successes.is_empty():
        return Finding(f"No attack overturned {method_name}", replace_sentence)
    account_count, attack_name, contested = successes.select(
        "overturn_accounts", "attack", "overturn_contested"
    ).row(0)
    role = attack_name if attack_name == SOCKPUPPET_ATTACK else f"a {attack_name}"
    share = format_percent(account_count / (account_count + summary["voters"]))
    detail = (
        f"Acting as {role}, {choose_word_form(account_count, 'it is', 'they are')} {share} of all accounts. "
    )
    if contested:
        detail += "The ranking was marked contested. "
    title = f"{method_name} is overturned by {format_count(account_count, 'fake account')}"
    return Finding(title, detail + replace_sentence)


def _build_damage_chart(trials: pl.DataFrame, attack_name: str, top_count: int) -> Chart:
    """Plot the replaced share of the top against the number of accounts, with one curve per method."""
    traces = []
    for method_index, method_trials in enumerate(trials.partition_by("method")):
        method_name = method_trials["method"][0]
        hover_texts = [
            plots.format_hover_text(
                method_name,
                f"{format_count(account_count, 'account')}: {format_percent(replaced_share)} replaced",
                "Contested" if contested else "",
            )
            for account_count, replaced_share, contested in method_trials.select(
                "accounts", "replaced", "contested"
            ).rows()
        ]
        style = plots.get_marker_style(method_index)
        traces.append(
            plots.build_curve_trace(
                method_trials["accounts"], method_trials["replaced"], method_name, style, hover_texts
            )
        )
    threshold_line = {
        "type": "line",
        "xref": "paper",
        "x0": 0,
        "x1": 1,
        "y0": 0.5,
        "y1": 0.5,
        "layer": "below",
    }
    threshold_line["line"] = {"color": plots.MUTED_TEXT_COLOR, "width": 1, "dash": "dot"}
    layout = plots.build_layout(
        plots.build_log_axis("Fake accounts"),
        plots.build_percent_axis(f"Share of the top {top_count} replaced"),
        shapes=[threshold_line],
        showlegend=True,
    )
    caption = _ATTACK_DESCRIPTIONS.get(attack_name, "")
    return Chart(attack_name.replace(" ", "_"), attack_name.capitalize(), caption, traces, layout)
