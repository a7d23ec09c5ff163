"""Select the columns of a long table by option or by name, and raise an error if a name has a competitor."""

import re
from collections.abc import Sequence
from itertools import combinations, product

from troth.core.errors import mark_option
from troth.io.inference.ambiguity import AmbiguityError, Choice, describe_samples, format_column_references
from troth.io.inference.column_aliases import is_qualifier_name, normalize_column_name
from troth.io.inference.column_roles import find_conventional_names, find_role_columns, list_unused_columns
from troth.io.inference.composite_keys import SUBKEY_NAMES
from troth.io.inference.row_sample import RowSample
from troth.io.options import ReadOptions
from troth.io.readers.base import ColumnSelection, Sheet
from troth.io.readers.derived_columns import FILE_COLUMN, contains_json_objects, list_json_fields

_MAX_PERMUTED_COLUMNS = 6  # candidates for roles without a column; their permutations are evaluated
_MIN_DISTINCT_KEY_SHARE = 0.99  # of the rows; a choice with fewer distinct keys is listed last
_REFERENCE_PREFIXES = ("gold", "true", "groundtruth", "correct", "expected", "reference")


def select_role_columns(
    sheets: Sequence[Sheet], subkey_names: Sequence[str], options: ReadOptions
) -> dict[str, int]:
    """Return the column index of each role that has one, for sheets with the same header.

    Raise AmbiguityError if several columns have a name for one role, and would give different rows.
    """
    sheet = sheets[0]
    selection = find_role_columns(sheet, options.schema, options)
    candidates_by_role = _find_alternative_columns(sheet, selection, subkey_names, options)
    if not candidates_by_role:
        return selection
    key_indices = [selection[role] for role in options.schema.triple_roles if role in selection]
    sample = RowSample(sheets, set(key_indices).union(*candidates_by_role.values()), extended=True)
    for role, indices in list(candidates_by_role.items()):
        candidates = _merge_equivalent_columns(sheet, sample, indices, role, options)
        selection[role] = candidates[0]
        candidates_by_role[role] = candidates
        if len(candidates) == 1:
            del candidates_by_role[role]
    if not candidates_by_role:
        return selection
    problem = "\n".join(
        f"{sheet.name} has several columns that could be the {role}. Choose one with {mark_option(role)}:"
        + describe_samples(sheet.header, sample, indices)
        for role, indices in candidates_by_role.items()
    )
    raise AmbiguityError(problem, list_choices(sheet, sample, selection, candidates_by_role, options))


def _find_alternative_columns(
    sheet: Sheet, selection: ColumnSelection, subkey_names: Sequence[str], options: ReadOptions
) -> dict[str, list[int]]:
    """Return, for each inferred role with alternatives, its selected column and then the unused ones."""
    schema = options.schema
    conventional_names = find_conventional_names(sheet, schema)
    unused_indices = set(list_unused_columns(sheet, selection, options)) - set(
        sheet.find_columns(*subkey_names)
    )
    candidates_by_role = {}
    for role in selection.keys() & {*schema.required_roles, schema.value_role, "judge"}:
        if options.get_column_name(role) is not None or role in conventional_names:
            continue
        indices = sheet.find_columns(*schema.get_column_aliases(role))
        if role in ("object", "item"):  # these describe or subdivide an object that another column names
            indices = [index for index in indices if index not in sheet.find_columns("text", *SUBKEY_NAMES)]
        elif role == schema.value_role:  # such as `label_2` or `model_label` next to `label`
            own_name = re.escape(normalize_column_name(sheet.header[selection[role]]))
            pattern = re.compile(rf"(?!{'|'.join(_REFERENCE_PREFIXES)}).*{own_name}\d*")
            indices += sheet.find_columns(*filter(pattern.fullmatch, sheet.indices_by_name))
        if alternatives := [index for index in dict.fromkeys(indices) if index in unused_indices]:
            candidates_by_role[role] = [selection[role], *alternatives]
    return {role: candidates_by_role[role] for role in selection if role in candidates_by_role}


def _merge_equivalent_columns(
    sheet: Sheet, sample: RowSample, indices: list[int], role: str, options: ReadOptions
) -> list[int]:
    """Return the candidates that are distinct readings, in order of priority.

    An empty column is no reading. A column with the role's own name has no competitor, except that `source`
    often holds an object's origin. Id columns are equivalent if their names have one stem, as `user_id` and
    `user_name` do, or if their values correspond one to one. The one with the most values is then used.
    """
    indices = [index for index in indices if index in sample and sample[index].count()] or indices[:1]
    names = {index: normalize_column_name(sheet.header[index]) for index in indices}
    first_index = indices[0]
    if role != "source" and names[first_index] == role:
        return [first_index]
    if role == options.schema.value_role or len(indices) == 1:
        return indices
    stems = {index: re.sub("(ids?|name)$", "", name) for index, name in names.items()}
    equivalent_indices = [
        index
        for index in indices
        if stems[index] == stems[first_index] or sample.are_one_to_one(first_index, index)
    ]
    fullest_index = max(equivalent_indices, key=lambda index: sample[index].count())
    return [fullest_index, *(index for index in indices if index not in equivalent_indices)]


