import numpy as np
import pandas as pd
import pytest

from fastamp.files.text import read_table

TABLE = [[1.5, -0.25, 3], [4, 1234.5, 6e-7]]


@pytest.fixture
def read(tmp_path):
    def read(text, *args, encoding="utf-8", **kwargs):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return read_table(tmp_path / "t.csv", *args, **kwargs)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-0.25,3\n4,1234.5,6e-7\n",
        "1.5, -0.25, 3\r\n4, 1234.5, 6e-7",
        "1.5,-0.25,3\r4,1234.5,6e-7\r",
        "1,5;-0,25;3\n4;1234,5;6E-07\n",
        "1,5;-0,25;3\n4;1.234,5;6E-07\n",
        "1,5;\N{MINUS SIGN}0,25;3\n4;1\xa0234,5;6E-07\n",
        "1.5;-0.25;3;\n4;1234.5;6e-7;\n",
        "1,5\t-0,25\t3\n4\t1234,5\t6e-7\n",
        '"1,5","-0,25",3\n4,"1234,5","6e-7"\n',
        '1.5,-0.25,3\n4,"1,234.5",6e-7\n',
        "   1.5  -0.25   3\n   4   1234.5   6e-7 \n",
        "# 2 rows\n1.5 -0.25 3\n4 1234.5 6e-7\n",
        "\ufeffRun 7; March, 2026,,\n,,\na,b,c\n1.5,-0.25,3\n\n,,\n4,1234.5,6e-7\n,,\n",
        "sep=;\n2026-03-01\nx1;x2;x3\n1,5;-0,25;3\n4;1234,5;6e-7\n",
        ",,\n,a,b,c\n,1.5,-0.25,3\n,4,1234.5,6e-7\n",
        '"","a","b","c"\n"one",1.5,-0.25,3\n"two",4,1234.5,6e-7\n',
        pd.DataFrame(TABLE).to_csv(),
        pd.DataFrame(TABLE).to_csv(sep=";", decimal=","),
    ],
)
def test_spellings_of_one_table(read, text):
    np.testing.assert_array_equal(read(text), TABLE)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(read, encoding):
    np.testing.assert_array_equal(read("µV\tÖl\n1,5\t2\n", encoding=encoding), [[1.5, 2]])


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("y\n1,5\n-0,25\n3\n", [1.5, -0.25, 3]),
        ("1,05\n2,5\n", [1.05, 2.5]),
        ("Run 7\ni\n1.234\n5.678\n", [1.234, 5.678]),
        ("1\n2\n3\n", [1, 2, 3]),
        (pd.Series([0.5, 7, -1]).to_csv(), [0.5, 7, -1]),
        ("1+2i\n3\n-1.5e-3i\n", [1 + 2j, 3, -1.5e-3j]),
        (" (1.0e+00+2.0e+00j)\n (3.0e+00-5.0e-01j)\n", [1 + 2j, 3 - 0.5j]),
    ],
)
def test_one_column(read, text, column):
    np.testing.assert_array_equal(read(text), np.transpose([column]))


@pytest.mark.parametrize(
    ("text", "comma", "point"),
    [
        ("1,5\n2,25\n", [[1.5], [2.25]], [[1, 5], [2, 25]]),
        ("1.234;5\n7;8\n", [[1234, 5], [7, 8]], [[1.234, 5], [7, 8]]),
        ("1,234\t5\n", [[1.234, 5]], [[1234, 5]]),
        ('"1,234",5\n', [[1.234, 5]], [[1234, 5]]),
    ],
)
def test_a_doubtful_decimal_mark_is_asked_for(read, text, comma, point):
    with pytest.raises(ValueError, match="--decimal"):
        read(text)
    np.testing.assert_array_equal(read(text, decimal=","), comma)
    np.testing.assert_array_equal(read(text, decimal="."), point)


def test_the_file_outranks_the_decimal_option(read):
    np.testing.assert_array_equal(read("1.5,2.5\n", decimal=","), [[1.5, 2.5]])


def test_the_column_numbers_of_pandas_are_a_header(read):
    np.testing.assert_array_equal(read(pd.DataFrame(TABLE).to_csv(index=False)), TABLE)
    np.testing.assert_array_equal(read("a,b,c\n0,1,2\n5,3,9\n"), [[0, 1, 2], [5, 3, 9]])


@pytest.mark.parametrize("options", [{"header": False}, {"index_label": "n", "header": list("abc")}])
def test_row_numbers_that_could_be_data_are_asked_about(read, options):
    with pytest.raises(ValueError, match="the first column counts the rows"):
        read(pd.DataFrame(np.random.default_rng(0).standard_normal((4, 3))).to_csv(**options))


@pytest.mark.parametrize(("text", "line"), [("y\n1.5\n\n2.5\n", 3), ("y\n#N/A\n1.5\n2.5\n", 2)])
def test_a_gap_in_one_column_is_placed_when_values_are_short(read, text, line):
    assert read(text, rows=2).shape == (2, 1)
    with pytest.raises(ValueError, match=f"line {line} holds no number"):
        read(text, rows=3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c\n1.5,2,3\n\n4,,6\n", "line 4, column 2: the cell is empty"),
        (",2.5,3\n4,5,6\n", "line 1, column 1: the cell is empty"),
        ("1.5,2,3\n4,5\n", "line 2 has 2 values, but the lines above have 3"),
        ("1.5,2,3\n4,5,6,7\n", "line 2 has 4 values, but the lines above have 3"),
        ("n/a,2,3\n4,5,6\n", "line 1, column 1: 'n/a' is not a number"),
        ("1.5,2\n#N/A,3\n4,5\n", "line 2, column 1: '#N/A' is not a number"),
        ("1,5;2\n2.5;3\n", "line 2, column 1: '2.5' is not a number"),
        ("1.5;2\n2,5;3\n", "line 2, column 1: '2,5' is not a number"),
        ("a,b,c\n1.5,2,\n4,5,\n", "line 2 has 2 values, but the lines above have 3"),
        ("one,1.5\ntwo,2.5\n", "holds no rows of numbers"),
        ("  1.0000 + 2.0000i\n  3.0000 - 0.5000i\n", "holds no rows of numbers"),
        ("", "holds no rows of numbers"),
        ("PK\3\4\0\0\1", "holds no rows of numbers"),
    ],
)
def test_faults_are_placed(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)
