import pytest

from tests.service.inside import running

NAMES = ["Crème", "Weißbier", "ΓΆΛΑ", "Jerry’s", "Smørrebrød", "a.b (c)"]
STANDS = [f"CAKE STAND {number}" for number in range(12)]


@pytest.mark.parametrize(
    ("typed", "first"),
    [
        *zip(["creme", "weissbier", "γαλα", "jerry's", "smorrebrod", "b (c"], NAMES, strict=True),
        ("cake stand", "REGENCY CAKESTAND"),
        ("cakestand 11", "CAKE STAND 11"),
    ],
)
async def test_a_name_is_found_as_people_type_it(tmp_path, typed, first):
    async with running(tmp_path) as service:
        await service.post([[name] for name in NAMES + STANDS + ["REGENCY CAKESTAND"] * 3])
        assert (await service.get("/v1/items", q=typed))["items"][0]["item"] == first


async def test_an_item_that_the_counter_has_forgotten_is_found(tmp_path):
    async with running(tmp_path, decay=0.1) as service:
        await service.post([["saffron"]] + [["salt"]] * 20)
        [found] = (await service.get("/v1/items", q="saff"))["items"]
    assert (found["item"], found["count"]) == ("saffron", pytest.approx(0.9**20))


async def test_the_references_examples_are_accepted(tmp_path):
    async with running(tmp_path) as service:
        operation = (await service.get("/openapi.json"))["paths"]["/v1/baskets"]["post"]
        example = operation["requestBody"]["content"]["application/x-ndjson"]["example"]
        headers = {"content-type": "application/x-ndjson"}
        answer = await service.http.post("/v1/baskets", content=example, headers=headers)
        one = operation["requestBody"]["content"]["application/json"]["example"]
        assert (await service.http.post("/v1/baskets", json=one)).json()["accepted"] == 1
    assert (answer.json()["accepted"], answer.json()["rejected"]) == (2, [])
