"""The downloader, against a loopback server over files in the upstream layout."""

import io
import json
import tarfile
import threading
import time
from dataclasses import replace
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from pyg_stock.data import read_market, write_market
from pyg_stock.datasets import benchmark, download, nasdaq, nyse
from pyg_stock.errors import UserError

PUBLISHED = dict(benchmark.FINGERPRINTS)
LIST = "NYSE_tickers_qualify_dr-0.98_min-5_smooth.csv"
INDUSTRIES = "relation/sector_industry/NYSE_industry_ticker.json"
PRICES = b""",Open,High,Low,Close,Volume
2008-12-31 16:00:00-05:00,1.0,1.0,1.0,1.0,5
2017-12-07 16:00:00-05:00,0.0,11.5,9.5,10.5,100
2017-12-08 16:00:00-05:00,10.5,12.5,10.0,11.5,200
2017-12-11 16:00:00-05:00,11.5,11.5,11.5,11.5,1
"""


def archive():
    buffer = io.BytesIO()
    groups = json.dumps({"Banks": ["A", "INF"], "n/a": ["NAN"]}).encode()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name in ("../../escaped.json", INDUSTRIES):
            member = tarfile.TarInfo(name)
            member.size = len(groups)
            tar.addfile(member, io.BytesIO(groups))
    return buffer.getvalue()


@pytest.fixture(autouse=True)
def upstream(tmp_path, monkeypatch):
    files = {LIST: b"A\nINF\nNAN\n", "relation.tar.gz": archive()}
    files |= {f"google_finance/NYSE_{ticker}_30Y.csv": PRICES for ticker in ("A", "INF", "NAN")}
    state = SimpleNamespace(files=files, asked=[], cut=set(), busy={}, times=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.lstrip("/")
            state.asked.append(name)
            body = files.get(name, b"")
            state.times.append(time.time())
            if name in state.busy:
                self.send_response(429)
                self.send_header("Retry-After", state.busy.pop(name))
            else:
                self.send_response(200 if name in files else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:-20] if name in state.cut else body)

        def log_message(self, *_):
            pass

    state.server = server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(benchmark, "UPSTREAM", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setitem(benchmark.SIZES, "NYSE", (3, 2))
    sound = tmp_path / "sound"
    for name, content in files.items():
        (sound / name).parent.mkdir(parents=True, exist_ok=True)
        (sound / name).write_bytes(content)
    monkeypatch.setitem(benchmark.FINGERPRINTS, "NYSE", nyse(sound).fingerprint())
    monkeypatch.setattr(download, "PAUSE_SECONDS", 0)
    monkeypatch.setenv("PYG_STOCK_CACHE", str(tmp_path / "deep" / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield state
    server.shutdown()
    server.server_close()


def test_the_download_is_checked_and_cached(upstream, tmp_path):
    market = nyse()
    assert (market.name, list(market.symbols)) == ("NYSE", ["A", "INF", "NAN"])
    assert market.close.T.tolist() == [[10.5, 11.5]] * 3
    assert market.industries.names == ("Banks", "n/a")
    assert "not positive" in market.notes[0]
    assert not list(tmp_path.rglob("escaped*"))
    upstream.asked.clear()
    assert nyse().fingerprint() == market.fingerprint()
    assert not upstream.asked


@pytest.mark.parametrize("fault", ["cut off", "not the expected", "HTTP 404"])
def test_a_broken_download_names_the_cause_and_resumes(fault, upstream):
    name = "google_finance/NYSE_NAN_30Y.csv"
    if fault == "cut off":
        upstream.cut.add(name)
    elif fault == "HTTP 404":
        del upstream.files[name]
    else:
        upstream.files[name] = b"<html>Please sign in</html>"
    with pytest.raises(UserError, match=f"NYSE_NAN_30Y.csv.*{fault}"):
        nyse()
    upstream.files[name] = PRICES
    upstream.cut.clear()
    upstream.asked.clear()
    assert nyse().shape == (2, 3)
    assert upstream.asked == [name]


@pytest.mark.parametrize(
    ("name", "content"), [(LIST, b"A\n../../B\nC\n"), (LIST, b"A\n"), ("relation.tar.gz", b"text")]
)
def test_a_foreign_list_or_archive_is_refused(name, content, upstream):
    upstream.files[name] = content
    with pytest.raises(UserError, match="not the expected file"):
        nyse()


def test_it_waits_as_long_as_the_server_asks(upstream):
    upstream.busy[LIST] = "1"
    assert nyse().shape == (2, 3)
    assert upstream.asked[:2] == [LIST, LIST] and upstream.times[1] - upstream.times[0] >= 1


def test_a_long_wait_ends_the_download_and_says_how_long(upstream):
    upstream.busy[LIST] = formatdate(time.time() + 3600, usegmt=True)
    with pytest.raises(UserError, match="wait 60 minutes. Run again"):
        nyse()
    assert upstream.asked == [LIST]


def test_offline_it_says_how_to_pass_data(upstream):
    upstream.server.shutdown()
    upstream.server.server_close()
    with pytest.raises(UserError, match="--data DIR"):
        nyse()


def test_one_wrong_price_is_noticed_and_not_cached(upstream, tmp_path):
    upstream.files["google_finance/NYSE_A_30Y.csv"] = PRICES.replace(b"11.5,200", b"11.6,200")
    with pytest.raises(UserError, match="not hold the published NYSE"):
        nyse()
    assert not list(tmp_path.rglob("prices.parquet"))


def test_a_changed_cache_is_noticed(tmp_path):
    write_market(nyse().between("2017-12-08"), next(tmp_path.rglob("prices.parquet")).parent)
    with pytest.raises(UserError, match="has changed"):
        nyse()


def test_local_folders_need_no_network(upstream, tmp_path, market):
    for name, content in upstream.files.items():
        (tmp_path / "clone" / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "clone" / "data" / name).write_bytes(content)
    assert nyse(tmp_path / "clone").shape == (2, 3)
    write_market(market, tmp_path / "folder")
    assert nasdaq(tmp_path / "folder").fingerprint() == market.fingerprint()
    assert not upstream.asked


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_fingerprints_are_those_of_the_real_markets(real_data, name):
    market = read_market(real_data / name.lower())
    assert replace(market, adj_factor=None).fingerprint() == PUBLISHED[name]


def test_real_upstream_files_give_the_real_market(real_data):
    sample, whole = nasdaq(real_data / "upstream_sample"), nasdaq(real_data / "nasdaq")
    same = whole.between(sample.dates[0]).select(whole.symbols.get_indexer(sample.symbols))
    assert sample.shape[1] == 4
    for name, values in sample.bars.items():
        assert values.tobytes() == same.bars[name].tobytes()
