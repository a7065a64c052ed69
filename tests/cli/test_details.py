"""Segments and values, through `fim preview` and `fim publish`."""

import pytest

from fim_core import read_baskets

EXPORT = '''order_id,sku,description,qty,price,Country,Channel
1,tea,Tea,2,"1.234,50","Côte ""d'Ivoire""",web
1,jam,,1,,,
2,jam,,3,"0,10",France,
'''


@pytest.fixture
def export(tmp_path):
    (path := tmp_path / "export.csv").write_text(EXPORT, encoding="utf-8")
    return path


def test_a_preview_shows_them(fim, export):
    shown = fim("preview", export).out
    assert "segments in 'Country', 'Channel', values in 'price' × 'qty'" in shown
    assert "2,469.00 + ?" in shown
    assert "Segment Channel, 1 value: web 50.0%; none in 1 basket" in shown
    assert "worth 2,469.30 in all, without 1 item of unknown value" in shown


@pytest.mark.parametrize("way", ["http", "kafka"])
def test_they_reach_a_service_that_has_no_options(fim, export, start_service, request, way):
    if way == "kafka":
        kafka = request.getfixturevalue("mock_kafka")
        kafka.create_topic("baskets")
        service, target = start_service("--kafka", kafka.address), ["--kafka", kafka.address]
    else:
        service = start_service()
        target = ["--url", service.url]
    assert fim("publish", export, *target).status == 0
    service.wait_for_baskets(2)
    service.http.post("/v1/snapshots?wait=true").raise_for_status()
    baskets = read_baskets(service.data_dir / "history")
    assert baskets.value_lists() == [[None, 2469], [3 * 0.1]]
    assert baskets.segments["Country"].to_list() == ['Côte "d\'Ivoire"', "France"]
    assert baskets.segments["Channel"].to_list() == ["web", None]
    again = ["--segment-column", "none", "--value-column", "price", "--url", service.url]
    assert "0 new, 2 known, 0 changed" in fim("publish", export, *again, "--keep-stored").out
    assert "0 new, 0 known, 2 changed" in fim("publish", export, *again).out
