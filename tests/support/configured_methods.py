"""Runs a method of `resolve` with a configuration other than its default."""

from copy import copy
from dataclasses import replace
from functools import partial

from troth.core.convergence import StoppingCriteria
from troth.core.executor import SERIAL_EXECUTOR
from troth.io import ReadOptions
from troth.truth.api import finish_resolution, fit_partial_resolution
from troth.truth.inputs import prepare_task


def configure_method(method, config):
    """Return `method` with `config` bound into its fit function. None keeps the default."""
    return method if config is None else replace(method, fit=partial(method.fit, config=config))


def prepare_configured_task(claims, method_name, config, max_iter=None, tol=None):
    """Read `claims` into a task whose kind has only the named method, with `config`."""
    stopping = StoppingCriteria(max_iter, tol)
    task = prepare_task(claims, [method_name], "auto", None, stopping, False, SERIAL_EXECUTOR, ReadOptions())
    kind = copy(task.kind)
    kind.methods = {method_name: configure_method(task.kind.methods[method_name], config)}
    return task._replace(kind=kind)


def resolve_with_config(claims, method_name, config, max_iter=None, tol=None):
    """Return what `troth.resolve` would if `config` were the method's default."""
    task = prepare_configured_task(claims, method_name, config, max_iter, tol)
    return finish_resolution(fit_partial_resolution(method_name, task), SERIAL_EXECUTOR)
