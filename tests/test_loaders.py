"""The UCI loaders, on made-up tables of the right shape and a server on loopback."""

import http.server
import io
import socket
import string
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest

from fastmocu.experiments import _uci, load_knowledge, load_letters

pooch = pytest.importorskip("pooch")

SHARED = Path(__file__).parents[2] / "shared" / "data"
needs_data = pytest.mark.skipif(not SHARED.is_dir(), reason="the UCI files are not here")

rng = np.random.default_rng(0)
X = rng.integers(0, 101, (403, 5)) / 100
Y = rng.choice(["Very Low", "Low", "Middle", "High"], 403)
ROWS = [",".join([*(f"{x:g}" for x in row), label]) for row, label in zip(X, Y, strict=True)]
HEADER = "STG,SCG,STR,LPR,PEG, UNS"
TEXT = "\n".join([HEADER, *ROWS]) + "\n"


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


ZIP = zipped(**{"README": "notes", "User Knowledge.csv": TEXT})


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(self.server.body) + self.server.missing))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    """Stands in for UCI in every test, so that none can reach the network or the real cache."""
    resolve = socket.getaddrinfo
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.requests, httpd.status, httpd.body, httpd.missing = [], 200, ZIP, 0
        httpd.cache = tmp_path / "cache" / "fastmocu"
        httpd.url = f"http://127.0.0.1:{httpd.server_port}/"
        httpd.allowed = [httpd.server_address]

        def resolve_only_the_server(host, port, *args, **options):
            if (host, port) not in httpd.allowed:  # not an OSError, which the loader would catch
                pytest.fail(f"a loader tried to reach {host}:{port}")
            return resolve(host, port, *args, **options)

        monkeypatch.setattr(socket, "getaddrinfo", resolve_only_the_server)
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache" / name)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=httpd.serve_forever, args=(0.005,), daemon=True).start()
        yield httpd
        httpd.shutdown()


def served(data, server):
    return data._replace(url=data.url.replace(_uci._UCI, server.url))


def download(server):
    return _uci.load(served(_uci.KNOWLEDGE, server), None)


def assert_is_the_table(loaded):
    np.testing.assert_array_equal(loaded[0], X)
    np.testing.assert_array_equal(loaded[1], Y)


def each_line(change):
    return "\n".join(change(line) for line in TEXT.splitlines())


