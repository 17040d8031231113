import asyncio

import pytest

from benchwatch.clusters.access import ambient_access
from benchwatch.clusters.kubernetes.tools import Tools
from benchwatch.model.errors import ServiceError


def test_a_release_is_gone_only_if_the_cluster_says_so(lab, either_helm, monkeypatch):
    monkeypatch.setenv("HELM_KUBEASUSER", "someone-else")
    monkeypatch.setenv("HELM_DRIVER", "configmap")
    asyncio.run(Tools(ambient_access(None), lab.name).uninstall("absent"))
    with pytest.raises(ServiceError, match="secrets is forbidden"):
        asyncio.run(Tools(ambient_access(None), "default").uninstall("absent"))
