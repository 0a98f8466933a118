from hypothesis import example, given
from hypothesis import strategies as st

from streamlm.query.figures import table

near_ties = st.integers(-(10**9), 10**9).map(lambda number: (number + 0.5) / 100)
numbers = st.floats() | st.floats(-1000, 1000) | near_ties


@given(st.lists(st.tuples(numbers, st.integers(0, 2**53), numbers)))
@example([(-0.0, 0, -0.001), (-0.00005, 10, 2.675), (9.99996, 99, 0.125)])
def test_a_table_is_what_python_would_print(rows):
    columns = [[row[column] for row in rows] for column in range(3)]
    assert table(columns, [4, 0, 2]).decode() == "".join(f"{a:.4f}\t{b}\t{c:.2f}\n" for a, b, c in rows)
