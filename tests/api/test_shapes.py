import numpy as np
import pytest

import transpile as tp


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("", ""),
        ("_", "_"),
        ("m", "m"),
        ("(m, n)", "m, n"),
        ("(3, m)", "3, m"),
        ("m * n", "m n"),
        ("(m * n)", "m n"),
        ("(m * n,)", "m n"),
        ("(3 * m)", "3 m"),
        ("m + n", "m + n"),
        ("m + n * k", "m + k n"),
        ("m + 3 * k", "3 k + m"),
        ("(m + 1) * n, _", "n + m n, _"),
    ],
)
def test_parse_spec(text, shown):
    assert str(tp.parse_spec(text)) == f"ShapeSpec({shown})"


@pytest.mark.parametrize(
    ("text", "column"),
    [("m / 2", 2), ("(m, 2 n)", 4), ("m + _", 4), ("m ** 2", 0), ("n, exit()", 3), ("n, -1", 3)],
)
def test_a_bad_spec_is_pointed_at(text, column):
    with pytest.raises(tp.ShapeError) as caught:
        tp.parse_spec(text)
    _, shown, marks, _ = str(caught.value).splitlines()
    assert shown.strip() == text and marks.index("^") == 4 + column


def test_a_spec_is_text():
    with pytest.raises(TypeError, match="string"):
        tp.parse_spec((3, 4))


def test_matrix_vector_product():
    @tp.shapecheck(["(m, n)", "n"], "m")
    def product(A, x):
        return A @ x

    assert product(np.eye(2), np.ones(2)).tolist() == [1, 1]
    with pytest.raises(tp.ShapeError, match=r"(?s)test_shapes.py:\d+.*np.dot\(x, A\)"):

        @tp.shapecheck(["(m, n)", "n"], "m")
        def wrong(A, x):
            return np.dot(x, A)


def test_reshape():
    def flat(x):
        return x.reshape(x.shape[0] * x.shape[1])

    assert tp.shapecheck(["(m, n)"], "m * n")(flat) is flat
    with pytest.raises(tp.ShapeError, match="m n"):
        tp.shapecheck(["(m, n)"], "m + n")(flat)


def test_concatenate():
    tp.shapecheck(["m", "n"], "3*m + n")(lambda x, y: np.concatenate([x, y, x, x]))
    with pytest.raises(tp.ShapeError, match=r"2 m \+ n"):
        tp.shapecheck(["m", "n"], "3*m + n")(lambda x, y: np.concatenate([x, y, x]))


def test_nothing_is_allocated():
    tp.shapecheck(["1000000000000"], "1000000000000")(lambda x: np.maximum(x, np.zeros(len(x))))


def test_different_names_do_not_broadcast():
    with pytest.raises(tp.ShapeError, match="m.*n"):
        tp.shapecheck(["m", "n"], "m")(lambda x, y: x + y)
    tp.shapecheck(["(m, 1)", "n"], "(m, n)")(lambda x, y: x + y)


def test_loops_slices_globals_and_trees():
    weights = np.ones((4, 3))

    def model(data, h):
        for x in data["xs"]:
            h = np.tanh(weights @ x + h)
        return h, np.diff(data["t"])

    shapes = [{"xs": "(t, 3)", "t": "t"}, "4"]
    tp.shapecheck(shapes, ("4", "t - 1"))(model)
    tp.shapecheck(shapes, ("_", "_"))(model)
    with pytest.raises(tp.ShapeError):
        tp.shapecheck([{"xs": "(t, k)", "t": "t"}, "4"], ("4", "t - 1"))(model)


def test_a_size_that_depends_on_data_is_not_proved():
    with pytest.raises(tp.ShapeError, match="cannot"):
        tp.shapecheck(["n"], "n")(lambda x: x[x > 0])
    with pytest.raises(tp.ShapeError, match="rank|axes"):
        tp.shapecheck(["n"], "")(lambda x: x)
