"""Caches two lookups that take much of the time of a small Beam pipeline.

Both give the same answer every time, so pipelines behave as they do without the caches. Commands
that tests start in processes of their own, and the tests on real engines, use Beam unchanged.
"""

from functools import lru_cache
from types import MethodType


def install():
    from apache_beam.options.pipeline_options import PipelineOptions
    from apache_beam.transforms import core

    # Beam builds an argument parser for each view. A view shares the values of its options, so
    # a cached one sees later changes.
    PipelineOptions.view_as = lru_cache(maxsize=64)(PipelineOptions.view_as)

    # Beam inspects every method of every DoFn, several times for each pipeline.
    inspect_arguments = core.get_function_args_defaults

    @lru_cache(maxsize=4096)
    def arguments_of_method(function):
        return inspect_arguments(MethodType(function, object()))

    def arguments_of(function):
        if not isinstance(function, MethodType):
            return inspect_arguments(function)
        names, defaults = arguments_of_method(function.__func__)
        return list(names), list(defaults)

    core.get_function_args_defaults = arguments_of
