"""The docstring examples of the public API produce their documented output."""

import doctest
import inspect

import pytest

import rbfkit
import rbfkit.testing


def list_public_objects():
    members = {name: getattr(rbfkit, name) for name in rbfkit.__all__} | {
        f"testing.{name}": getattr(rbfkit.testing, name) for name in rbfkit.testing.__all__
    }
    return {
        name: value for name, value in members.items() if inspect.isclass(value) or inspect.isfunction(value)
    }


PUBLIC_OBJECTS = list_public_objects()


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_docstring_examples_pass(name):
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    report = []
    for test in doctest.DocTestFinder().find(PUBLIC_OBJECTS[name], name, globs={}):
        runner.run(test, out=report.append)
    assert not runner.failures, "".join(report)
