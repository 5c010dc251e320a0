import gzip
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from same_log import assert_same

import bayes_ilite as bi

pytestmark = pytest.mark.filterwarnings("error::bayes_ilite.ReadingWarning")

LONG = "round,arm,p_café,p_tea\n1,café,0.5,0.5\n2,tea,0.25,0.75\n3,tea,0.125,0.875\n10,café,0.1,0.9\n"
WIDE = "date,A,B\n2024-01-09,1200,950\n2024-01-10,1500,40\n2024-01-13,12000,0\n"


def reversed_rows(text):
    header, *rows = text.splitlines()
    return "\n".join([header, *rows[::-1]])


FORMS = {
    "tabs": lambda text: text.replace(",", "\t"),
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "gzip": lambda text: gzip.compress(text.encode()),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "big-endian utf-16": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "title rows": lambda text: "Export of the test\nDate,2024-02-01\n\n" + text,
    "padded title row": lambda text: "Results,,,\n,,,\n" + text,
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n,,\n"),
    "index column": lambda text: "".join(f"{n - 1 if n else ''},{row}\n" for n, row in enumerate(text.splitlines())),
    "stray spaces": lambda text: text.replace(",", " , "),
    "letter case": lambda text: text.replace("round,arm,p_café", "ROUND,Arm,P_CAFÉ").replace("date", "Date"),
    "synonyms": lambda text: text.replace("round,arm", "trial,choice").replace("date", "wave"),
    "any order": reversed_rows,
    "header repeated": lambda text: text + text.splitlines()[0],
}


@pytest.mark.parametrize("text", [LONG, WIDE], ids=["long", "wide"])
@pytest.mark.parametrize("form", FORMS)
def test_untidy_text_reads_like_the_clean_file(read, form, text):
    assert_same(read(FORMS[form](text)), read(text))


@pytest.mark.parametrize("text", [LONG, WIDE], ids=["long", "wide"])
@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "xlsx"])
def test_other_formats_read_like_the_csv(read, tmp_path, suffix, text):
    expected, path = read(text), tmp_path / f"log.{suffix}"
    frame = pd.read_csv(tmp_path / "log.csv", parse_dates=["date"] if text is WIDE else None)
    writers = {
        "parquet": frame.to_parquet,
        "jsonl": lambda path: frame.to_json(path, orient="records", lines=True, date_format="iso"),
        "xlsx": lambda path: frame.to_excel(path, startrow=2),
    }
    writers[suffix](path)
    assert_same(bi.read_log(path), expected)


@pytest.mark.parametrize(
    "text",
    [
        'date,A,B\n2024-1-9,"1,200",950\n2024-1-10,"1,500",40\n2024-1-13,"12,000",0\n',
        "date;A;B\n9.1.2024;1.200;950\n10.1.2024;1.500;40\n13.1.2024;12.000;0\n",
        "date,A,B,Total\n1/13/2024,12 000,0,12000\n1/9/2024,1 200,950,2150\n1/10/2024,1500.0,40,1540\nTotal,1,1,2\n",
        "date,A,B\n9 Jan 2024,1200,950\n10 Jan 2024,1500,40\n13 Jan 2024,12000,0\n",
        "date,variant,users\n2024-01-13,B,0\n2024-01-13,A,12000\n2024-01-09,A,1200\n2024-01-10,B,40\n2024-01-09,B,950\n2024-01-10,A,1500\n",
    ],
)
def test_counts_and_dates_however_they_are_spelled(read, text):
    assert_same(read(text), read(WIDE))


def test_utf_16_without_a_mark_is_read_with_a_warning_that_the_encoding_settles(read):
    with pytest.warns(bi.ReadingWarning, match="NUL.*--encoding"):
        assert_same(read(LONG.encode("utf-16-le")), read(LONG))
    assert read("arm\nчай\n茶\n".encode("utf-16-le"), encoding="utf-16-le").arms == ("чай", "茶")


def test_the_clean_files_are_read_rightly(read):
    long, wide = read(LONG), read(WIDE)
    assert long.actions.tolist() == [0, 1, 1, *[-1] * 6, 0]
    assert long.probabilities[-1].tolist() == [0.1, 0.9]
    assert wide.pulls().tolist() == [[14700, 990]]
    assert wide.batch_labels[-1] == pd.Timestamp("2024-01-13")
    assert "1 above the header" in repr(read("Title\n" + LONG))