FORMS = {
    "plain": TEXT,
    "no header": "\n".join(ROWS),
    "byte-order mark": "\ufeff" + TEXT,
    "byte-order mark, no header": "\ufeff" + "\n".join(ROWS),
    "CRLF": TEXT.replace("\n", "\r\n"),
    "CR": TEXT.replace("\n", "\r"),
    "semicolons and decimal commas": TEXT.replace(",", ";").replace(".", ","),
    "quoted decimal commas": each_line(
        lambda line: ",".join(f'"{cell.replace(".", ",")}"' for cell in line.split(","))
    ),
    "tabs in UTF-16": TEXT.replace(",", "\t").encode("utf-16"),
    "bars": TEXT.replace(",", "|"),
    "blank rows": TEXT.replace("\n", "\n\n,,,,,\n"),
    "blank rows with semicolons": TEXT.replace(",", ";").replace("\n", "\n\n\n"),
    "upper case": TEXT.upper(),
    "lower case and underscores": TEXT.replace("Very Low", "very_low").lower(),
    "title": "Knowledge; exported 2024\n\n" + TEXT,
    "stray columns": each_line(lambda line: line + ",,a note"),
    "reversed columns": each_line(lambda line: ",".join(line.split(",")[::-1])),
    "index column": "\n".join(["," + HEADER, *(f"{i},{row}" for i, row in enumerate(ROWS))]),
    "reversed columns, label renamed": each_line(
        lambda line: ",".join(line.replace("UNS", "class").split(",")[::-1])
    ),
    "other names": "\n".join(["a,b,c,d,e,class", *ROWS]),
    "numbers for names": "\n".join(["0,1,2,3,4,5", *ROWS]),
    "numbers for names, index column": "\n".join(
        [",0,1,2,3,4,5", *(f"{i},{row}" for i, row in enumerate(ROWS))]
    ),
    "index column, no header": "\n".join(f"{i},{row}" for i, row in enumerate(ROWS, 1)),
    "label first, no header": "\n".join(",".join(row.rsplit(",", 1)[::-1]) for row in ROWS),
    "zip with a description": zipped(**{"knowledge.txt": "notes\n" * 9999, "knowledge.csv": TEXT}),
    "two parts": "\n".join([HEADER, *ROWS[:258], HEADER, *ROWS[258:]]),
    "zip": ZIP,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_way_of_saving_reads_the_same(form, tmp_path):
    content = FORMS[form]
    file = tmp_path / ("table.zip" if "zip" in form else "table")
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    assert_is_the_table(load_knowledge(file))


DAMAGE = {
    "it is empty": "",
    "402 rows of data": TEXT.replace(ROWS[0], "0,0,0,0,0,Superb"),
    "404 rows of data": TEXT + ROWS[0],
    "could not convert": TEXT.replace(ROWS[0], "0,0,,0,0,Low"),
    "5 numbers from 0 to 1": TEXT.replace(ROWS[0], "0,0,25,0,0,Low"),
    "must name all of STG": TEXT.replace(HEADER, "PEG,x,STR,LPR,STG,UNS"),
    "not a zip file": ZIP[:-100],
    "no data file inside": zipped(README="notes"),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_file_names_the_cause_and_the_remedy(cause, tmp_path):
    content = DAMAGE[cause]
    file = tmp_path / ("knowledge.csv" if isinstance(content, str) else "knowledge.zip")
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(ValueError, match=cause) as error:
        load_knowledge(tmp_path)
    assert "257/user+knowledge+modeling.zip" in str(error.value)
    assert str(error.value).endswith(str(tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize("step", [1, -1], ids=["label first", "label last"])
def test_letters_with_a_header_and_in_lower_case(step, tmp_path):
    draw = np.random.default_rng(1)
    features = draw.integers(0, 16, (20_000, 16))
    labels = draw.choice(list(string.ascii_uppercase), 20_000)
    rows = [("letter", [f"x{i}" for i in range(16)]), *zip(labels, features, strict=True)]
    lines = [";".join([y.lower(), ";".join(map(str, x))][::step]) for y, x in rows]
    (tmp_path / "LETTER-RECOGNITION.CSV").write_text("\n".join(lines))
    (tmp_path / "letter-recognition.names").write_text("a description")
    loaded = load_letters(tmp_path)
    np.testing.assert_array_equal(loaded[0], features)
    np.testing.assert_array_equal(loaded[1], labels)


def test_the_folder_that_unzipping_makes_is_searched(tmp_path):
    (tmp_path / "user+knowledge+modeling").mkdir()
    (tmp_path / "user+knowledge+modeling" / "knowledge.csv").write_text(TEXT)
    assert_is_the_table(load_knowledge(tmp_path))


def test_a_missing_file_gets_advice_that_can_be_followed(tmp_path):
    with pytest.raises(FileNotFoundError, match="no User Knowledge Modeling data") as error:
        load_knowledge(tmp_path / "knowledge.csv")
    assert str(error.value).endswith(str(tmp_path))


def test_an_xlsx_is_read_alone_or_in_a_zip(tmp_path):
    pytest.importorskip("python_calamine")
    book, file = pytest.importorskip("openpyxl").Workbook(), tmp_path / "knowledge.xlsx"
    book.active.append(HEADER.split(","))
    for row, label in zip(X.tolist(), Y.tolist(), strict=True):
        book.active.append([*row, label])
    book.save(file)
    assert_is_the_table(load_knowledge(tmp_path))
    (tmp_path / "a.zip").write_bytes(zipped(**{file.name: file.read_bytes()}))
    assert_is_the_table(load_knowledge(tmp_path / "a.zip"))
    file.write_bytes(zipped(**{"xl/workbook.xml": ""}))
    with pytest.raises(ValueError, match="workbook is damaged"):
        load_knowledge(tmp_path)


def test_a_named_folder_is_never_filled_from_the_network(server, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"Fetch .*letter\+recognition.zip"):
        _uci.load(served(_uci.LETTERS, server), tmp_path / "absent")
    assert server.requests == []


def test_these_tests_reach_no_server_that_is_not_allowed(server):
    server.allowed.clear()
    with pytest.raises(pytest.fail.Exception, match="tried to reach"):
        download(server)
    assert server.requests == []


def test_with_no_path_the_cache_is_read(server):
    server.cache.mkdir(parents=True)
    (server.cache / "user+knowledge+modeling.zip").write_bytes(ZIP)
    assert_is_the_table(load_knowledge())


def test_downloads_once(server):
    assert_is_the_table(download(server))
    assert_is_the_table(download(server))
    assert server.requests == ["/257/user+knowledge+modeling.zip"]
    assert [file.name for file in server.cache.iterdir()] == ["user+knowledge+modeling.zip"]


@pytest.mark.parametrize(
    "fault",
    [{"status": 404}, {"body": b"<html>Sign in</html>"}, {"missing": 10}],
    ids=["not found", "a web page", "cut short"],
)
def test_a_failed_download_says_what_to_do_and_leaves_nothing(fault, server):
    vars(server).update(fault)
    with pytest.raises((OSError, ValueError), match="Fetch http") as error:
        download(server)
    assert str(server.cache) in str(error.value)
    assert not list(server.cache.glob("*"))


@needs_data
def test_the_real_letters():
    features, labels = load_letters(SHARED)
    assert features.shape == (20_000, 16)
    assert [np.isin(labels, list(pair)).sum() for pair in ("EF", "DP")] == [1543, 1608]


@needs_data
def test_the_real_workbook_in_its_zip_equals_the_csv(server, tmp_path):
    pytest.importorskip("python_calamine")
    workbook = (SHARED / "user-knowledge.xls").read_bytes()
    server.body = zipped(**{"Data_User_Modeling_Dataset.xls": workbook})
    features, labels = download(server)
    assert np.isin(labels, ["High", "Middle"]).sum() == 224
    assert (labels == "Very Low").sum() == 50
    from_csv = load_knowledge(SHARED / "user-knowledge.csv")
    np.testing.assert_array_equal(features, from_csv[0])
    np.testing.assert_array_equal(labels, from_csv[1])

    (tmp_path / "knowledge.xls").write_bytes(workbook[:9000])
    with pytest.raises(ValueError, match="workbook is damaged"):
        load_knowledge(tmp_path)
