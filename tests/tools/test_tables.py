import pytest

from cabinsense.errors import CabinsenseError
from cabinsense_tools.files.keys import read_key
from cabinsense_tools.files.logs import read_log
from cabinsense_tools.files.options import InputOptions

CLEAN = [((1.5, 4.25), {"phone"}), ((62.0, 65.5), {"no_event"})]


def windows(tmp_path, text, **options):
    (tmp_path / "log").write_bytes(text.encode())
    read = list(read_log(tmp_path / "drive.wav", tmp_path / "log", InputOptions(**options), ["phone", "no_event"]))
    faults = [str(item) for item in read if isinstance(item, CabinsenseError)]
    return sorted((item.span, item.events) for item in read if not isinstance(item, CabinsenseError)) + faults


@pytest.mark.parametrize(
    "text",
    [
        "start,end,events\n1.5,4.25,phone\n62,65.5,no_event\n",
        "\ufeffStart;END;Events\r\n1,5;4,250;Phone\r\n;;\r\n\r\n62;65,5;No Event\r\n",
        "Drive 7, Tuesday\n\nevents\tend (s)\tstart (s)\nno_event\t1:05.5\t00:01:02\n phone \t0:04.25\t0:01.5\n",
        'start, end, events,,\n"1,5", "4,25", "phone",,\n62.000,65.500,no-event\n'.replace(".000", "").replace(
            ".500", ".5"
        ),
        "path,start,end,events\nother.wav,0,9,phone\ndrive.wav,1.500,4.250,phone\ndrive.wav,62,65.5,no_event\n",
        "1.500000\t4.250000\tphone\n\\\t100.0\t4000.0\n62,000000\t65,500000\tno_event\n",
    ],
)
def test_a_log_reads_the_same_however_it_was_saved(tmp_path, text):
    assert windows(tmp_path, text) == CLEAN


def test_a_blank_or_a_free_label_is_not_no_event(tmp_path):
    assert windows(tmp_path, "start,end,events\n1,2,\n") == windows(tmp_path, '1\t2\t"call home\n') == [((1, 2), set())]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("9,8,", "not after its start"),
        ("soon,8,", '"soon" is not a time'),
        ("nan,8,", "not a time"),
        ("1:75,200,", "not a time"),
        ('"1,234",2000,', "decimal or thousands"),
        ("1,2,phone+no_event", "cannot be joined"),
    ],
)
def test_a_bad_row_is_named_and_the_others_are_kept(tmp_path, row, cause):
    good, fault = windows(tmp_path, f"start,end,events\n\n{row}\n1.5,4.25,phone\n")
    assert good == CLEAN[0]
    assert "log line 3: " in fault
    assert cause in fault


def test_a_bus_log_gives_its_buttons_presses(tmp_path):
    rows = [
        "165.5,PTT,released",
        "101.5,PTT,1",
        "102,speed,88",
        "103,PTT,1",
        "104.25,ptt,0",
        "162,PTT,0x1",
        "170,PTT,on",
    ]
    log = "\n".join(["time,signal,value", *rows])
    *presses, fault = windows(tmp_path, log, button="ptt", clock_offset=100)
    assert presses == [(span, set()) for span, _ in CLEAN]
    assert "line 8: the button is pressed and never released" in fault
    with pytest.raises(CabinsenseError, match="--button; the log has ptt, speed"):
        windows(tmp_path, log)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"file_name,class\na,b\n", "no header row with the columns path, events"),
        (b"path,events\n", "lists no windows"),
        (b"path,events\na,phone\na,music\n", "line 3: a was already listed"),
        (b"path,events\na,phone,music\n", "line 2: more cells than columns"),
        (b"path,events,Event\na,phone,music\n", "two columns"),
        ("path,events\nä,phone\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_key_that_cannot_be_trusted_is_refused(tmp_path, content, cause):
    (tmp_path / "key.csv").write_bytes(content)
    with pytest.raises(CabinsenseError, match=cause):
        read_key(tmp_path / "key.csv")
