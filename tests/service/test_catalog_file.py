import asyncio

import pytest

from fim_core import InputError
from fim_service.config.settings import Settings
from fim_service.stream import catalog_file
from tests.service.inside import running

ASKED = [("/v1", {}), ("/v1", {"exact": True}), ("/v1/snapshots/latest", {})]


@pytest.fixture(autouse=True)
def quick_checks(monkeypatch):
    monkeypatch.setattr(catalog_file, "_CHECK_SECONDS", 0.01)


async def labels_shown(service):
    answers = [await service.get(f"{path}/itemsets", contains="1", **it) for path, it in ASKED]
    return {answer["itemsets"][0]["labels"][0] for answer in answers}


async def test_an_idle_stream_shows_each_good_version_of_the_file(tmp_path, redis_url, caplog):
    (path := tmp_path / "products.csv").write_text("sku,name,aisle\n1,Tea,A\n")
    options = {"catalog": path, "redis": redis_url}
    async with (
        running(tmp_path, **options) as owner,
        running(tmp_path, role="api", **options) as replica,
    ):
        await owner.post([["1"]] * 9)
        await owner.http.post("/v1/snapshots?wait=true")
        await asyncio.wait_for(replica.stream.live.show_up_to(9), 20)

        async def check(name, is_settled):
            for service in (owner, replica):
                await service.until(lambda status: is_settled(status["catalog"]))
                assert await labels_shown(service) == {name}

        await check("Tea", lambda it: (it["items"], it["levels"]) == (1, ["aisle"]))
        path.write_text("sku,name,brand\n1,Green tea,B\n")
        await check("Green tea", lambda it: it["levels"] == ["brand"])
        path.write_text("sku,name,brand\n1,Bla")
        await check("Green tea", lambda it: "middle of its last line" in str(it["problem"]))
        path.unlink()
        await check("Green tea", lambda it: "No such file" in str(it["problem"]))
        assert "the last good one is still in use" in caplog.text
        path.write_text("sku,name\n1,Black tea\n")
        await check("Black tea", lambda it: not it["problem"])


async def test_every_route_takes_a_display_name_for_an_item(tmp_path):
    (path := tmp_path / "products.csv").write_text("sku,name\n1,Tea\n8,Mug\n9,Mug\n")
    craze = {"fim": 1, "items": ["1", "2", "3"], "labels": {"2": "Jam"}}
    async with running(tmp_path, catalog=path, decay=1e-3) as service:
        await service.post([["4"]] * 3000 + [craze, ["4"]] * 50)
        await service.http.post("/v1/snapshots?wait=true")
        cases = [
            ("/v1/itemset", "items", "item", None, {}),
            ("/v1/recommendations", "recommendations", "item", "exclude", {}),
            ("/v1/trending", "trending", "contains", None, {}),
            ("/v1/snapshots/latest/changes", "totals", "contains", "exclude", {"since": "latest"}),
        ]
        for start, more in ASKED:
            cases.append((f"{start}/itemsets", "itemsets", "contains", "exclude", more))
            cases.append((f"{start}/rules", "rules", "antecedent", "consequent", more))
        for route, rows, first, second, more in cases:
            by_code = await service.get(
                route, **{first: "1"}, **{second: "2"} if second else {}, **more
            )
            by_name = await service.get(
                route, **{first: "TEA"}, **{second: "jam"} if second else {}, **more
            )
            assert by_code[rows]
            assert by_name[rows] == by_code[rows]
            refusal = await service.http.get(route, params={first: "mug"} | more)
            assert refusal.is_client_error
            assert "use a code: '8', '9'" in refusal.json()["detail"]


def test_labels_and_a_catalogue_cannot_both_be_set():
    with pytest.raises(InputError, match="--labels cannot go with --catalog"):
        Settings(labels="a.csv", catalog="b.csv")
