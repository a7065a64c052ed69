import json

import pytest


@pytest.fixture
def sales(tmp_path):
    """From April on France buys wine, and nobody else does."""
    lines = ["order,date,country,item"]
    for number in range(600):
        month, country = 3 + number // 300, ["France", "Spain"][number % 2]
        items = ["bread"] + ["wine"] * ((month, country) == (4, "France") and number % 3 == 0)
        lines += [f"{number},2026-0{month}-15,{country},{item}" for item in items]
    (path := tmp_path / "sales.csv").write_text("\n".join(lines))
    return path


def test_files_and_the_service_give_the_same_changes(fim, start_service, sales):
    url = start_service().url
    fim("publish", sales, "--url", url)
    asked = "compare", "--from", "2026-04", "--to", "2026-05", "--where", "country=France"
    for format in ("table", "csv"):
        shown = fim(*asked, "--format", format, "--file", sales).out
        assert shown == fim(*asked, "--format", format, "--url", url).out
        assert "wine" in shown
    answer = json.loads(fim(*asked, "--base-where", "", "--url", url, "--format", "json").out)
    assert (answer["slice"]["baskets"], answer["base"]["baskets"]) == (150, 300)
    assert "No trends: " in fim("top", "--trending", "--where", "country=Spain", "--url", url).out


def test_a_segment_is_set_against_the_others_and_bad_usage_is_refused(fim, sales):
    shown = fim("compare", "--file", sales, "--where", "country=France").out
    assert "300 baskets in the base (all others)" in shown
    assert "▲ 16.67% 0.00% 8.6 wine (not in the base) No customers" in " ".join(shown.split())
    assert "say what to compare" in fim("compare", "--file", sales).err
    assert "--catalog needs --file" in fim("compare", "--catalog", sales, "--from", "1d").err
