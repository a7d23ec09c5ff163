import pickle

import pytest

import troth
from troth.core.errors import format_as_flag, format_as_json_field, mark_option, render_message
from troth.core.formatting import quote_value


def test_each_front_end_renders_an_option_in_its_own_syntax():
    error = troth.InputError(
        f"Try {mark_option('no_header', True)}, {mark_option('abstain')} or {mark_option('sheet', 'a b')}."
    )
    error = pickle.loads(pickle.dumps(error))  # as from a cluster's worker
    assert str(error) == "Try no_header=True, abstain= or sheet='a b'."
    assert render_message(error.template, format_as_flag) == "Try --no-header, --abstain or --sheet 'a b'."
    assert render_message(mark_option("limit"), format_as_json_field) == '"limit"'


def test_a_cell_cannot_inject_an_option_placeholder():
    assert render_message(quote_value(mark_option("wide")), format_as_flag) == r"'\x0ewide\x0f'"


def test_a_python_caller_is_not_told_to_pass_a_flag():
    with pytest.raises(troth.InputError, match="name it with abstain="):
        troth.resolve([("a", "x", "1"), ("b", "x", "many")], kind="numbers")