def list_choices(
    sheet: Sheet,
    sample: RowSample,
    selection: ColumnSelection,
    candidates_by_role: dict[str, list[int]],
    options: ReadOptions,
) -> list[Choice]:
    """Return the assignments of the candidates to their roles, with the most plausible first.

    The order affects only the message. It avoids weights and statuses, and prefers distinct keys, then
    complete ids that recur, then fewer distinct values. Free text is offered only as the value of a claim.
    """
    *id_roles, value_role = options.schema.triple_roles

    def compute_cost(assignment: dict[str, int]) -> tuple[int, ...]:
        *id_indices, value_index = ({**selection, **assignment}[role] for role in (*id_roles, value_role))
        return (
            sum(is_qualifier_name(sheet.header[index]) for index in assignment.values()),
            sample.count_distinct(*id_indices) < _MIN_DISTINCT_KEY_SHARE * sample.row_count,
            sum(not sample.is_categorical(index) for index in id_indices),
            sum(sample[index].null_count() for index in id_indices),
            -sample.count_distinct(*id_indices),
            not sample.is_categorical(value_index),
            sample.count_distinct(value_index),
        )

    assignments = [
        dict(zip(candidates_by_role, indices, strict=True))
        for indices in product(*(indices[:_MAX_PERMUTED_COLUMNS] for indices in candidates_by_role.values()))
        if len(set(indices)) == len(indices)
    ]
    if value_role != "value" and value_role in candidates_by_role:
        assignments = [option for option in assignments if not sample.is_free_text(option[value_role])]
    columns = {**selection, **{role: indices[0] for role, indices in candidates_by_role.items() if indices}}
    if all(columns.get(role, -1) in sample for role in (*id_roles, value_role)):
        assignments.sort(key=compute_cost)
    return [
        {role: format_column_references(sheet.header, [index]) for role, index in assignment.items()}
        for assignment in assignments
    ]


def require_columns(
    sheets: Sequence[Sheet], roles: Sequence[str], selection: ColumnSelection, options: ReadOptions
) -> None:
    """Raise AmbiguityError if any of `roles` is not in `selection`, with the unused columns as candidates."""
    sheet = sheets[0]
    missing_roles = [role for role in roles if role not in selection]
    if not missing_roles:
        return
    source_role, *_, value_role = options.schema.triple_roles
    unused_indices = list_unused_columns(sheet, selection, options)
    sample = RowSample(sheets, [*selection.values(), *unused_indices] or [0], extended=False)
    unused_indices = [index for index in unused_indices if index in sample]
    json_indices = [index for index in unused_indices if contains_json_objects(sample[index])]
    fields = [name for index in json_indices for name in list_json_fields(sample[index], sheet.header[index])]
    candidates = [index for index in unused_indices if index not in json_indices and sample[index].count()]
    candidates.sort(key=lambda index: not sample.is_categorical(index))

    choices = list_choices(sheet, sample, selection, dict.fromkeys(missing_roles, candidates), options)
    if len(missing_roles) == 1:
        choices = [*({missing_roles[0]: name} for name in fields[:3]), *choices]
    if missing_roles == [source_role] and len(sheets) > 1:
        choices = [*choices[:3], {source_role: FILE_COLUMN}]
    problem = (
        f"{sheet.name} has no column recognized as {' or '.join(missing_roles)}. "
        f"Name the {'column' if len(missing_roles) == 1 else 'columns'} with "
        f"{', '.join(map(mark_option, missing_roles))}. "
    )
    if len(sheet.header) == 1:
        problem += f"If its fields were not split, set {mark_option('separator')}. "
    elif len(missing_roles) > 1:
        problem += f"If its first row is data, set {mark_option('no_header', True)}. "
        if options.schema.key_roles and {source_role, value_role} <= set(missing_roles):
            problem += f"If it is a matrix, set {mark_option('wide', True)}. "
            answer_indices = _find_answer_columns(sample, candidates)
            id_count = sum(map(sample.is_categorical, {*selection.values(), *candidates} - answer_indices))
            # Two columns of answers next to two of recurring ids are a long table with a reference label.
            is_matrix = len(answer_indices) > 2 or (
                id_count < 2 and (bool(answer_indices) or sample.share_values(candidates[-2:]))
            )
            if is_matrix:
                references = {format_column_references(sheet.header, [index]) for index in answer_indices}
                choices = [
                    choice
                    for choice in choices
                    if references.isdisjoint(choice[role] for role in missing_roles if role != value_role)
                ]
            choices.insert(0 if is_matrix else 3, {"wide": True})
    problem += "Its columns are:" + describe_samples(sheet.header, sample, range(len(sheet.header)))
    if fields:
        problem += f"\nIts JSON cells have the fields {', '.join(map(ascii, fields[:12]))}."
    raise AmbiguityError(problem, choices)


def _find_answer_columns(sample: RowSample, indices: Sequence[int]) -> set[int]:
    """Return those of the first `indices` that equal another column in most rows, or share its words.

    Shared numbers are no evidence, since numeric ids overlap with each other and with ratings.
    """
    answer_indices: set[int] = set()
    for pair in combinations(indices[:_MAX_PERMUTED_COLUMNS], 2):
        first_cells, second_cells = (sample[index] for index in pair)
        is_equal = first_cells == second_cells
        has_words = not first_cells.str.contains(r"\d").all()
        if is_equal.sum() > is_equal.count() / 2 or (has_words and sample.share_values(pair)):
            answer_indices.update(pair)
    return answer_indices
