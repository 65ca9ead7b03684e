"""The replay page, in a real browser."""

import csv
import os
import shutil

import numpy as np
import pytest
import soundfile
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from support import clip, eventually, need, run, run_json

from cabinsense import Detector
from cabinsense.result import Command, EventResult
from cabinsense.service.config import Config
from cabinsense_tools.files.keys import Entry, read_key
from cabinsense_tools.files.options import InputOptions
from cabinsense_tools.replay import report
from cabinsense_tools.replay.drive import Job
from cabinsense_tools.replay.tally import Tally

HOSTILE = '</script><img src=x onerror="document.title=1"><!--<script>'
HOSTILE_NAME = "=<img src=x onerror='document.title=1'>, \"b\""


@pytest.fixture(scope="module")
def chromium():
    need("chromium", "chromedriver", packages="chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    for flag in [*flags.split(), "disable-sync", "mute-audio", "window-size=1366,900"]:
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


class Page:
    def __init__(self, driver, folder):
        self.driver, self.folder = driver, folder

    def open(self):
        self.driver.get((self.folder / "page.html").as_uri())

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def choose(self, **values):
        for name, value in values.items():
            Select(self.find("#order" if name == "order" else f"#{name}-filter")).select_by_value(value)

    def type(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def column(self, number):
        script = "return [...document.querySelectorAll('#rows .row')].map(row => row.children[arguments[0]].innerText)"
        return self.driver.execute_script(script, number)

    def times(self):
        return [text.split()[-1] for text in self.column(0)]

    def labels(self):
        return self.column(3)

    def save(self):
        downloads = self.folder / "downloads"
        shutil.rmtree(downloads, ignore_errors=True)
        self.driver.execute_cdp_cmd(
            "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(downloads)}
        )
        self.find("#save").click()
        key = downloads / "labels.csv"
        eventually(lambda: list(downloads.glob("*")) == [key] and key.stat().st_size)
        return key


@pytest.fixture
def page(chromium, tmp_path):
    yield Page(chromium, tmp_path)
    assert chromium.get_log("browser") == []


@pytest.fixture
def drives(tmp_path):
    (folder := tmp_path / "drives").mkdir()
    for name, events in ((HOSTILE_NAME, ["no_event", "phone", "siren"]), ("plain", ["phone"])):
        soundfile.write(folder / f"{name}.wav", np.concatenate([clip(event) for event in events]), 16000)
    with (folder / f"{HOSTILE_NAME}.csv").open("w") as file:
        header = ["start", "end", "events", "recognised", HOSTILE, "note"]
        csv.writer(file).writerows([header, [0, 4, "", "yes", HOSTILE, HOSTILE], [4, 8, "", "no"], [8, 12, "music"]])
    (folder / "plain.csv").write_text("start,end,events\n0,4,phone\n")
    return folder


def write_page(drives, *options):
    return run_json("replay", drives, "--jobs", 1, "--report", drives.parent / "page.html", *options)


def test_filters_and_order(page, drives, cabin):
    results = write_page(drives)
    page.open()
    thresholds = {target.name: target.threshold for target in cabin.targets if target.name != "no_event"}
    results.sort(key=lambda one: min(abs(one["events"][name]["score"] - at) for name, at in thresholds.items()))
    assert page.times() == [f"0:{one['start']:04.1f}" for one in results]
    page.choose(order="by time", cause="phone")
    assert page.times() == ["0:04.0", "0:00.0"]
    page.choose(drive="1")
    assert page.labels() == ["phone"]
    page.choose(show="mistakes")
    assert (page.labels(), page.find("#nothing").is_displayed()) == ([], True)
    page.choose(cause="", drive="")
    assert "Missed: music. False alarm: siren." in page.find("#place").text
    page.choose(show="not recognised")
    assert page.times() == ["0:04.0"]
    page.choose(show="all windows", event="siren")
    assert page.times() == ["0:08.0"]


def test_labels_from_the_keyboard_survive_a_reload_and_a_rerun_and_make_a_key(page, drives, cabin):
    write_page(drives)
    page.open()
    page.choose(order="by time")
    digit = {name: str(at) for at, name in enumerate((t.name for t in cabin.targets if t.name != "no_event"), 1)}
    page.type(digit["music"], "0", "s", "@ann", Keys.ENTER, "d", Keys.DOWN)
    page.type("a", "x", digit["siren"], "e", "Seat belt", Keys.ENTER, "n", '=1, "a"', Keys.ENTER)
    expected = ["no_event", "phone", "seat_belt, siren", "phone"]
    assert page.labels() == expected

    write_page(drives)
    page.open()
    page.choose(order="by time")
    assert (page.labels(), page.find("#progress").text) == (expected, "4 of 4 labelled, 3 not yet saved")
    key = page.save()
    assert page.find("#progress").text == "4 of 4 labelled"
    entries = read_key(key)
    assert [", ".join(sorted(entry.events)) for entry in entries] == expected
    assert [entry.cells["speaker"] for entry in entries] == ["@ann", "@ann", "@ann", ""]
    assert [entry.cells["note"] for entry in entries] == [HOSTILE, "", '=1, "a"', ""]
    assert "\"'=1" in key.read_text()
    assert run_json("evaluate", key)[0]["windows"] == 3

    # What is corrected in the key afterwards wins over what the browser remembers.
    key.write_text(key.read_text().replace("no_event", "laughing") + '"other.wav","1","2","music"\n')
    run("replay", drives, "--jobs", 1, "--report", drives.parent / "page.html", "--format", "csv", "--out", key)
    page.open()
    page.choose(order="by time")
    assert page.labels() == ["laughing", *expected[1:]]
    assert read_key(page.save())[-1].file == key.parent / "other.wav"


def test_hostile_text_stays_text_and_voices_stay_out_unless_asked(page, drives):
    write_page(drives, "--by", HOSTILE)
    html = (page.folder / "page.html").read_text()
    assert not any(text in html for text in ("data:audio", "http:", "https:"))
    page.open()
    page.choose(order="by time")
    page.type("e", "constructor+<b>x", Keys.ENTER)
    assert page.driver.title == "2 drives: replay"
    assert [image.get_property("id") for image in page.driver.find_elements("css selector", "img, b")] == [
        "spectrogram"
    ]
    assert HOSTILE_NAME in page.find("#place").text
    assert HOSTILE in page.find("#measures").text
    assert (page.find("#note").get_property("value"), page.labels()[0]) == (HOSTILE, "<b>x, constructor")
    page.find("#open-summary").click()
    assert HOSTILE in page.find("#summary").text

    write_page(drives, "--with-audio")
    page.open()
    page.type(Keys.SPACE)
    eventually(lambda: page.find("#player").get_property("played") and page.find("#player").get_property("currentTime"))
    assert page.find("#player").get_property("duration") == pytest.approx(4, abs=0.05)
    assert page.find("#spectrogram").get_property("naturalWidth") > 100


def test_the_command_and_levels_are_shown_and_a_long_list_is_drawn_only_where_it_is_seen(page, drives, monkeypatch):
    result = Detector.load("paper").detect(clip("phone"))
    result.command = Command(start=0.62, end=2.9, level_db=-31, snr_db=1.5)
    result.causes = ["phone", "noise"]
    result.events["phone"] = EventResult(detected=True, score=4.1, level_db=2.5)
    entries = [Entry(drives, "plain.wav", (number, number + 4)) for number in range(5000)]
    windows = [(entry, entry.placed(result.model_copy())) for entry in entries]
    monkeypatch.setattr(report, "recordings", lambda entries, _: [(entries[0], np.zeros(800, np.float32))])
    job = Job(drives, InputOptions(), Config(model="paper"))
    report.write_report(page.folder / "page.html", job, windows, Tally(), lambda _: None, None, with_audio=False)
    page.open()
    for text in ("phone, noise", "0.62 – 2.90 s", "-31.0 dBFS", "SNR 1.5 dB", "+2.5 dB"):
        assert text in page.find("#facts").text
    assert (page.find("#count").text, len(page.times()) < 100) == ("5000 of 5000 windows", True)
    page.driver.execute_script("document.getElementById('list').scrollTop = 1e9")
    eventually(lambda: page.times()[-1] == "1:23:19.0")
