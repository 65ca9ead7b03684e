from datetime import time, timedelta

import openpyxl
import pytest
import soundfile
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import Table, TableCell, TableRow
from odf.text import P

from cabinsense.errors import CabinsenseError
from cabinsense_tools.files.drives import find_drives
from cabinsense_tools.files.keys import read_key
from cabinsense_tools.files.logs import read_log
from cabinsense_tools.files.options import InputOptions

CLEAN = [((1.5, 4.25), {"phone"}), ((62.0, 65.5), {"no_event"})]


def windows(tmp_path, text, **options):
    if text is not None:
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
        'start,end,events,note\n1.5,4.25,phone,"two\nlines"\nstart,end,events,note\n62,65.5,no_event,"a" b\n',
        '"1.5E+00"\t"4.25"\t"Phone."\n"\uff16\uff12"\t"65.5"\t"no_event"\n',
        "start,end,events,speed\n,,,km/h\n1.5,4.25,phone,80\n62,65.5,no_event,90\nTotal,,,170\n",
        "start,end,events\n-,-,[class]\n1.5,4.25,phone\n62,65.5,no_event\n",
        "```csv\nstart,end,events\n1.5,4.25,phone\n62,65.5,no_event\n```\n",
        "0.7\t0.7\ttime\n1.5\t4.25\tphone\n62\t65.5\tno_event\n",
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


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"file_name,class\na,b\n", "no header row with the columns path, events"),
        (b"path,events\n", "lists no windows"),
        (b"path,events\na,phone\na,music\n", "line 3: a was already listed"),
        (b"path,events\na,phone,music\n", "line 2: more cells than columns"),
        (b"path,events,Event\na,phone,music\n", "two columns"),
        (b'path,events,note\na,phone,"bad road\nb,music,\n', "line 2: a quote is opened and not closed"),
        (b'path,events,note\na,phone,"bad road\nb,music,"loud"\n', "line 2: a quote is opened and not closed"),
        (b"path,events\n" + b"a" * (1 << 20), "line 2 is longer than the limit"),
        (b"\x81\x8d\xff\x00", "neither a workbook nor text"),
        (b"PK\x03\x04 cut short", "cannot be read as a workbook"),
    ],
    ids=lambda value: ascii(value[:40]),
)
def test_a_key_that_cannot_be_trusted_is_refused(tmp_path, content, cause):
    (tmp_path / "key.csv").write_bytes(content)
    with pytest.raises(CabinsenseError, match=cause):
        read_key(tmp_path / "key.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("speaker", ["Jürgen – „Süd“", "°", "é"])
def test_text_reads_the_same_in_each_encoding_that_excel_saves(tmp_path, encoding, speaker):
    (tmp_path / "key.csv").write_text(f"path;events;speaker\r\na.wav;phone;{speaker}\r\n", encoding)
    assert [entry.speaker for entry in read_key(tmp_path / "key.csv")] == [speaker]


def test_an_excel_workbook_gives_the_clean_windows(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the drive"])
    sheet = book.create_sheet("presses")
    for row in (["Drive 7"], [], [None, "Start", "End", "Events"], [None, 1.5, 4.25, "phone"]):
        sheet.append(row)
    sheet.append([None, time(0, 1, 2), timedelta(seconds=65.5), "no_event"])
    book.save(tmp_path / "log")
    assert windows(tmp_path, None) == CLEAN
    book.copy_worksheet(sheet)
    book.save(tmp_path / "log")
    with pytest.raises(CabinsenseError, match="sheets presses and presses Copy"):
        windows(tmp_path, None)


def test_an_open_document_sheet_gives_the_clean_windows(tmp_path):
    document = OpenDocumentSpreadsheet()
    document.spreadsheet.addElement(sheet := Table(name="presses"))
    for values in (["start", "end", "events"], [1.5, 4.25, "phone"], [62, 65.5, "no_event"]):
        sheet.addElement(row := TableRow())
        for value in values:
            cell = (
                TableCell(valuetype="string") if isinstance(value, str) else TableCell(valuetype="float", value=value)
            )
            cell.addElement(P(text=str(value).replace(".", ",")))
            row.addElement(cell)
    document.save(tmp_path / "log")
    assert windows(tmp_path, None) == CLEAN


def test_a_dcase_row_with_no_event_is_a_whole_file_without_one(tmp_path, phone):
    soundfile.write(tmp_path / "drive.wav", phone, 16000)
    text = "filename\tonset\toffset\tevent_label\ndrive.wav\t\t\t\nother.wav\t1\t2\tphone\n"
    assert windows(tmp_path, text) == [((0, 4), {"no_event"})]
    assert [(entry.span, entry.events) for entry in read_key(tmp_path / "log")] == [
        (None, {"no_event"}),
        ((1, 2), {"phone"}),
    ]


@pytest.mark.parametrize(
    ("path", "is_own"),
    [
        ("drive.wav", True),
        ("drive.flac", True),
        (r"D:\recordings\Drive.WAV", True),
        ("other.wav", False),
        ("../neighbour/drive.wav", False),
        (r"D:\neighbour\drive.wav", False),
    ],
)
def test_a_log_that_names_one_drive_belongs_to_that_drive_alone(tmp_path, path, is_own):
    for folder in ("own", "neighbour"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "drive.wav").touch()
    text = f"path,start,end,events\n{path},1.5,4.25,phone\n"
    if is_own:
        assert windows(tmp_path / "own", text) == CLEAN[:1]
    else:
        with pytest.raises(CabinsenseError, match="has no rows for"):
            windows(tmp_path / "own", text)


def test_hidden_files_and_folders_hold_no_drives(tmp_path):
    names = ["a.M4A", "day/b.mp4", "._a.m4a", ".Trashes/501/c.wav", "$RECYCLE.BIN/d.wav", "notes.txt"]
    for file in (files := [tmp_path / ".card" / name for name in names]):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    assert find_drives([tmp_path / ".card"]) == files[:2]
