from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

from soac.compiler.inequalities import Inequalities, Linear
from soac.ir.spans import Span

factors = st.lists(st.integers(-3, 3), min_size=3, max_size=3)
forms = st.builds(lambda xs, c: Linear((), c).plus(Linear(tuple(enumerate(xs)))), factors, st.integers(-6, 6))


def is_true(claim, point):
    return sum(factor * point[variable] for variable, factor in claim.terms) + claim.constant >= 0


@settings(max_examples=settings().max_examples * 3)
@given(st.lists(forms, max_size=4), st.lists(forms, min_size=8, max_size=8))
def test_what_is_proved_holds_wherever_the_facts_do(facts, claims):
    spans = [Span(-3, 4)] * 3
    order = Inequalities(spans.__getitem__, spans.__setitem__)
    for fact in facts:
        order.assume(fact)
    points = [point for point in product(range(-3, 5), repeat=3) if all(is_true(fact, point) for fact in facts)]
    for claim in filter(order.holds, [*claims, *(fact.shifted(-1) for fact in facts)]):
        assert all(is_true(claim, point) for point in points)
    assert all(map(order.holds, facts)) or not points