@pytest.mark.parametrize("arm", ["action", "choice", "variant", "treatment"])
def test_synonyms(read, arm):
    log = read(f"participant,block,trial,{arm}\np10,1,1,0\np2,1,2,1\np2,1,1,0\np2,2,1,1\n")
    assert log.episodes.to_dict("list") == {"subject": ["p2", "p2", "p10"], "episode": [1, 2, 1]}
    assert log.actions.tolist() == [0, 1, 1, 0]


def test_labels_stay_as_typed(read):
    with pytest.warns(bi.ReadingWarning, match="missing='NA'"):
        assert read("arm\nNA\n007\n7\n").arms == ("007", "7", "NA")
    assert read("arm\n10\n2\n").arms == (2, 10)
    assert read("arm\n1\nNA\n2\n", missing="NA").actions.tolist() == [0, -1, 1]
    assert read("date,control,treatment\n2024-01-01,5,6\n2024-01-02,3,8\n").arms == ("control", "treatment")
    assert read("arm\na\nA\nb\n", arms=["A", "b", "c"]).pulls().tolist() == [[2, 1, 0]]
    assert read("arm\na\nA\n", arms=["a", "A"]).pulls().tolist() == [[1, 1]]


def test_options_settle_what_is_ambiguous(read):
    dates = "date,A,B\n01/02/2024,1,2\n02/01/2024,3,4\n"
    assert read(dates, dayfirst=True).counts.tolist() == [3, 4, 1, 2]
    assert read(dates, dayfirst=False).counts.tolist() == [1, 2, 3, 4]
    assert read("choice,action\na,x\nb,y\n", columns={"arm": "action"}).arms == ("x", "y")
    assert read("date,A,B\n1,1.234,2\n", decimal=",").counts.tolist() == [1234, 2]
    assert read("arm,x,y\na,0.4,0.6\nb,1,0\n", columns={"p_a": "y", "p_b": "x"}).probabilities[0].tolist() == [0.6, 0.4]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("round,arm\n", "no rows"),
        ("arm\na\na\n", "two arms.*arms="),
        ("trial,lever\n1,1\n2,2\n", "no column names the arm.*--column arm="),
        ("date,users,conversions\n2024-01-01,90,5\n", "no column names the arm.*--layout wide"),
        ("choice,action\na,x\nb,y\n", "could each be the arm.*--column arm="),
        ("round,arm\n1,a\n2,b\n2,a\n", "row 4, column 'round'.*repeated.*episode"),
        ("round,arm\n1,a\nx,b\n", "row 3, column 'round'.*'x'"),
        ("arm\nleft\nLeft\nright\n", "differ only by case.*--arms"),
        ("date,A,B\n01/02/2024,1,2\n02/02/2024,1,2\n", "row 2.*day or the month first.*--dayfirst"),
        ("date,A,B\n2024-01-01,1,2\n2024-01-01,1,2\n", "row 3.*repeated"),
        ("date,A,B\n2024-01-01,1,-2\n", "row 2, column 'B'.*negative"),
        ("date,A,B\n2024-01-01,1.5,2\n", "row 2, column 'A'.*not a whole number"),
        ("date,A,B\n2024-01-01,1.234,2\n", "--decimal"),
        ("date,A,B\n2024-01-01,1,234,2\n", "row 2: more cells"),
        ("date,A,B\n2024-01-01,1,2\n2024-01-02,,2\n", "row 3, column 'A'.*write 0"),
        ("date,treatment,age\n2024-01-01,1,50\n2024-01-02,0,61\n", "--layout"),
        ("date,trial,arm\n2024-01-01,1,a\n2024-01-01,2,b\n", "single batch"),
        ("arm,p_a,p_b\na,0.5,0.5\nb,0.5,0.4\n", "row 3.*sum to 0.9"),
        ("arm,p_a\na,0.5\nb,0.5\n", "'b' has none"),
        ("arm,forced\na,maybe\nb,0\n", "row 2, column 'forced'"),
        ("arm\n" + "".join(f"user{n}\n" for n in range(2000)), "user ID"),
        (b"\x1f\x8b\x08broken", "damaged"),
        (b"PK\x03\x04broken", "damaged"),
        (b"PAR1broken", "damaged"),
        ('arm,note\na,x\nb,"5 inch\na,y\n', "damaged.*EOF inside string"),
        ("day,variant,exposures\n1,A,5\n1,B,#DIV/0!\n2,A,3\n2,B,8\n", "row 3, column 'exposures'.*not a count"),
        (b"\xfd7zXZ\0broken", "damaged"),
        (b"arm\n\x81\n\x8d\n", "known encoding.*--encoding"),
        ('[{"arm": "a"}, 3]', "damaged"),
        ("date,A,B\n2025-01-13,1,2\n14/01/2025,3,1\n", "row 3.*write all dates one way"),
        ("date,A,B\n13/01/2025,1,2\n01/14/2025,3,1\n", "row 3.*write all dates one way"),
        ("date,A,B\n2025-01-13,50%,50%\n2025-01-14,30%,70%\n", "not shares or percentages"),
        ("worker,trial,choice\nx,1,L\nx,2,R\ny,1,R\ny,2,L\n", "repeated.*--column subject=worker"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_mistakes_name_the_file_and_the_cause(read, content, message):
    with pytest.raises(bi.InputError, match=f"log.csv.*{message}"):
        read(content)


def test_constructors_agree_and_leave_their_input_alone():
    frame = pd.DataFrame({"Choice": [2.0, np.nan, 1.0], "trial": [3, 2, 1]})
    before = frame.copy()
    assert_same(bi.ActionLog.from_frame(frame), bi.ActionLog.from_actions([1, None, 2]))
    pd.testing.assert_frame_equal(frame, before)
    table = pd.DataFrame({"b": [1, 2], "a": [3, 4]})
    assert_same(bi.ActionLog.from_counts(table), bi.ActionLog.from_counts(table.to_numpy(), arms=["b", "a"]))
    assert bi.ActionLog.from_counts(table).batch_labels.tolist() == [1, 2]
    dated = bi.ActionLog.from_counts(table.set_axis(pd.to_datetime(["2024-03-02", "2024-03-01"])))
    assert dated.counts.tolist() == [2, 4, 1, 3]


LABELS = st.text(st.sampled_from(list('abNA07 é,;"=$<-')), min_size=1, max_size=5).filter(
    lambda text: text == text.strip()
)


@settings(derandomize=True, max_examples=120, deadline=None, database=None)
@given(
    arms=st.lists(LABELS, min_size=2, max_size=5, unique_by=str.casefold),
    lengths=st.lists(st.integers(5, 12), min_size=1, max_size=3),
    separator=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    seed=st.integers(0, 1000),
)
def test_any_log_survives_being_shuffled_and_saved(tmp_path_factory, arms, lengths, separator, encoding, seed):
    rng = np.random.default_rng(seed)
    rows = [
        (e + 1, t + 1, arms[t % len(arms)], int(rng.random() < 0.3)) for e, n in enumerate(lengths) for t in range(n)
    ]
    frame, path = (
        pd.DataFrame(rows, columns=["episode", "round", "arm", "forced"]),
        tmp_path_factory.mktemp("p") / "log.csv",
    )
    frame.sample(frac=1, random_state=seed).to_csv(path, sep=separator, encoding=encoding, index=bool(seed % 2))
    with warnings.catch_warnings():
        # Some of the labels are NA and the like, or differ only by a space.
        warnings.filterwarnings("ignore", ".*(may mark a missed round|look alike)")
        log = bi.read_log(path)
    assert [str(log.arms[action]) for action in log.actions] == frame["arm"].tolist()
    assert log.rounds.tolist() == frame["round"].tolist()
    assert log.forced.tolist() == (frame["forced"] == 1).tolist()


def test_a_column_of_remarks_is_left_out_and_said_to_be(read):
    log = read("date,a,b,Remarks\n2025-01-13,5,6,\n2025-01-14,7,8,checked\n")
    assert log.pulls().tolist() == [[12, 14]]
    assert "not used: 'Remarks'" in repr(log)


def test_decomposed_accents_match_their_probability_column(read):
    log = read("arm,p_é,p_z\ne\u0301,0.25,0.75\nz,0.5,0.5\n")
    assert log.probabilities[0, log.arms.index("e\u0301")] == 0.25
