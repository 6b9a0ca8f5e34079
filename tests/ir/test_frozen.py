import copy
import dataclasses
import inspect
import pickle

import pytest

from soac.ir import Body, Lambda, Location, Map, Scalar, Var, const
from soac.ir.frozen import frozen
from soac.ir.nodes import Soac

EMPTY = Lambda((), Body((), ()))


def test_it_acts_as_the_frozen_dataclass_would():
    fields = [("file", str), ("line", int), ("start", int, 0), ("end", int, 0)]
    twin = dataclasses.make_dataclass("Location", fields, frozen=True, slots=True)
    ours, theirs = Location("a.py", 3, end=7), twin("a.py", 3, end=7)
    assert repr(ours) == repr(theirs)
    assert dataclasses.asdict(ours) == dataclasses.asdict(theirs)
    assert Location.__match_args__ == twin.__match_args__
    assert str(inspect.signature(Location)) == "(file, line, start=0, end=0)"
    assert dataclasses.replace(ours, line=4) == Location("a.py", 4, 0, 7) != ours


def test_equal_values_have_one_class_and_equal_fields():
    assert len({Map((), EMPTY), Map((), EMPTY), Soac((), EMPTY), Map((const(1),), EMPTY)}) == 3
    assert Map((), EMPTY) != Soac((), EMPTY)


def test_a_classs_own_methods_are_kept():
    assert const(0.0, Scalar.F32) != const(-0.0, Scalar.F32)
    assert hash(Var("x", Scalar.F32)) == hash("x")


def test_a_value_cannot_be_changed():
    place = Location("a.py", 3)
    with pytest.raises(dataclasses.FrozenInstanceError):
        place.line = 4
    with pytest.raises(dataclasses.FrozenInstanceError):
        del place.line


def test_a_value_can_be_copied_and_pickled():
    value = Map((const(1),), EMPTY)
    assert copy.deepcopy(value) == pickle.loads(pickle.dumps(value)) == value


def test_options_that_would_be_ignored_are_refused():
    with pytest.raises(TypeError, match="plain dataclass"):

        @frozen
        class Hidden:
            x: int = dataclasses.field(compare=False)
