import io

import numpy as np
import pandas as pd

from rbfkit.data.csv_writer import format_csv


def test_spreadsheet_formulas_are_escaped():
    values = ["=1+1", "@x", "-a", "+1+1", "\t1", "+", "-", "-1.5e3", 'a,"b"', "007", None]
    text = format_csv(pd.DataFrame({"=h": values, "n": -1}))
    expected = ["'=1+1", "'@x", "'-a", "'+1+1", '"\'\t1"', "+", "-", "-1.5e3", '"a,""b"""', "007", ""]
    assert text == "'=h,n\n" + "".join(f"{field},-1\n" for field in expected)


def test_each_dtype_and_empty_frame_are_formatted():
    frame = pd.DataFrame(
        {0: [1.0, np.nan], "b": [True, False], "c": pd.Categorical(["=", "x"]), "o": [1, "y"]}
    )
    assert format_csv(frame) == "0,b,c,o\n1.0,True,'=,1\n,False,x,y\n"
    assert format_csv(frame[:0]) == "0,b,c,o\n"
    assert format_csv(frame[[0]]) == '0\n1.0\n""\n'


def test_floats_round_trip():
    values = np.random.default_rng(0).normal(size=600) * 10.0 ** np.arange(-300, 300)
    text = format_csv(pd.DataFrame({"x": values}))
    assert np.loadtxt(io.StringIO(text), skiprows=1).tolist() == values.tolist()
