import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.analysis.superbench.expression import Expression


@given(st.floats(-2, 2), st.floats(-2, 2))
def test_arithmetic_and_comparison_mean_what_they_do_in_python(x, limit):
    assert Expression.of(f"lambda x:x>{limit}")(x) == (x > limit)
    written = f"lambda v: not -1 < v*2 - ({limit}) <= 1 or abs(v) == 0"
    assert Expression.of(written)(x) == (not -1 < x * 2 - limit <= 1 or abs(x) == 0)


def test_stored_rules_are_counted_and_their_values_compared():
    stored = {"a": 1, "b": 1, "c": {"x": 94.0, "y": 100.0}}
    assert Expression.of('lambda label:True if label["a"]+label["b"]>=2 else False')(stored)
    assert Expression.of('lambda s: bool(min(s["c"].values())/max(s["c"].values())<0.95)')(stored)


@pytest.mark.parametrize(
    "body",
    [
        "__import__('os').system('true')",
        "open('made', 'w')",
        "x.__class__",
        "x.values.__self__",
        "x()",
        "min(x, key=print)",
        "9**9**9",
        "'a' * 10",
        "[y for y in x]",
        "(lambda: 1)()",
        "f'{x}'",
        "y > 0",
        "-" * 1900 + "x(",
    ],
)
def test_all_else_is_refused_before_it_runs(body):
    with pytest.raises(ValueError, match=r"not allowed|no expression"):
        Expression.of(f"lambda x: {body}")


@pytest.mark.parametrize("text", ["x > 1", "lambda x=print(): x", "lambda x, y: x", "lambda *x: x"])
def test_it_is_a_lambda_of_one_argument(text):
    with pytest.raises(ValueError, match="one argument"):
        Expression.of(text)
