import asyncio
import json

from benchwatch.clusters.access import ambient_access
from benchwatch.clusters.kubernetes import api


def test_a_list_comes_in_pages_and_a_watch_takes_the_largest_object(lab, monkeypatch):
    lab.kubectl(
        "create", "rolebinding", "more", "--clusterrole=cluster-admin", f"--serviceaccount={lab.name}:benchwatch"
    )
    monkeypatch.setattr(api, "_PAGE", 2)
    selector = {"labelSelector": "own"}

    def config_map(name, size=1):
        metadata = {"name": name, "labels": {"own": "yes"}}
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": "x" * size}}

    async def look():
        async with api.Api(ambient_access(None), lab.name) as client:
            listed, version = await client.find("ConfigMap", selector)
            await client.create(config_map("large", 1_040_000))
            return listed, await anext(client.watch("ConfigMap", selector, version))

    lab.kubectl("create", "-f-", stdin="".join(json.dumps(config_map(name)) for name in "abcde"))
    listed, event = asyncio.run(look())
    assert [each["metadata"]["name"] for each in listed] == list("abcde")
    assert len(event["object"]["data"]["a"]) == 1_040_000
