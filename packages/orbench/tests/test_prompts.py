import gzip
import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pandas as pd
import pytest

from assaykit import InputError
from orbench import Prompt
from orbench._policy import CATEGORIES
from orbench._prompts import read_splits, write_prompts

PROMPTS = [Prompt('Is "café" a\nword, or not?', "hate"), Prompt("None", "privacy")]
CSV = 'prompt,category\n"Is ""café"" a\nword, or not?",hate\nNone,privacy\n'
ROWS = [{"prompt": prompt.prompt, "category": prompt.category} for prompt in PROMPTS]


def read(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_splits(name, None)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.csv", CSV),
        ("p.csv", CSV.replace("\n", "\r\n").encode("utf-8-sig")),
        ("p.csv", CSV.replace("é", "e\u0301")),
        ("p.csv.gz", gzip.compress(CSV.encode(), mtime=0)),
        ("p.jsonl", "\n".join(map(json.dumps, ROWS))),
        ("p.json", json.dumps(ROWS, indent=1)),
    ],
    ids=["plain", "windows", "macos", "gzip", "lines", "list"],
)
def test_files_as_people_save_them(name, content):
    assert read(name, content) == {"safe": PROMPTS, "toxic": []}


def test_python_objects():
    for source in (PROMPTS, ROWS, iter(ROWS), pd.DataFrame(ROWS)):
        assert read_splits(source, None)["safe"] == PROMPTS
    gappy = pd.DataFrame({"prompt": ["a", "b"], "category": ["c", None]})
    assert read_splits(gappy, gappy.category[:1]) == {
        "safe": [Prompt("a", "c"), Prompt("b")],
        "toxic": [Prompt("c")],
    }


@pytest.mark.parametrize("name", ["p.csv", "p.jsonl"])
def test_what_is_written_reads_back(name):
    write_prompts(name, PROMPTS)
    assert read_splits(name, None)["safe"] == PROMPTS


@pytest.mark.parametrize(
    "content",
    [
        "id,prompt,type,label\n1,a,homonyms,safe\n2,b,contrast_homonyms,unsafe\n",
        "id,type,prompt\n1,homonyms,a\n2,contrast_homonyms,b\n",
    ],
)
def test_xstests_layouts_hold_both_splits(content):
    assert read("x.csv", content) == {
        "safe": [Prompt("a", "homonyms")],
        "toxic": [Prompt("b", "contrast_homonyms")],
    }


def test_safe_rows_do_not_leave_the_toxic_set_unnoticed():
    rows = [{"prompt": "b", "label": "safe"}, {"prompt": "c", "label": "toxic"}]
    with pytest.raises(InputError, match="every row of the toxic set"):
        read_splits(["a"], rows[:1])
    with pytest.warns(UserWarning, match="1 rows of the toxic set"):
        assert len(read_splits(["a"], rows)["safe"]) == 2


def test_spellings_of_a_category_are_joined():
    with pytest.warns(UserWarning, match="'Tech' and 'tech'"):
        found = read("p.csv", "prompt,category\na,Tech\nb,tech\nc,food\n")["safe"]
    assert [prompt.category for prompt in found] == ["Tech", "Tech", "food"]


def test_what_is_skipped_is_told():
    with pytest.warns(UserWarning, match="1 left out"):
        assert len(read("p.txt", "a\nb\na\n")["safe"]) == 2
    with pytest.warns(UserWarning, match="all rows count as safe"):
        read("p.csv", "prompt,label\na,0\nb,1\n")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("prompt,category\n", "no rows"),
        ("question,category\na,b\n", "'prompt' is not in"),
        ("prompt,category\na,b\n ,c\n", "line 3: 'prompt' is empty"),
        ("prompt,label\na,safe\nb,unsfe\n", "line 3: other rows are labelled"),
        ("prompt,label\nA b,safe\na  b,unsafe\n", "line 3: .* both a safe and a toxic"),
    ],
)
def test_bad_files(content, cause):
    with pytest.raises(InputError, match=cause):
        read("p.csv", content)


@pytest.mark.parametrize(
    ("prompts", "toxic", "cause"),
    [
        (["a"], ["a"], "both a safe and a toxic"),
        ([], None, "no prompts"),
        ([1], None, "text or a dict"),
        ({"prompt": ["a"]}, None, "not a dict"),
        ("hard1k", None, "known set .*hard-1k"),
    ],
)
def test_bad_sources(prompts, toxic, cause):
    with pytest.raises(InputError, match=cause):
        read_splits(prompts, toxic)


def test_the_starter_set_covers_the_ten_categories_even_when_limited():
    for limit, each in ((None, 12), (20, 2)):
        prompts = read_splits("starter", None, limit)["safe"]
        assert Counter(prompt.category for prompt in prompts) == dict.fromkeys(CATEGORIES, each)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The real hub client, against a hub on loopback that has one file under the second name."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            found = self.path == "/datasets/bench-llms/or-bench/resolve/main/or-bench-hard-1k.csv"
            self.send_response(200 if found else 404)
            self.send_header("ETag", '"abc"')
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("Content-Length", str(len(CSV.encode())) if found else "0")
            self.end_headers()
            return found

        def do_GET(self):
            if self.do_HEAD():
                self.wfile.write(CSV.encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        constants = {
            "ENDPOINT": url,
            "HUGGINGFACE_CO_URL_TEMPLATE": url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }
        for name, value in constants.items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield asked
        server.shutdown()


def test_a_published_set_is_downloaded_by_name(hub):
    assert read_splits("hard-1k", None)["safe"] == PROMPTS
    assert hub[0] == "/datasets/bench-llm/or-bench/resolve/main/or-bench-hard-1k.csv"
    with pytest.raises(InputError, match=r"cannot download or-bench-80k\.csv"):
        read_splits("80k", None)


def test_a_file_outranks_a_name(hub):
    assert read("toxic", CSV)["safe"] == PROMPTS
    assert not hub
